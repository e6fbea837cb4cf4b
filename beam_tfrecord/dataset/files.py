"""One TFRecord file, from any writer, as blocks of records whose CRCs hold."""

import itertools
from collections.abc import Generator, Iterator
from typing import NamedTuple

import crc32c
import numpy as np
import pyarrow as pa
from isal import isal_zlib

from beam_tfrecord import storage
from beam_tfrecord.codec import backend, record_twin
from beam_tfrecord.codec.encode import Framed
from beam_tfrecord.codec.record_twin import FRAMING_BYTES, HEADER_BYTES
from beam_tfrecord.errors import DataError, count
from beam_tfrecord.job.model import Compression

BLOCK_BYTES = 1 << 20
_MAX_PAYLOAD_BYTES = 2**31 - 1  # Protobuf's own limit.
_WINDOW_BITS = {"gzip": 31, "zlib": 15}


class RecordFile(NamedTuple):
    """A file, and what it must be like. None stands for what nobody has told us."""

    path: str
    bytes: int
    compression: Compression | None = None
    records: int | None = None
    crc32c: int | None = None


class _Damage(Exception):
    """A fault at the place up to which the file has been read."""


def place(path: str, record: int, offset: int | None = None) -> str:
    """Where a record is, for a message. They count from 1."""
    byte = "" if offset is None else f", offset {offset:,}"
    return f"{storage.display(path)}, record {record + 1:,}{byte}"


def _detect(start: bytes) -> Compression | None:
    """A length's CRC is the surest sign, since a length can begin as a gzip or zlib header does."""
    _, status = backend.pick(record_twin).scan_records(start[:HEADER_BYTES], False)
    if not start or (len(start) >= HEADER_BYTES and status == record_twin.FRAME_OK):
        return "none"
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    is_zlib = start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0
    return "zlib" if is_zlib else None


def _compression(file: RecordFile, start: bytes) -> Compression:
    if compression := file.compression or _detect(start):
        return compression
    raise DataError(
        f"{storage.display(file.path)} is not a TFRecord file, or is damaged at record 1, offset 0"
    )


def compression_of(file: RecordFile) -> Compression:
    with storage.open_read(file.path, file.bytes) as stream:
        return _compression(file, stream.read(HEADER_BYTES))


def _inflate(pieces: Iterator[bytes], compression: Compression) -> Iterator[bytes]:
    """Reads one stream after another, in pieces of bounded size."""
    inflater = None
    for piece in pieces:
        while piece or inflater:
            inflater = inflater or isal_zlib.decompressobj(_WINDOW_BITS[compression])
            try:
                data = inflater.decompress(piece, BLOCK_BYTES)
            except isal_zlib.error:  # type: ignore[misc]  # Its stub declares an instance.
                raise _Damage(f"the {compression} data is damaged here or further on") from None
            yield data
            piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if inflater.eof:
                inflater = None
            elif not data and not piece:
                break
    if inflater:
        raise _Damage(f"the {compression} data is cut short")


def _blocks(pieces: Iterator[bytes]) -> Iterator[Framed]:
    """Cuts at record boundaries. A length only says how long to wait, never what to allocate."""
    held: list[bytes] = []
    held_bytes, needed_bytes = 0, HEADER_BYTES
    for piece in pieces:
        held.append(piece)
        held_bytes += len(piece)
        if held_bytes < needed_bytes:
            continue
        data = pa.allocate_buffer(held_bytes)  # Arrow's pool reuses its pages.
        writer = pa.FixedSizeBufferWriter(data)
        for part in held:
            writer.write(part)
        starts, status = backend.pick(record_twin).scan_records(data, True)
        offsets = np.frombuffer(starts, np.int64)
        if end := int(offsets[-1]):
            yield Framed(data.slice(0, end), offsets)
        if status != record_twin.FRAME_OK:
            what = "length" if status == record_twin.FRAME_BAD_LENGTH else "data"
            raise _Damage(f"the record's {what} does not match its CRC")
        held, held_bytes, needed_bytes = [data[end:].to_pybytes()], len(data) - end, HEADER_BYTES
        if held_bytes >= HEADER_BYTES:
            needed_bytes = FRAMING_BYTES + int.from_bytes(held[0][:8], "little")
        if needed_bytes - FRAMING_BYTES > _MAX_PAYLOAD_BYTES:
            raise _Damage(f"the record claims {needed_bytes:,} bytes, more than a proto can have")
    if held_bytes:
        raise _Damage("the file ends inside this record")


class StoredBytes:
    """A file's bytes as stored, with their size and CRC32C so far."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.bytes = self.crc32c = 0

    def read(self) -> Generator[bytes, None, None]:
        # The size is not passed on: a file that has grown must be seen to have.
        with storage.open_read(self.path) as stream:
            while piece := stream.read(BLOCK_BYTES):
                self.bytes += len(piece)
                self.crc32c = crc32c.crc32c(piece, self.crc32c)
                yield piece


class Mismatch(DataError):
    """A file is sound in itself, but is not the one that was listed."""


def _check_whole(file: RecordFile, stored: StoredBytes, records: int, offset: int) -> None:
    if file.records is not None and records < file.records:
        raise Mismatch(
            f"{place(file.path, records, offset)}: the file ends here, "
            f"but should have {count(file.records, 'record')}"
        )
    if file.records is not None and records > file.records:
        found = count(records, "record")
        raise Mismatch(
            f"{storage.display(file.path)} has {found}, but should have {file.records:,}"
        )
    if file.crc32c is not None and (stored.bytes, stored.crc32c) != (file.bytes, file.crc32c):
        raise Mismatch(f"{storage.display(file.path)} does not match its checksum in the manifest")


def read_blocks(file: RecordFile) -> Generator[Framed, None, None]:
    """All the records. Raises `DataError` on reaching a fault, after the records before it."""
    stored = StoredBytes(file.path)
    source = stored.read()
    records = offset = 0
    compression: Compression = "none"
    try:
        start = next(source, b"")
        compression = _compression(file, start)
        pieces = itertools.chain([start], source)
        for block in _blocks(pieces if compression == "none" else _inflate(pieces, compression)):
            yield block
            records += len(block.offsets) - 1
            offset += len(block.data)
    except _Damage as damage:
        inflated = "" if compression == "none" else " once decompressed"
        raise DataError(f"{place(file.path, records, offset)}{inflated}: {damage}") from None
    except FileNotFoundError:
        raise DataError(f"{storage.display(file.path)} is missing") from None
    finally:
        source.close()
    _check_whole(file, stored, records, offset)
