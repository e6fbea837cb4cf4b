"""Reads row groups of a Parquet file as batches of leaf columns."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, count, show
from beam_tfrecord.sources.model import Batch, Report, Segment, UnparsedRow
from beam_tfrecord.sources.parquet import footer, int96, leaves, sizes

_MOST_ROWS = 1 << 17
_TRIAL_ROWS = 16
_LOCAL_BUFFER_BYTES = 1 << 16
_REMOTE_BUFFERS_BYTES = 1 << 25  # For all columns together.
_SMALL_DICTIONARY_BYTES = 1 << 18  # At 90 kB reading took half the time; at 550 kB, the same.
_INDEX_BYTES = 2.1  # At most, for a value of a small dictionary.


def _is_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether text is best kept as a dictionary, which Arrow builds anew for each batch."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset
    only_indices = chunk.total_compressed_size - dictionary_bytes <= _INDEX_BYTES * chunk.num_values
    repeats = 4 * chunk.total_uncompressed_size <= 3 * footer.decoded_bytes(chunk)
    return bool(0 < dictionary_bytes <= _SMALL_DICTIONARY_BYTES and only_indices and repeats)


class ParquetReader:
    """Gives the batches of a segment once, and then a report."""

    def __init__(self, segment: Segment, columns: Sequence[str], batch_bytes: int) -> None:
        self._segment = segment
        self._wanted = set(columns)
        self._batch_bytes = max(batch_bytes, 1)
        self._rows_read = 0
        self._row_bytes: float | None = None  # In the latest batch.
        self._complete = False

    def report(self) -> Report:
        return Report(complete=self._complete, lines=self._rows_read)

    def batches(self, threads: bool = False) -> Iterator[Batch]:
        if self._segment.weight:
            with footer.explained(self._segment.path), contextlib.ExitStack() as stack:
                yield from self._read(stack, threads)
        self._complete = True

    def _read(self, stack: contextlib.ExitStack, threads: bool) -> Iterator[Batch]:
        segment = self._segment
        source = stack.enter_context(storage.open_read(segment.path, segment.size))
        entry = storage.Entry(segment.path, segment.size, segment.stamp)
        tail = footer.open_tail(footer.read_tail(source, entry))
        if not storage.is_remote(segment.path):  # Arrow reads its own files without the GIL.
            source = stack.enter_context(pa.OSFile(os.fsencode(segment.path)))
        schema = footer.schema_of(tail, segment.path)
        pairs = zip(schema.indices, schema.leaves, strict=True)
        chosen = {index: leaf for index, leaf in pairs if leaf.name in self._wanted}
        groups = range(tail.metadata.num_row_groups)[segment.start : segment.end]
        total_rows = sum(tail.metadata.row_group(group).num_rows for group in groups)
        for run in self._runs(tail.metadata, groups):
            for columns, rows, unparsed in self._read_run(
                source, tail.metadata, run, chosen, threads
            ):
                yield from self._divide(columns, rows, unparsed, total_rows)
        if self._rows_read != total_rows:
            raise DataError(
                f"{storage.display(segment.path)}: damaged: row groups that should hold "
                f"{count(total_rows, 'row')} hold {self._rows_read:,}"
            )

    def _runs(self, metadata: pq.FileMetaData, groups: range) -> Iterator[list[int]]:
        """Row groups to read together: one that is large, or small ones that fill a batch."""
        run: list[int] = []
        size = 0
        for index in groups:
            group = metadata.row_group(index)
            if run and size + group.total_byte_size > self._batch_bytes:
                yield run
                run, size = [], 0
            if group.num_rows > 0:
                run.append(index)
                size += group.total_byte_size
        if run:
            yield run

    def _open(self, source: Any, metadata: pq.FileMetaData, columns: int, **options: Any) -> Any:
        buffer_bytes = _LOCAL_BUFFER_BYTES
        if storage.is_remote(self._segment.path):
            share = min(_REMOTE_BUFFERS_BYTES // columns, self._batch_bytes)
            buffer_bytes = max(buffer_bytes, share)
        reader = pq.ParquetReader()
        reader.open(
            source,
            metadata=metadata,
            pre_buffer=False,
            buffer_size=buffer_bytes,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
            **options,
        )
        return reader

    def _read_run(
        self,
        source: Any,
        metadata: pq.FileMetaData,
        run: list[int],
        chosen: dict[int, leaves.Leaf],
        threads: bool,
    ) -> Iterator[tuple[dict[str, pa.Array], int, dict[int, str]]]:
        """Columns, their length, and for each row with a time out of range, its column."""
        if not chosen:
            total = sum(metadata.row_group(index).num_rows for index in run)
            for start in range(0, total, _MOST_ROWS):
                yield {}, min(_MOST_ROWS, total - start), {}
            return
        group = max(map(metadata.row_group, run), key=lambda group: group.total_byte_size)
        chunks = {index: group.column(index) for index in chosen}
        dictionaries = [
            index
            for index, chunk in chunks.items()
            if len(run) == 1 and not chosen[index].type.num_fields and _is_small_dictionary(chunk)
        ]
        times = [index for index, chunk in chunks.items() if chunk.physical_type == "INT96"]
        opened = functools.partial(self._open, source, metadata, len(chosen))
        readers = [
            (opened(read_dictionary=dictionaries, coerce_int96_timestamp_unit="us"), [*chosen])
        ]
        if times:
            readers.append((opened(coerce_int96_timestamp_unit="ms"), times))
        mean_row_bytes = sum(map(footer.decoded_bytes, chunks.values())) / group.num_rows
        plain = [chunk for index, chunk in chunks.items() if index not in dictionaries]
        step = self._first_step(plain, group.num_rows * len(run), mean_row_bytes)
        streams = [reader.iter_batches(step, run, indices, threads) for reader, indices in readers]
        from_spark = any(b"spark" in key for key in metadata.metadata or ()) if times else False
        for batch, *in_millis in zip(*streams, strict=True):
            arrays = dict(zip(chosen, _leaves(batch), strict=True))
            bad: dict[int, str] = {}
            for index, millis in zip(times, _leaves(*in_millis) if times else (), strict=True):
                arrays[index], rows = int96.checked(arrays[index], millis, from_spark)
                bad |= dict.fromkeys(rows.tolist(), chosen[index].name)
            yield {chosen[index].name: array for index, array in arrays.items()}, len(batch), bad
            for reader, _ in readers:
                reader.set_batch_size(self._step(mean_row_bytes))

    def _step(self, mean_row_bytes: float) -> int:
        row_bytes = max(mean_row_bytes, self._row_bytes or 0, 1)
        return max(1, min(int(self._batch_bytes / row_bytes), _MOST_ROWS))

    def _first_step(self, chunks: list[pq.ColumnChunkMetaData], rows: int, mean: float) -> int:
        """Only a few rows, if the footer leaves open that each repeats a long value."""
        step = self._step(mean)
        worst_row_bytes = sum(
            chunk.total_uncompressed_size
            for chunk in chunks
            if chunk.physical_type == "BYTE_ARRAY"
            and not (chunk.is_stats_set and chunk.statistics.has_min_max)
        )
        unsure = (
            self._row_bytes is None and worst_row_bytes * min(rows, step) > 8 * self._batch_bytes
        )
        return min(step, _TRIAL_ROWS) if unsure else step

    def _divide(
        self, columns: dict[str, pa.Array], rows: int, bad: dict[int, str], total_rows: int
    ) -> Iterator[Batch]:
        first = self._rows_read
        self._rows_read += rows
        if not rows:
            return
        parts, size = sizes.divide(columns.values(), rows, self._batch_bytes)
        self._row_bytes = size / rows
        for part in parts:
            lines = np.arange(first + part.start, first + part.stop)
            arrays = columns
            if len(parts) > 1:
                arrays = {name: a.slice(part.start, len(part)) for name, a in columns.items()}
            unparsed = tuple(_out_of_range(first + r, bad[r]) for r in sorted(bad) if r in part)
            if unparsed:
                lines = np.setdiff1d(lines, [row.line for row in unparsed])
                buffers = [None, pa.py_buffer(lines - first - part.start)]
                kept = pa.Array.from_buffers(pa.int64(), len(lines), buffers)
                arrays = {name: array.take(kept) for name, array in arrays.items()}
            done = min(1.0, (first + part.stop) / total_rows)
            path = self._segment.path
            yield Batch(arrays, len(lines), path, lines.copy, unparsed=unparsed, done=done)


def _leaves(batch: pa.RecordBatch) -> list[pa.Array]:
    return [leaf for column in batch.columns for leaf in leaves.of_array(column)]


def _out_of_range(row: int, column: str) -> UnparsedRow:
    reason = f"the INT96 time in column {show(column)} is beyond what 64-bit microseconds hold"
    return UnparsedRow(row, reason, "")
