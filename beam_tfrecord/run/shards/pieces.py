"""Pieces: staged runs of records of one split. Each is a valid shard as it stands."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from beam_tfrecord.codec.deflate import Packing
from beam_tfrecord.codec.encode import Framed
from beam_tfrecord.codec.gather import Scattered
from beam_tfrecord.storage import bulk, staged
from beam_tfrecord.storage.staged import Sink, Staged

BLOCK = np.dtype([("records", "<i8"), ("raw", "<i8"), ("stored", "<i8"), ("checksum", "<u4")])


class Piece(NamedTuple):
    """`table` holds a `BLOCK` for each of its blocks."""

    split: str
    file: Staged
    table: bytes

    @property
    def blocks(self) -> npt.NDArray[np.void]:
        return np.frombuffer(self.table, BLOCK)


class BlockWriter:
    """Writes the stream of a piece or a shard. Its bytes depend on the records alone."""

    def __init__(self, sink: Sink, packing: Packing) -> None:
        self._sink = sink
        self._packing = packing
        self._checksum = packing.first_checksum
        self._blocks: list[tuple[int, int, int, int]] = []
        self._open_records = 0
        self._open_bytes = 0
        self._room = np.empty(0, np.uint8)  # For the open block's records, to be compressed.
        sink.write(packing.header)

    def add_records(
        self, records: Framed | Scattered, start: int, stop: int, block_bytes: int
    ) -> None:
        """Adds some of `records`. A block ends with the record that brings it to `block_bytes`."""
        offsets, compressed = records.offsets, self._packing.compression != "none"
        if not compressed:
            self._sink.write(self._joined(records, start, stop))
        while start < stop:
            full_at = offsets[start] + block_bytes - self._open_bytes
            end = min(int(offsets.searchsorted(full_at)), stop)
            size, whole = int(offsets[end] - offsets[start]), None
            is_whole = size >= block_bytes and not self._open_bytes
            if compressed and is_whole and isinstance(records, Framed):
                whole = self._joined(records, start, end)
            elif compressed:
                self._copy(records, start, end, self._room_for(size, block_bytes))
            self._open_records += end - start
            self._open_bytes += size
            if self._open_bytes >= block_bytes:
                self._end_block(whole)
            start = end

    def _joined(self, records: Framed | Scattered, start: int, stop: int) -> memoryview:
        """The records end to end. If they must be copied, it is so that writing needs no copy."""
        first, last = int(records.offsets[start]), int(records.offsets[stop])
        if isinstance(records, Framed):
            return memoryview(records.data).cast("B")[first:last]
        joined = memoryview(bulk.allocate(last - first, self._sink.size)).cast("B")
        records.copy_to(joined, start, stop)
        return joined

    def _copy(self, records: Framed | Scattered, start: int, stop: int, out: bulk.Bytes) -> None:
        if isinstance(records, Framed):
            out[:] = np.frombuffer(self._joined(records, start, stop), np.uint8)
        else:
            records.copy_to(out, start, stop)

    def _room_for(self, size: int, block_bytes: int) -> bulk.Bytes:
        """The next bytes of the open block. Blocks share memory, which then stays in the cache."""
        used, usual = self._open_bytes, block_bytes + block_bytes // 8
        if len(self._room) != (wanted := max(used + size, usual)):
            before, self._room = self._room, np.empty(wanted, np.uint8)
            self._room[:used] = before[:used]
        return self._room[used : used + size]

    def add_block(self, parts: list[Any], records: int, raw_bytes: int, checksum: int) -> None:
        """Adds a block that is already packed."""
        for part in parts:
            self._sink.write(part)
        self._blocks.append((records, raw_bytes, sum(map(len, parts)), checksum))
        self._checksum = self._packing.join_checksums(self._checksum, checksum, raw_bytes)

    def _end_block(self, whole: memoryview | None = None) -> None:
        """`whole` has the block's records, if they are not in `_room`."""
        records, size = self._open_records, self._open_bytes
        if records and self._packing.compression != "none":
            parts, checksum = self._packing.pack(whole or self._room[:size])
            self.add_block(parts, records, size, checksum)
        elif records:
            self._blocks.append((records, size, size, 0))
        self._open_records = self._open_bytes = 0

    def finish(self) -> bytes:
        """Ends the stream, and returns its table of blocks."""
        self._end_block()
        raw_bytes = sum(block[1] for block in self._blocks)
        self._sink.write(self._packing.trailer(self._checksum, raw_bytes))
        return np.array(self._blocks, BLOCK).tobytes()


class PieceWriter:
    """Writes records into a piece for each split and part. Parts come in rising order."""

    def __init__(self, folder: str, packing: Packing, block_bytes: Callable[[str], int]) -> None:
        self._folder = folder
        self._packing = packing
        self._block_bytes = block_bytes
        self._part = 0
        self._open: dict[str, tuple[Sink, BlockWriter]] = {}
        self._files = contextlib.ExitStack()
        self._pieces: list[Piece] = []

    def __enter__(self) -> "PieceWriter":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._files.__exit__(*failure)

    def add(
        self, part: int, split: str, records: Framed | Scattered, start: int, stop: int
    ) -> None:
        if start == stop:
            return
        if part != self._part:
            self.finish()
            self._part = part
        if split not in self._open:
            sink = self._files.enter_context(staged.create(self._folder, "piece"))
            self._open[split] = (sink, BlockWriter(sink, self._packing))
        self._open[split][1].add_records(records, start, stop, self._block_bytes(split))

    def open_bytes(self) -> int:
        return sum(sink.size for sink, _ in self._open.values())

    def finish(self) -> tuple[Piece, ...]:
        """Ends the open pieces, and returns all so far."""
        for split, (sink, writer) in self._open.items():
            table = writer.finish()
            self._pieces.append(Piece(split, sink.staged(), table))
        self._open = {}
        self._files.close()
        return tuple(self._pieces)


def runs(parts: npt.NDArray[np.integer[Any]]) -> Iterator[tuple[int, int, int]]:
    """Each value of a sorted array, with its start and stop."""
    edges = [0, *(np.flatnonzero(parts[1:] != parts[:-1]) + 1).tolist(), len(parts)]
    for start, stop in itertools.pairwise(edges):
        if start < stop:
            yield int(parts[start]), start, stop
