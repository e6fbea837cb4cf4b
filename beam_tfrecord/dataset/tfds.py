"""The two files that let `tfds.builder_from_directory` load a dataset."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from beam_tfrecord.dataset.manifest import ListedSplit, Manifest
from beam_tfrecord.errors import Hint, JobError, show
from beam_tfrecord.features.description import FeatureInfo

_CLASSES = "tensorflow_datasets.core.features"


def check(features: Mapping[str, FeatureInfo], splits: Iterable[str]) -> None:
    """Refuses the names that TFDS cannot take."""
    without = Hint("to write no files for TFDS:", "output.tfds", False)
    for name in features:
        if "/" in name:
            raise JobError(
                f'output.tfds: TFDS reads the "/" in the feature name {show(name)} as nesting',
                "give the feature another name",
                without,
            )
    for name in splits:
        if name == "all" or not name.strip("_"):
            raise JobError(
                f"output.tfds: TFDS cannot have a split named {show(name)}",
                "give the split another name",
                without,
            )


def _tensor(info: FeatureInfo, is_optional: bool) -> dict[str, Any]:
    """TFDS fills a gap with the least value of the type, which only stands out in signed ones."""
    dtype = {"int64": "int64", "float": "float32", "bytes": "string"}[info.type]
    shape, encoding = info.shape, "none"
    if info.raw and is_optional:  # It has no default for packed vectors, so those stay bytes.
        shape = ()
    elif info.raw:
        dtype, encoding = info.raw, "bytes"
    elif info.meaning in ("bool", "uint64") and not is_optional:
        dtype = str(info.meaning)
    tensor = {
        "shape": {"dimensions": [str(size) for size in ((-1,) if shape is None else shape)]},
        "dtype": dtype,
        "encoding": encoding,
        "optional": is_optional and shape is not None,
    }
    return {"pythonClassName": f"{_CLASSES}.tensor_feature.Tensor", "tensor": tensor}


def _split(name: str, split: ListedSplit) -> dict[str, Any]:
    return {
        "name": name,
        "numBytes": str(sum(shard.bytes for shard in split.shards)),
        "shardLengths": [str(shard.records) for shard in split.shards],
        "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
    }


def _dataset_name(name: str) -> str:
    name = "_".join(re.findall("[a-z0-9]+", name.lower()))
    return name if name[:1].isalpha() else f"dataset_{name}".rstrip("_")


def describe(manifest: Manifest, name: str) -> dict[str, bytes]:
    """The content of each file, by its name. Empty splits are left out."""
    splits = {key: split for key, split in manifest.splits.items() if split.records}

    def is_optional(key: str) -> bool:
        return any(key not in s.features or s.features[key].missing for s in splits.values())

    features = {key: _tensor(info, is_optional(key)) for key, info in manifest.features.items()}
    files = {
        "dataset_info.json": {
            "name": _dataset_name(name),
            "version": "1.0.0",
            "fileFormat": "tfrecord",
            "splits": [_split(key, split) for key, split in splits.items()],
        },
        "features.json": {
            "pythonClassName": f"{_CLASSES}.features_dict.FeaturesDict",
            "featuresDict": {"features": features},
        },
    }
    return {file: json.dumps(fields, indent=1).encode() + b"\n" for file, fields in files.items()}
