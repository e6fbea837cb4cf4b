"""A dataset in parts that workers read on their own, as dicts."""

import functools
import itertools
import json
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.codec.decode import Array, Texts
from beam_tfrecord.dataset.read import stream, tables
from beam_tfrecord.dataset.read.catalog import open_catalog
from beam_tfrecord.dataset.read.decoding import OBJECT_BYTES, Decoding
from beam_tfrecord.dataset.read.fields import Field
from beam_tfrecord.dataset.read.files import RecordFile
from beam_tfrecord.errors import DataError
from beam_tfrecord.features.description import FeatureInfo


class Part(NamedTuple):
    """A shard. Each part carries the fields, so they are compressed JSON."""

    file: RecordFile
    fields: bytes

    @property
    def path(self) -> str:
        return self.file.path


def parts(path: str, split: str | None) -> list[Part]:
    """A part for each shard of a split, or of all."""
    catalog = open_catalog(path)
    found = []
    for name in catalog.select(split):
        chosen = catalog.contents.splits[name]
        fields = [(f.name, f.key, f.info.model_dump(), f.is_list) for f in chosen.fields]
        packed = zlib.compress(json.dumps(fields).encode())
        found += [Part(file, packed) for file in chosen.files]
    return found


def _python_leaves(values: Array | Texts, info: FeatureInfo) -> pa.Array:
    """Python's times cannot hold nanoseconds, so those stay integers."""
    if info.unit == "ns" and info.meaning != "date":
        info = info.model_copy(update={"meaning": None})
    return tables.restore(values, info)


def read_dicts(part: Part) -> Iterator[dict[str, Any]]:
    """A dict a record, with the values of `Dataset.to_arrow`: None for what is missing."""
    fields = [
        Field(name, key, FeatureInfo(**info), is_list)
        for name, key, info, is_list in json.loads(zlib.decompress(part.fields))
    ]
    convert = functools.partial(tables.to_batch, fields, leaves=_python_leaves)
    decoding = Decoding([part.file], fields, convert, OBJECT_BYTES)
    for batch in itertools.chain.from_iterable(map(decoding.of, stream.in_order([part.file]))):
        try:
            rows = batch.to_pylist()
        except OverflowError:
            where = storage.display(part.path)
            raise DataError(f"{where} has a time outside Python's years 1 to 9999") from None
        yield from rows
