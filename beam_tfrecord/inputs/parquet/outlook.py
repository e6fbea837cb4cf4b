"""Foresees, from the footer and the rows so far, whether the rows to come may be far longer.

Arrow reads a number of rows, whatever their size. The footer has each column's total, so bytes
that the rows so far do not account for lie ahead, and may all be in a few rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.inputs.parquet.decoding import DecodedRows, Decoder, OpenFile
from beam_tfrecord.table.leaves import Leaf

READ_BYTES = 32 << 20  # What one read should hold at most.
FEW_ROWS = 16  # Safe to read unseen.
BURST_ROWS = 128  # An uneven leaf's bytes are taken to lie in this many rows at least.
_TRIAL_READS = 32
_SLACK = 1.5  # Rows this much longer than those so far are no surprise.
_LONG_BYTES = 4096  # Writers leave a longer value out of the statistics.


def safe_rows(uneven_bytes: float) -> int:
    """How many rows to read at a time, of uneven leaves of this size."""
    return max(FEW_ROWS, int(BURST_ROWS * READ_BYTES / uneven_bytes))


def _value_bytes(kind: pa.DataType) -> float | None:
    """Of the innermost values; None for text and binary."""
    while kind.num_fields:
        kind = kind.value_type
    is_fixed = pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType)
    return kind.bit_width / 8 if is_fixed and not pa.types.is_null(kind) else None


def _expected_bytes(leaf: Leaf, chunks: Sequence[pq.ColumnChunkMetaData], rows: int) -> float:
    """What the rows take at least, if that can be more than the footer's average says of some."""
    values, width = sum(chunk.num_values for chunk in chunks), _value_bytes(leaf.type)
    if width is None:
        is_text = chunks[0].physical_type == "BYTE_ARRAY"
        return float(sum(chunk.total_uncompressed_size for chunk in chunks) if is_text else 0)
    if leaf.shape:  # A missing list is stored as one value, and read as many.
        return rows * math.prod(leaf.shape) * width * (values < rows * math.prod(leaf.shape))
    return float((values - rows) * width)


def _may_repeat_long_text(chunk: pq.ColumnChunkMetaData) -> bool:
    """The footer's total counts each word of a dictionary once."""
    is_coded = chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
    if not is_coded or not chunk.is_stats_set or chunk.total_uncompressed_size <= _LONG_BYTES:
        return False
    return not chunk.statistics.has_min_max


def _are_dictionaries(kind: pa.DataType) -> Iterator[bool]:
    """For each Parquet column of this type, whether Arrow reads it as a dictionary."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        yield pa.types.is_dictionary(kind)
    for number in range(kind.num_fields):
        yield from _are_dictionaries(kind.field(number).type)


class Outlook:
    """Of the leaves of some row groups whose rows can differ in size."""

    def __init__(
        self, file: OpenFile, run: list[int], chosen: Mapping[int, Leaf], decoder: Decoder
    ) -> None:
        self._file, self._run, self._chosen = file, run, chosen
        groups = [file.metadata.row_group(index) for index in run]
        self._rows = sum(group.num_rows for group in groups)
        self._expected: dict[int, float] = {}
        self._repeating: set[int] = set()
        may_swell = self._rows * _LONG_BYTES > READ_BYTES
        for index, largest in decoder.chunks.items():
            varies = largest.physical_type == "BYTE_ARRAY" or chosen[index].type.num_fields
            if varies and index not in decoder.dictionaries:
                chunks = [group.column(index) for group in groups]
                self._expected[index] = _expected_bytes(chosen[index], chunks, self._rows)
                if may_swell and any(map(_may_repeat_long_text, chunks)):
                    self._repeating.add(index)
        if self._repeating or sum(self._expected.values()) > READ_BYTES:
            coded = list(_are_dictionaries(pa.struct(file.metadata.schema.to_arrow_schema())))
            self._expected = {i: size for i, size in self._expected.items() if not coded[i]}
        else:
            self._expected = {}
        self._seen, self._rows_seen = dict.fromkeys(self._expected, 0), 0

    def add(self, rows: DecodedRows) -> None:
        """Takes the next rows of the run."""
        self._rows_seen += rows.size
        for index in self._seen:
            self._seen[index] += rows.columns[self._chosen[index].name].get_total_buffer_size()

    def _trial(self) -> tuple[dict[int, int], int]:
        """The bytes of the first few rows of the largest leaves, and the number of those rows."""
        large = {i: self._chosen[i] for i, size in self._expected.items() if size > READ_BYTES}
        seen, rows_seen = dict.fromkeys(large, 0), 0
        if large:
            decoder = Decoder(self._file, self._run, large)
            for _ in range(_TRIAL_READS):
                if 32 * sum(seen.values()) > READ_BYTES or not (rows := decoder.take(FEW_ROWS)):
                    break
                rows_seen += rows.size
                for index, leaf in large.items():
                    seen[index] += rows.columns[leaf.name].nbytes
            decoder.close()
        return seen, rows_seen

    def uneven(self, step: int) -> dict[int, float]:
        """The leaves that may make the next `step` rows too large, each with all its bytes."""
        seen, rows = (self._seen, self._rows_seen) if self._rows_seen else self._trial()
        doubts = {}
        for index, size in seen.items() if rows else ():
            mean, ahead = size / rows, self._rows - rows
            # Halved below: scouting has a cost, and these bytes are seldom all in one step.
            unexplained = self._expected[index] - size - _SLACK * mean * ahead
            doubts[index] = max(unexplained / 2, mean * min(step, self._rows - self._rows_seen))
        if step * _LONG_BYTES > READ_BYTES:
            doubts |= {index: math.inf for index in self._repeating if index in self._expected}
        if sum(doubts.values()) <= READ_BYTES:
            return {}
        return {
            index: max(size, self._expected[index])
            for index, size in doubts.items()
            if 4 * size * len(doubts) > READ_BYTES
        }
