"""The front of the package: find files, probe them, cut them, read the cuts, reconcile.

A CSV file is cut, and its dialect chosen, on a guess. `read` reports what it met, and `reconcile`
checks the reports of a file against each other and revises the segments that must be read again.
"""

import bisect
import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence

import numpy as np
import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError
from beam_tfrecord.inputs.csv import blocks, settle, sniff
from beam_tfrecord.inputs.csv.reader import CsvReader
from beam_tfrecord.inputs.files import find_files
from beam_tfrecord.inputs.model import Found, Reconciled, Report, Segment, SourceFile
from beam_tfrecord.inputs.parquet.reader import ParquetReader
from beam_tfrecord.inputs.probing import Table, probe
from beam_tfrecord.storage.scope import ThreadPool
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.memory import unfit

__all__ = [
    "Found",
    "Reading",
    "Reconciled",
    "Report",
    "Segment",
    "SourceFile",
    "Table",
    "cut",
    "find_files",
    "probe",
    "read",
    "reconcile",
    "sample",
]


def cut(file: SourceFile, parts: int) -> list[Segment]:
    """At least one and at most `parts` segments, as even as the file allows."""
    dialect = file.dialect
    whole = Segment(
        *file.entry,
        split=file.split,
        weight=file.weight,
        max_record_size=file.max_record_size,
        null_values=file.null_values,
        folders=file.folders,
        dialect=dialect,
        start=dialect.start if dialect else 0,
        end=None,
        first_line=dialect.first_line if dialect else 1,
        rows=None if dialect else sum(group.rows for group in file.row_groups),
    )
    if parts <= 1 or not file.weight or (dialect and not blocks.can_cut(dialect)):
        return [whole]
    return _cut_bytes(whole, parts) if dialect else _cut_row_groups(whole, file, parts)


def _cut_bytes(whole: Segment, parts: int) -> list[Segment]:
    size = whole.size - whole.start
    edges = sorted({whole.start + size * part // parts for part in range(parts + 1)})
    return [
        dataclasses.replace(
            whole,
            weight=end - start,
            start=start,
            end=end if end < whole.size else None,
            first_line=whole.first_line if start == whole.start else None,
            exact=start == whole.start,
        )
        for start, end in itertools.pairwise(edges)
    ]


def _cut_row_groups(whole: Segment, file: SourceFile, parts: int) -> list[Segment]:
    weights = [0, *itertools.accumulate(group.weight for group in file.row_groups)]
    rows = [0, *itertools.accumulate(group.rows for group in file.row_groups)]
    edges = [0]
    for part in range(1, parts):
        target = whole.weight * part / parts
        above = bisect.bisect_left(weights, target)
        edge = above - (target - weights[above - 1] < weights[above] - target)
        if weights[edges[-1]] < weights[edge] < whole.weight:
            edges.append(edge)
    return [
        dataclasses.replace(
            whole,
            weight=weights[end] - weights[start],
            start=start,
            end=end,
            first_line=rows[start] + 1,
            rows=rows[end] - rows[start],
        )
        for start, end in itertools.pairwise([*edges, len(file.row_groups)])
    ]


def _repeated(value: str | None, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, pa.string())
    text = value.encode()
    offsets = np.arange(rows + 1, dtype=np.int32) * np.int32(len(text))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text * rows)]
    return pa.Array.from_buffers(pa.string(), rows, buffers)


def _with_folders(batch: Batch, values: dict[str, str | None]) -> Batch:
    added = {name: _repeated(value, batch.rows) for name, value in values.items()}
    return dataclasses.replace(
        batch,
        columns={**batch.columns, **added},
        untyped=batch.untyped.union(added),
        from_folders=frozenset(added),
    )


def _check_unchanged(segment: Segment) -> None:
    if storage.stat(segment.path) != (segment.path, segment.size, segment.stamp):
        raise DataError(
            f"{storage.display(segment.path)} changed during the run",
            "run again when nothing is writing to it",
        )


class Reading:
    """The batches of a segment, to go through once."""

    def __init__(
        self, segment: Segment, columns: Sequence[str], batch_bytes: int, threads: bool
    ) -> None:
        self._reader = (
            CsvReader(segment, segment.dialect, columns, batch_bytes)
            if segment.dialect
            else ParquetReader(segment, [*columns, unfit.COLUMN], batch_bytes)
        )
        folders = {name: value for name, value in segment.folders if name in columns}
        self._batches = _batches(self._reader, segment, folders, threads)
        # Arrow has no second thread for inflating or dividing CSV.
        self._thread = ThreadPool(1) if threads and segment.dialect else None

    def __iter__(self) -> Iterator[Batch]:
        return _one_ahead(self._thread, self._batches) if self._thread else self._batches

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
        self._batches.close()

    @property
    def report(self) -> Report:
        return self._reader.report()


def _batches(
    reader: CsvReader | ParquetReader,
    segment: Segment,
    folders: dict[str, str | None],
    threads: bool,
) -> Generator[Batch, None, None]:
    try:
        for batch in map(unfit.set_aside, reader.batches(threads)):
            yield _with_folders(batch, folders) if folders else batch
    except (DataError, FileNotFoundError):
        _check_unchanged(segment)
        raise
    _check_unchanged(segment)


def _one_ahead(thread: ThreadPool, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the next batch on a thread while the caller works on this one."""
    coming = thread.submit(next, batches, None)
    while batch := coming.result():
        coming = thread.submit(next, batches, None)
        yield batch
    thread.shutdown()


def read(
    segment: Segment, columns: Sequence[str], batch_bytes: int, threads: bool = False
) -> Reading:
    """Reads those of `columns` that the file has. `threads` says that cores are to spare.

    A fault that a wrong guess could explain ends the batches and is left in the report.
    """
    return Reading(segment, columns, batch_bytes, threads)


def sample(file: SourceFile, columns: Sequence[str], size_bytes: int) -> tuple[Batch, float] | None:
    """The first rows, and the share of the file that they are; None if none can be read."""
    (whole,) = cut(file, 1)
    # A late surprise in the larger sample leaves the part that the dialect was detected on.
    for batch_bytes in (size_bytes, min(size_bytes, sniff.HEAD_BYTES // 2)):
        reading = read(whole, columns, batch_bytes)
        with contextlib.closing(reading), contextlib.suppress(DataError):
            if batch := next((batch for batch in reading if batch.rows), None):
                return batch, batch.done
        if not reading.report.doubt:
            break
    return None


def reconcile(segments: Sequence[Segment], reports: Sequence[Report | None]) -> Reconciled:
    """Checks the readings of all segments of one file, in order; None is one not yet made.

    Raises a `DataError` for a fault that no guess explains.
    """
    if segments and segments[0].dialect:
        return settle.reconcile(segments, reports)
    return Reconciled(tuple(segments), tuple(s.first_line for s in segments), {}, (), {})
