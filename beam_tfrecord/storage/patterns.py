"""Finds the files that a path, a folder or a glob names."""

import fnmatch
import os
import re
from collections.abc import Sequence

from beam_tfrecord import storage
from beam_tfrecord.storage.base import Entry
from beam_tfrecord.storage.objects import ObjectStore

_MAGIC = re.compile(r"[*?\[]")
_TABLE = re.compile(r"\.(csv|tsv|parquet)\b", re.IGNORECASE)


def _is_hidden(name: str) -> bool:
    """Hidden and marker names: `.DS_Store`, `_SUCCESS`, `x.crc`. A Hive folder is neither.

    Nor is `_2024.csv`, which the caller must not skip without a word.
    """
    marker = name.startswith("_") and "=" not in name and not _TABLE.search(name)
    return marker or name.startswith((".", "~$")) or name.endswith((".crc", "_$folder$"))


def _parts_below(folder: str, path: str) -> list[str]:
    return path[len(folder) :].replace(os.sep, "/").lstrip("/").split("/")


def _matches(patterns: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the patterns name this file or a folder above it; `**` is any number of folders."""
    if not patterns:
        return not any(map(_is_hidden, parts))
    if not parts:
        return False
    pattern, part = patterns[0], parts[0]
    if pattern == "**":
        deeper = not _is_hidden(part) and _matches(patterns, parts[1:])
        return deeper or _matches(patterns[1:], parts)
    asked_for = not _is_hidden(part) or (pattern[0] == part[0] and part[0] in "._")
    fits = part == pattern or (asked_for and fnmatch.fnmatchcase(part, pattern))
    return fits and _matches(patterns[1:], parts[1:])


def fixed_part(pattern: str) -> str:
    """The deepest folder of a glob that has no wildcard. A local folder `a[1]` is itself."""
    folder = pattern
    while _MAGIC.search(folder) and not os.path.isdir(folder):
        folder = storage.parent(folder)
    return folder


def _remote_candidates(folder: str, pattern: str) -> list[Entry]:
    """An object store lists only the names that start as the pattern does: `2025-01-*`."""
    store = storage._store(folder)
    if not isinstance(store, ObjectStore):
        return storage.list_files(folder)
    return store.list_starting(storage.join(folder, _MAGIC.split(pattern)[0]))


def _candidates(folder: str, patterns: Sequence[str]) -> list[Entry]:
    """The files that might match. Local folders that cannot are never entered."""
    if not patterns or patterns[0] == "**":
        return storage.list_files(folder)
    if storage.is_remote(folder):
        return _remote_candidates(folder, patterns[0])
    entries: list[Entry] = []
    for child in os.listdir(folder) if os.path.isdir(folder) else ():
        if _matches(patterns[:1], [child]):
            path = os.path.join(folder, child)
            entry = storage.stat(path)
            entries += [entry] if entry else _candidates(path, patterns[1:])
    return entries


def expand(pattern: str) -> list[Entry]:
    """The files that an absolute path names, sorted. A name that exists is never a pattern."""
    if entry := storage.stat(pattern):
        return [entry]
    for folder in dict.fromkeys((pattern, fixed_part(pattern))):
        patterns = [part for part in _parts_below(folder, pattern) if part]
        found = [
            entry
            for entry in _candidates(folder, patterns)
            if _matches(patterns, _parts_below(folder, entry.path))
        ]
        if found:
            return sorted(found)
    return []
