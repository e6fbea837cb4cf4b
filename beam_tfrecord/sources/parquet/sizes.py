"""How many bytes rows stand for, with dictionaries written out."""

import itertools
from collections.abc import Collection

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Integers = npt.NDArray[np.int64]
# The longest word of each dictionary, by its column, length and size. Batches share dictionaries.
Longest = dict[tuple[int, int, int], int]


def _offsets(array: pa.Array) -> Integers | None:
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


def _bytes_before(array: pa.Array, rows: Integers) -> Integers:
    """A running total of the array's bytes, at each of `rows`."""
    if pa.types.is_dictionary(array.type) and len(array.dictionary) and len(array):
        entries = np.diff(_bytes_before(array.dictionary, np.arange(len(array.dictionary) + 1)))
        indices = np.frombuffer(array.buffers()[1], np.int32, len(array), 4 * array.offset)
        return np.concatenate([[0], entries.take(indices, mode="clip").cumsum()])[rows]
    offsets = _offsets(array)
    if offsets is None:
        return rows * -(-int(array.nbytes) // max(1, len(array)))
    inner = _bytes_before(array.values, offsets[rows]) if array.type.num_fields else offsets[rows]
    return inner + 4 * rows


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
    totals = np.zeros(rows + 1, np.int64)
    for array in arrays:
        totals += _bytes_before(array, np.arange(rows + 1))
    totals -= totals[0]
    size = int(totals[-1])
    parts = max(1, round(size / batch_bytes))
    cuts = totals.searchsorted(np.arange(1, min(parts, rows)) * (size / min(parts, rows)))
    edges = sorted({0, *cuts.tolist(), rows})
    return [range(start, end) for start, end in itertools.pairwise(edges)], size
