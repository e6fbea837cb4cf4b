"""Checks, before a commit, that the input is still what was planned."""

import collections
from collections.abc import Sequence

from beam_tfrecord import storage
from beam_tfrecord.dataset.manifest import Input
from beam_tfrecord.errors import DataError, show_some
from beam_tfrecord.storage.scope import ThreadPool

_THREADS = 32
_WORTH_A_LISTING = 20


def _changed(folder: str, own: Sequence[Input]) -> list[str]:
    if len(own) >= _WORTH_A_LISTING:
        now = set(storage.list_files(folder, recursive=False))
    else:
        now = set(filter(None, (storage.stat(entry.path) for entry in own)))
    return [entry.path for entry in own if (entry.path, entry.bytes, entry.stamp) not in now]


def check_unchanged(inputs: Sequence[Input]) -> None:
    by_folder = collections.defaultdict(list)
    for entry in inputs:
        by_folder[storage.parent(entry.path)].append(entry)
    with ThreadPool(_THREADS) as pool:
        changed = [p for own in pool.map(_changed, by_folder, by_folder.values()) for p in own]
    if changed:
        raise DataError(
            f"the input changed during the run: {show_some(map(storage.display, changed))}",
            "nothing was committed; run again when it is complete",
        )
