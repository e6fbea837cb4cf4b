"""Looks for marker files around the input files, with few requests to a bucket."""

import collections
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from beam_tfrecord import storage
from beam_tfrecord.storage.patterns import Search
from beam_tfrecord.storage.service import CONNECTIONS


def _folders_above(path: str) -> Iterable[str]:
    """Nearest first, up to the root or the bucket."""
    while (folder := storage.parent(path)) != path and not folder.endswith(":/") and folder:
        yield folder
        path = folder


class Folders:
    """Answers from the listings that found the input, where they reach."""

    def __init__(self, searches: Iterable[Search]) -> None:
        self._prefixes: tuple[str, ...] = ()
        self._listed: dict[str, set[str]] = collections.defaultdict(set)
        for search in searches:
            self._prefixes += (search.prefix,) if search.prefix else ()
            for entry in search.listed:
                self._listed[storage.parent(entry.path)].add(storage.name(entry.path))

    def names_in(self, folder: str) -> set[str]:
        """The names of the files that lie directly in a folder."""
        if storage.join(folder, "").startswith(self._prefixes):
            return self._listed.get(folder, set())
        if not storage.is_remote(folder):
            return set(os.listdir(folder)) if os.path.isdir(folder) else set()
        return {storage.name(entry.path) for entry in storage.list_files(folder, recursive=False)}

    def has(self, folder: str, *names: str) -> bool:
        path = storage.join(folder, *names)
        if path.startswith(self._prefixes):
            return names[-1] in self._listed.get(storage.parent(path), ())
        return storage.stat(path) is not None


def group_by_root(paths: Sequence[str], is_root: Callable[[str], bool]) -> dict[str, list[str]]:
    """The paths by the nearest folder above them that `is_root`, without those that have none."""

    def is_seen_as_root(folder: str) -> bool:
        try:
            return is_root(folder)
        except PermissionError:  # The right to read some files need not reach above them.
            return False

    by_parent = collections.defaultdict(list)
    for path in paths:
        by_parent[storage.parent(path)].append(path)
    chains = [list(_folders_above(own[0])) for own in by_parent.values()]
    folders = {folder for chain in chains for folder in chain}
    remote = [folder for folder in folders if storage.is_remote(folder)]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        roots = dict(zip(remote, pool.map(is_seen_as_root, remote), strict=True))
    roots |= {folder: is_seen_as_root(folder) for folder in folders - roots.keys()}
    groups: dict[str, list[str]] = collections.defaultdict(list)
    for chain, own in zip(chains, by_parent.values(), strict=True):
        if root := next((folder for folder in chain if roots[folder]), None):
            groups[root] += own
    return groups
