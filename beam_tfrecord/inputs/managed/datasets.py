"""Our own datasets among the input, whose vocabularies would pass for tables."""

import json
import shlex
from collections.abc import Sequence

from beam_tfrecord import storage
from beam_tfrecord.errors import JobError
from beam_tfrecord.inputs import formats
from beam_tfrecord.inputs.managed.folders import Folders, Tree

MANIFEST = "manifest.json"
_ABSENT = (FileNotFoundError, NotADirectoryError)


def own_files(folder: str) -> set[str]:
    """The manifest and what it lists; nothing if it is some other program's."""
    path = storage.join(folder, MANIFEST)
    try:
        with storage.open_read(path) as file:
            start = file.read(1024)
            stored = json.loads(start + file.read()) if b'"format_version"' in start else {}
        shards = [shard for split in stored["splits"].values() for shard in split["shards"]]
        names = [file["file"] for file in [*shards, *stored.get("files", ())]]
        return {path, *(storage.join(folder, *name.split("/")) for name in names)}
    except (ValueError, LookupError, TypeError, AttributeError, *_ABSENT):
        return set()


def owners(paths: Sequence[str], folders: Folders) -> dict[str, str]:
    """The folder of the dataset, for each of the paths that is part of one."""
    found: dict[str, str] = {}
    for folder, inside in Tree(paths).group(lambda one: folders.has(one, MANIFEST)).items():
        found |= dict.fromkeys(own_files(folder).intersection(inside), folder)
    return found


def not_a_table(folder: str) -> JobError:
    shown = storage.display(folder)
    return JobError(
        f"{shown} is a dataset of TFRecord files, and the input must be {formats.titles()}",
        f"to make a table of it: beam-tfrecord export {shlex.quote(shown)} -o table.parquet",
    )
