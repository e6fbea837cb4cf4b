"""Feature columns, or ready protos, to framed records."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord.codec import backend, record_twin
from beam_tfrecord.codec.record_twin import FRAMING_BYTES, HEADER_BYTES
from beam_tfrecord.errors import DataError

Offsets = npt.NDArray[np.int64]


class Framed(NamedTuple):
    """Records as they lie in a file. `offsets` has the start of each, from 0, and the end."""

    data: pa.Buffer
    offsets: Offsets

    def records(self) -> pa.LargeBinaryArray:
        """The framed records, without a copy."""
        return binary_array(self.data, self.offsets)

    def payloads(self) -> pa.LargeBinaryArray:
        """The serialized protos."""
        rows = len(self.offsets) - 1
        bounds = np.zeros(2 * rows + 1, np.int64)  # The gaps between payloads are elements too.
        bounds[1::2] = self.offsets[:-1] + HEADER_BYTES
        bounds[2::2] = self.offsets[1:] - (FRAMING_BYTES - HEADER_BYTES)
        return binary_array(self.data, bounds).take(int64_array(np.arange(1, 2 * rows, 2)))

    @staticmethod
    def of(records: pa.Array) -> "Framed":
        """The inverse of `records`."""
        return Framed(*_contents(records))


def int64_array(numbers: Offsets) -> pa.Int64Array:
    """As `pa.array`, which would import pandas."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers, np.int64))]
    return pa.Array.from_buffers(pa.int64(), len(numbers), buffers)


def binary_array(data: pa.Buffer, offsets: Offsets) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets)), data]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    if pa.types.is_dictionary(array.type):  # Arrow cannot merge dictionaries that hold a null.
        array = array.cast(array.type.value_type)
    return pa.concat_arrays(array.chunks) if array.num_chunks else pa.nulls(0, array.type)


def _contents(array: pa.Array) -> tuple[pa.Buffer, Offsets]:
    """The bytes of a binary array, and offsets into them from 0."""
    if array.null_count:
        raise ValueError("a record cannot be null")
    if not len(array):
        return pa.py_buffer(b""), np.zeros(1, np.int64)
    if array.type != pa.large_binary():
        array = array.cast(pa.large_binary())
    array = _whole(array)
    _, bounds, data = array.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(array) + 1, array.offset * 8)
    start, end = int(offsets[0]), int(offsets[-1])
    return data.slice(start, end - start), offsets - start


def _in_key_order(columns: Mapping[str, pa.Array]) -> record_twin.Columns:
    # Code points sort as their UTF-8 bytes do.
    return [(name.encode(), _whole(columns[name])) for name in sorted(columns)]


def encode(
    rows: int,
    features: Mapping[str, pa.Array],
    feature_lists: Mapping[str, pa.Array] | None = None,
    allocate: Callable[[int], pa.Buffer] = pa.allocate_buffer,
) -> Framed:
    """An Example a row or, with `feature_lists`, a SequenceExample.

    A feature holds int64, float32, text or binary, or lists of those; or it is a dictionary of
    text or binary. A null row leaves the key out. A feature list has one more level of list, in
    which a null is an empty step; it is written even for a null row.
    """
    present = {
        name: array
        for name, array in features.items()
        if not array.null_count == rows == len(array)
    }
    lists = None if feature_lists is None else _in_key_order(feature_lists)
    data, starts = backend.pick(record_twin).encode_records(
        rows, _in_key_order(present), lists, allocate
    )
    return Framed(data, np.frombuffer(starts, np.int64))


def frame(payloads: pa.Array) -> Framed:
    """Frames serialized protos."""
    data, starts = backend.pick(record_twin).frame_records(*_contents(payloads), pa.allocate_buffer)
    return Framed(data, np.frombuffer(starts, np.int64))


def record_offsets(data: Any) -> Offsets:
    """The starts and the end of the whole records in a bytes-like that we wrote."""
    starts, status = backend.pick(record_twin).scan_records(data, False)
    offsets = np.frombuffer(starts, np.int64)
    if status != record_twin.FRAME_OK:
        raise DataError(f"staged records are damaged at byte {offsets[-1]:,} of a block")
    return offsets


def describe() -> str:
    """The encoder in use, for `--version`."""
    if not backend.is_native():
        return "python"
    return f"native (CRC32C: {backend.pick(record_twin).crc_name()})"
