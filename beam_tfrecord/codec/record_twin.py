"""The kernel's encoder and framing in Python, on protobuf and crc32c. The bytes are the same."""

import itertools
import struct
from collections.abc import Callable, Iterable
from typing import Any

import crc32c
import pyarrow as pa

from beam_tfrecord import protos

HEADER_BYTES = 12
FRAMING_BYTES = 16
FRAME_OK, FRAME_BAD_LENGTH, FRAME_BAD_PAYLOAD = range(3)

Columns = list[tuple[bytes, pa.Array]]
Allocate = Callable[[int], pa.Buffer]

_TEXT_TYPES = (pa.binary(), pa.string(), pa.large_binary(), pa.large_string())


def crc_name() -> str:
    """How CRC32C is computed."""
    return "crc32c"


def allow_hardware_crc(allowed: bool) -> None:
    """Lets tests reach the kernel's portable CRC. The crc32c package chooses for itself."""


def _masked_crc(data: bytes | memoryview) -> bytes:
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field. Protobuf orders a map as it likes, so we join entries ourselves."""
    return bytes([number << 3 | 2]) + protos.BytesList(value=[content]).SerializeToString()[1:]


def _is_list(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_text_dictionary(type_: pa.DataType) -> bool:
    is_dictionary = pa.types.is_dictionary(type_) and type_.index_type == pa.int32()
    return bool(is_dictionary and type_.value_type in _TEXT_TYPES)


def _exact_values(array: pa.Array) -> list[Any]:
    """Python values, but text as bytes and a float as its bits, which keeps those of a NaN."""
    if pa.types.is_dictionary(array.type):
        words = _exact_values(array.dictionary)
        indices = array.indices.to_pylist()
        if any(index is not None and not 0 <= index < len(words) for index in indices):
            raise ValueError("a column has an index outside its dictionary")
        return [None if index is None else words[index] for index in indices]
    if _is_list(array.type):
        values = iter(_exact_values(array.flatten()))
        lengths = array.value_lengths().to_pylist()
        return [None if n is None else list(itertools.islice(values, n)) for n in lengths]
    if array.type in _TEXT_TYPES:
        array = array.cast(pa.large_binary())
    return list((array.view(pa.uint32()) if array.type == pa.float32() else array).to_pylist())


def _leaf_type(key: bytes, type_: pa.DataType, depths: tuple[int, int]) -> pa.DataType:
    if pa.types.is_null(type_):
        return type_
    if 0 in depths and _is_text_dictionary(type_):
        return type_.value_type
    depth = 0
    while _is_list(type_):
        depth, type_ = depth + 1, type_.value_type
    if depth not in depths or type_ not in (pa.int64(), pa.float32(), *_TEXT_TYPES):
        raise TypeError(f"{key!r} has a type that cannot be encoded")
    return type_


def _feature(key: bytes, leaf: pa.DataType, value: Any) -> protos.Feature:
    values = value if isinstance(value, list) else [] if value is None else [value]
    if None in values:
        raise ValueError(f"{key!r} has a null inside a list")
    if leaf == pa.int64():
        return protos.Feature(int64_list=protos.Int64List(value=values))
    if leaf == pa.float32():
        packed = _field(1, struct.pack(f"<{len(values)}I", *values))
        return protos.Feature(float_list=protos.FloatList.FromString(packed))
    return protos.Feature(bytes_list=protos.BytesList(value=values))


def _entries(key: bytes, array: pa.Array, is_feature_list: bool) -> list[bytes]:
    """Each row's map entry."""
    leaf = _leaf_type(key, array.type, (1, 2) if is_feature_list else (0, 1))

    def entry(value: Any) -> bytes:
        if is_feature_list:
            steps = protos.FeatureList(feature=[_feature(key, leaf, step) for step in value or ()])
            content = steps.SerializeToString()
        elif value is None:
            return b""
        else:
            content = _feature(key, leaf, value).SerializeToString()
        return _field(1, _field(1, key) + _field(2, content))

    return [entry(value) for value in _exact_values(array)]


def _maps(rows: int, columns: Columns, field: int) -> list[bytes]:
    for key, array in columns:
        if len(array) != rows:
            raise ValueError(f"{key!r} does not have {rows} rows")
    entries = [_entries(key, array, is_feature_list=field == 2) for key, array in columns]
    return [_field(field, b"".join(column[row] for column in entries)) for row in range(rows)]


def _frame(payloads: Iterable[bytes], allocate: Allocate) -> tuple[pa.Buffer, bytearray]:
    records = []
    for payload in payloads:
        length = struct.pack("<Q", len(payload))
        records.append(length + _masked_crc(length) + payload + _masked_crc(payload))
    starts = list(itertools.accumulate(map(len, records), initial=0))
    data = allocate(starts[-1])
    pa.FixedSizeBufferWriter(data).write(b"".join(records))
    return data, bytearray(struct.pack(f"={len(starts)}q", *starts))


def encode_records(
    rows: int, features: Columns, feature_lists: Columns | None, allocate: Allocate
) -> tuple[pa.Buffer, bytearray]:
    """Framed records with the keys in the order given, and their int64 starts and end."""
    payloads = _maps(rows, features, field=1)
    if feature_lists is not None:
        lists = _maps(rows, feature_lists, field=2)
        payloads = [context + steps for context, steps in zip(payloads, lists, strict=True)]
    return _frame(payloads, allocate)


def frame_records(data: Any, offsets: Any, allocate: Allocate) -> tuple[pa.Buffer, bytearray]:
    """The same for ready payloads, which int64 `offsets` cut from `data`."""
    view = memoryview(data)
    bounds = itertools.pairwise(memoryview(offsets).cast("B").cast("q"))
    return _frame((bytes(view[start:end]) for start, end in bounds), allocate)


def scan_records(data: Any, check_payloads: bool) -> tuple[bytearray, int]:
    """The starts and end of the sound, whole records that `data` begins with.

    The status is FRAME_OK if what follows them is nothing, or a record that is cut short.
    """
    view = memoryview(data).cast("B") if len(data) else memoryview(b"")
    starts, status = [0], FRAME_OK
    while len(view) - (at := starts[-1]) >= HEADER_BYTES:
        if _masked_crc(view[at : at + 8]) != view[at + 8 : at + HEADER_BYTES]:
            status = FRAME_BAD_LENGTH
            break
        end = at + FRAMING_BYTES + int.from_bytes(view[at : at + 8], "little")
        if end > len(view):
            break
        if check_payloads and _masked_crc(view[at + HEADER_BYTES : end - 4]) != view[end - 4 : end]:
            status = FRAME_BAD_PAYLOAD
            break
        starts.append(end)
    return bytearray(struct.pack(f"={len(starts)}q", *starts)), status
