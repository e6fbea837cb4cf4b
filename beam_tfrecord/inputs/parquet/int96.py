"""INT96 timestamps, which Arrow lets wrap around when they do not fit the unit asked for."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord.table import leaves

_DAY_MS = 86_400_000
_JULIAN_DAY_OF_1970 = 2_440_588
_MOST_MS = 2**63 // 1000 - 1
# Spark writes times before 4713 BC, and by overflow the very latest ones, with a negative day and
# negative nanoseconds. Arrow takes both as unsigned, which adds these many microseconds.
_NEGATIVE_DAY_MS = (2**31 - _JULIAN_DAY_OF_1970) * _DAY_MS
_DAY_EXCESS = np.uint64(2**32 * _DAY_MS * 1000 % 2**64)
_NANOSECOND_EXCESS = np.uint64(2**64 // 1000)


def _integers(array: pa.Array) -> npt.NDArray[np.int64]:
    return np.frombuffer(array.buffers()[1], np.int64, len(array), 8 * array.offset)


def _valid(array: pa.Array) -> npt.NDArray[np.bool_]:
    bits = np.frombuffer(array.is_valid().cast(pa.uint8()).buffers()[1], np.uint8, len(array))
    return bits.astype(np.bool_)


def _rows_out_of_range(millis: pa.Array) -> npt.NDArray[np.int64]:
    if not len(millis):
        return np.empty(0, np.int64)
    if leaves.list_depth(millis.type):
        inner = _rows_out_of_range(millis.flatten())
        if not len(inner):
            return inner
        lengths = millis.value_lengths().fill_null(0).cast(pa.int64())
        return _integers(lengths).cumsum().searchsorted(inner, side="right")
    beyond = np.abs(_integers(millis)) > _MOST_MS
    return np.flatnonzero(beyond & _valid(millis) if beyond.any() else beyond)


def checked(
    micros: pa.Array, millis: pa.Array, from_spark: bool
) -> tuple[pa.Array, npt.NDArray[np.int64]]:
    """The true microseconds of a column read in both units, and the rows that have none."""
    rows = _rows_out_of_range(millis)
    if not len(rows) or not from_spark or leaves.list_depth(micros.type):
        return micros, rows
    stored = _integers(millis)[rows]
    negative = stored >= _NEGATIVE_DAY_MS
    values = _integers(micros).astype(np.uint64)
    values[rows[negative]] -= _DAY_EXCESS
    values[rows[negative & (stored % _DAY_MS != 0)]] -= _NANOSECOND_EXCESS
    buffers = [micros.is_valid().buffers()[1], pa.py_buffer(values)]
    return pa.Array.from_buffers(micros.type, len(micros), buffers), rows[~negative]
