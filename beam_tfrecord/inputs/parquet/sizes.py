"""How many bytes rows stand for, with dictionaries written out."""

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.table.arrays import Indexes, offsets_of

# The longest word of each dictionary, by its column, length and size. Batches share dictionaries.
Longest = dict[tuple[int, int, int], int]


def _offsets(array: pa.Array) -> Indexes | None:
    """Where each row starts among its values or bytes, if rows differ in that."""
    kind = array.type
    if pa.types.is_fixed_size_list(kind):
        return np.arange(array.offset, array.offset + len(array) + 1) * np.int64(kind.list_size)
    small = pa.types.is_list(kind) or kind in (pa.string(), pa.binary())
    large = pa.types.is_large_list(kind) or kind in (pa.large_string(), pa.large_binary())
    if not len(array) or not (small or large):
        return None
    offsets = np.frombuffer(array.buffers()[1], np.int32 if small else np.int64)
    return offsets[array.offset : array.offset + len(array) + 1].astype(np.int64)


class _Running(NamedTuple):
    """Running totals of an array's values of one width, those of `fixed`, and of other bytes."""

    other_bytes: Indexes
    values: Indexes
    fixed: pa.Array | None = None


def _running(array: pa.Array, rows: Indexes) -> _Running:
    """At each of `rows`."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) and len(array):
        entries = np.diff(running_bytes([array.dictionary], len(array.dictionary)))
        indices = np.frombuffer(array.buffers()[1], np.int32, len(array), 4 * array.offset)
        return _Running(offsets_of(entries.take(indices, mode="clip"))[rows], rows)
    offsets = _offsets(array)
    if offsets is None:
        return _Running(np.zeros_like(rows), rows, array)
    if not array.type.num_fields:
        return _Running(offsets[rows] + 4 * rows, rows)
    inner = _running(array.values, offsets[rows])
    return inner._replace(other_bytes=inner.other_bytes + 4 * rows)


def _innermost(array: pa.Array) -> pa.Array:
    return _innermost(array.values) if array.type.num_fields else array


def _width(values: pa.Array) -> int:
    """In whole bytes, so a bitmap adds one."""
    return -(-int(values.nbytes) // max(1, len(values)))


class _Width:
    """`_width` of the values of many reads, had they been one.

    That has a bitmap if a value is null, or if Arrow gives every read one, nulls or not.
    """

    def __init__(self) -> None:
        self._of_reads: set[int] = set()
        self._with_nulls: set[int] = set()

    def add(self, reads: Iterable[pa.Array]) -> None:
        for values in filter(len, reads):
            self._of_reads.add(_width(values))
            if values.null_count:
                self._with_nulls.add(_width(values))

    @property
    def bytes(self) -> int:
        return min(self._with_nulls or self._of_reads)


def running_bytes(arrays: Iterable[pa.Array], rows: int) -> Indexes:
    """The bytes of the arrays before each row, and of all rows."""
    totals = np.zeros(rows + 1, np.int64)
    for array in arrays:
        other_bytes, values, fixed = _running(array, np.arange(rows + 1))
        totals += other_bytes
        if fixed is not None:
            totals += values * _width(fixed)
    totals -= totals[0]
    return totals


class Measure:
    """Takes rows a few at a time, and gives the sizes that they would have if read all at once."""

    def __init__(self) -> None:
        self.rows = self.buffer_bytes = 0
        self._other_bytes: list[Indexes] = []
        self._values: dict[int, list[tuple[int, Indexes]]] = collections.defaultdict(list)
        self._widths: dict[int, _Width] = collections.defaultdict(_Width)

    def add(self, columns: Sequence[Sequence[pa.Array]]) -> None:
        """Takes the next rows, as several reads of each column."""
        rows = sum(map(len, columns[0]))
        self._other_bytes.append(np.zeros(rows, np.int64))
        for place, reads in enumerate(columns):
            array = pa.concat_arrays(reads)
            other_bytes, values, fixed = _running(array, np.arange(rows + 1))
            self._other_bytes[-1] += np.diff(other_bytes)
            self.buffer_bytes += array.nbytes
            if fixed is not None and len(fixed):
                self._values[place].append((self.rows, np.diff(values)))
                self._widths[place].add(map(_innermost, reads))
        self.rows += rows

    def row_bytes(self) -> Indexes:
        found = np.concatenate(self._other_bytes)
        for place, pieces in self._values.items():
            width = self._widths[place].bytes
            for start, values in pieces:
                found[start : start + len(values)] += values * width
        return found


def _most_bytes(array: pa.Array, place: int, longest: Longest) -> int:
    """A quick upper bound."""
    if not isinstance(array, pa.DictionaryArray):
        return int(array.get_total_buffer_size())
    words = array.dictionary
    if (key := (place, len(words), words.get_total_buffer_size())) not in longest:
        offsets = _offsets(words)
        longest[key] = 0 if offsets is None else int(np.diff(offsets).max())
    return len(array) * (4 + longest[key])


def divide(
    arrays: Collection[pa.Array], rows: int, batch_bytes: int, longest: Longest
) -> tuple[list[range], int]:
    """Runs of rows of about `batch_bytes` at most, and the bytes of them all."""
    size = sum(_most_bytes(array, place, longest) for place, array in enumerate(arrays))
    if size <= 1.5 * batch_bytes:
        return [range(rows)], size
    totals = running_bytes(arrays, rows)
    return even_parts(totals, batch_bytes), int(totals[-1])


def even_parts(totals: Indexes, batch_bytes: int) -> list[range]:
    """Runs of rows of about `batch_bytes`, given their `running_bytes`."""
    rows, size = len(totals) - 1, int(totals[-1])
    parts = min(max(1, round(size / batch_bytes)), rows)
    cuts = totals.searchsorted(np.arange(1, parts) * (size / parts))
    edges = sorted({0, *cuts.tolist(), rows})
    return [range(start, end) for start, end in itertools.pairwise(edges)]
