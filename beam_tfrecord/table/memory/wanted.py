"""Which fields of a program's rows a job may read, before the columns are known."""

import fnmatch
from collections.abc import Iterator

from beam_tfrecord.job.model import Job
from beam_tfrecord.table.sources import WILDCARD, is_glob, packed_entries, with_parents


def _entries(job: Job) -> Iterator[str]:
    for section in (job.features, job.feature_lists):
        for name, feature in (section or {}).items():
            yield from packed_entries(feature) or [feature.column or name]
    if job.group:
        yield from (*job.group.key, *(name for name, _ in job.group.order()))
    if job.split:
        yield from (*(job.split.key or ()), *filter(None, [job.split.column]))


class Wanted:
    """Answers for a field by its dotted path. In doubt, a field is wanted.

    Attributes:
        names: The columns and structs that the job names.
        globs: Its patterns.
    """

    def __init__(self, job: Job) -> None:
        entries = dict.fromkeys(_entries(job))
        self.names = [entry for entry in entries if not is_glob(entry)]
        self.globs = [entry for entry in entries if is_glob(entry)]
        self._entries = frozenset(entries)
        self._paths = {path for entry in entries for path in with_parents(entry)}
        self._exclude = job.exclude
        self._takes_others = job.other_columns == "keep" or not (
            job.features is not None or job.group
        )
        self._looks_at_all = bool(self._takes_others or self.globs or job.output.mode == "append")

    def looks_at(self, field: str) -> bool:
        """Whether a field of the row itself is worth converting, if only to learn its type."""
        return self._looks_at_all or field in self._paths

    def looks_inside(self, path: str) -> bool:
        """Whether the job speaks of something below `path`."""
        return any(entry.startswith(f"{path}.") for entry in (*self._entries, *self._exclude))

    def _is_excluded(self, path: str, has_fields: bool) -> bool:
        if not set(with_parents(path)).isdisjoint(self._exclude):
            return True
        if has_fields:  # A glob matches leaves, and only a last * is sure to match them all.
            return any(fnmatch.fnmatchcase(f"{path}.", e) for e in self._exclude if e[-1:] == "*")
        return any(fnmatch.fnmatchcase(path, entry) for entry in self._exclude)

    def _is_matched(self, path: str, has_fields: bool) -> bool:
        if not has_fields:
            return any(fnmatch.fnmatchcase(path, glob) for glob in self.globs)
        starts = (WILDCARD.split(glob)[0] for glob in self.globs)
        return any(start.startswith(f"{path}.") or f"{path}.".startswith(start) for start in starts)

    def reads(self, path: str, has_fields: bool) -> bool:
        """Whether the job may read this field, or if it `has_fields`, one of those."""
        if path in self._paths:
            return True
        is_in_named = not self._entries.isdisjoint(with_parents(path))
        is_taken = self._takes_others or is_in_named or self._is_matched(path, has_fields)
        return is_taken and not self._is_excluded(path, has_fields)
