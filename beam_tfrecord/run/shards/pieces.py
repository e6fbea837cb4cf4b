"""Pieces: staged runs of records of one split. Each is a valid shard as it stands."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from beam_tfrecord.codec.deflate import Packing
from beam_tfrecord.codec.encode import Framed
from beam_tfrecord.storage import staged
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
        self._held: list[memoryview] = []
        sink.write(packing.header)

    def add_records(self, framed: Framed, start: int, stop: int, block_bytes: int) -> None:
        """Adds some of `framed`. A block ends with the record that brings it to `block_bytes`."""
        data, offsets = memoryview(framed.data).cast("B"), framed.offsets
        compressed = self._packing.compression != "none"
        if not compressed:
            self._sink.write(data[offsets[start] : offsets[stop]])
        while start < stop:
            full_at = offsets[start] + block_bytes - self._open_bytes
            end = min(int(offsets.searchsorted(full_at)), stop)
            self._open_records += end - start
            self._open_bytes += int(offsets[end] - offsets[start])
            if compressed:
                self._held.append(data[offsets[start] : offsets[end]])
            if self._open_bytes >= block_bytes:
                self._end_block()
            start = end

    def add_block(self, parts: list[Any], records: int, raw_bytes: int, checksum: int) -> None:
        """Adds a block that is already packed."""
        for part in parts:
            self._sink.write(part)
        self._blocks.append((records, raw_bytes, sum(map(len, parts)), checksum))
        self._checksum = self._packing.join_checksums(self._checksum, checksum, raw_bytes)

    def _end_block(self) -> None:
        if self._held:
            raw = self._held[0] if len(self._held) == 1 else b"".join(self._held)
            parts, checksum = self._packing.pack(raw)
            self.add_block(parts, self._open_records, self._open_bytes, checksum)
        elif self._open_records:
            self._blocks.append((self._open_records, self._open_bytes, self._open_bytes, 0))
        self._open_records, self._open_bytes, self._held = 0, 0, []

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

    def add(self, part: int, split: str, framed: Framed, start: int, stop: int) -> None:
        if start == stop:
            return
        if part != self._part:
            self.finish()
            self._part = part
        if split not in self._open:
            sink = self._files.enter_context(staged.create(self._folder, "piece"))
            self._open[split] = (sink, BlockWriter(sink, self._packing))
        self._open[split][1].add_records(framed, start, stop, self._block_bytes(split))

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
