"""The exchange: spreads rows over buckets by their hash, and brings each bucket together.

A bucket is a range of hashes, so reading the buckets in turn, each sorted, gives one order however
many there are. A unit sorts its rows by bucket a run at a time, and stores them as blocks.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord import storage
from beam_tfrecord.features.sequences import HASH
from beam_tfrecord.plan.sizing import SORT_BYTES
from beam_tfrecord.run.model import Spill
from beam_tfrecord.run.shards.pieces import runs
from beam_tfrecord.storage import staged
from beam_tfrecord.storage.staged import Sink
from beam_tfrecord.table import arrays

RUN_BYTES = 24 << 20
BLOCK_BYTES = 2 << 20  # At most about this, where a few keys have most of the rows.
_SUB_BUCKETS = 64

_ENTRY = np.dtype([("split", "<i4"), ("bucket", "<i4"), ("start", "<i8"), ("size", "<i8")])

Sift = Callable[[Iterable[pa.Table]], Iterator[pa.Table]]


class Range(NamedTuple):
    """The hashes from `start` up to `stop`."""

    start: int = 0
    stop: int = 2**64

    def _width(self, parts: int) -> int:
        return -(-(self.stop - self.start) // parts)

    def part(self, number: int, parts: int) -> "Range":
        start = self.start + number * self._width(parts)
        return Range(start, min(start + self._width(parts), self.stop))

    def parts_of(self, hashes: npt.NDArray[np.uint64], parts: int) -> npt.NDArray[np.uint32]:
        if parts == 1:
            return np.zeros(len(hashes), np.uint32)
        return ((hashes - np.uint64(self.start)) // np.uint64(self._width(parts))).astype(np.uint32)


class Blocks(NamedTuple):
    """A reference to some blocks of a spill."""

    path: str
    size: int
    entries: bytes

    def read(self) -> Iterator[pa.Buffer]:
        with staged.ranges(self.path, self.size) as read:
            for _, _, start, size in np.frombuffer(self.entries, _ENTRY).tolist():
                yield read(start, size)


def _join(tables: list[pa.Table]) -> pa.Table:
    """Empties `tables` into one table of single chunks."""
    joined = pa.concat_tables(tables, promote_options="default")
    tables.clear()
    return joined.combine_chunks()


def to_table(block: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(block, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


class SpillWriter:
    """Stores tables that have a `HASH` column. `buckets` tells how many a split has."""

    def __init__(self, sink: Sink, buckets: Callable[[str], int], hashes: Range) -> None:
        self._sink = sink
        self._buckets = buckets
        self._hashes = hashes
        self._held: dict[str, list[pa.Table]] = {}
        self._held_bytes = 0
        self._entries: list[npt.NDArray[np.void]] = []

    def add(self, split: str, table: pa.Table) -> None:
        self._held.setdefault(split, []).append(table)
        self._held_bytes += table.nbytes
        if self._held_bytes >= RUN_BYTES:
            self._write_run()

    def _by_bucket(
        self, tables: list[pa.Table], count: int
    ) -> tuple[pa.RecordBatch, npt.NDArray[np.uint16]]:
        """Empties `tables`. Gives their rows in order of bucket, and the bucket of each."""
        table = _join(tables)
        hashes = arrays.to_numpy(table[HASH].chunk(0))
        buckets = self._hashes.parts_of(hashes, count).astype(np.uint16)
        if buckets.min() < buckets.max():
            order = buckets.argsort(kind="stable")
            table, buckets = table.take(arrays.from_numpy(order)), buckets[order]
        (batch,) = table.to_batches()
        return batch, buckets

    def _write_run(self) -> None:
        entries = []
        for number, (split, tables) in enumerate(self._held.items()):
            if not tables:
                continue
            batch, buckets = self._by_bucket(tables, self._buckets(split))
            schema = memoryview(batch.schema.serialize())
            most_rows = max(len(batch) * BLOCK_BYTES // max(batch.nbytes, 1), 1)
            for bucket, first, stop in runs(buckets):
                for start in range(first, stop, most_rows):
                    block = batch.slice(start, min(most_rows, stop - start))
                    position = self._sink.size
                    self._sink.write(schema)  # With its rows, an Arrow stream of its own.
                    self._sink.write(memoryview(block.serialize()))
                    entries.append((number, bucket, position, self._sink.size - position))
        self._entries.append(np.array(entries, _ENTRY))
        self._held_bytes = 0

    def finish(self) -> Spill:
        self._write_run()
        index_start = self._sink.size
        self._sink.write(np.concatenate(self._entries).tobytes())
        return Spill(self._sink.staged(), index_start, tuple(self._held))


def _index(spill: Spill) -> npt.NDArray[np.void]:
    with storage.open_read(spill.file.path, spill.file.size) as file:
        file.seek(spill.index_start)
        return np.frombuffer(file.read(), _ENTRY)


def references(spill: Spill) -> Iterator[tuple[str, int, Blocks]]:
    """For each split and bucket of the spill, where its blocks are."""
    index = _index(spill)
    index = index[np.lexsort((index["start"], index["bucket"], index["split"]))]
    for _, start, stop in runs(index["split"].astype(np.int64) << 32 | index["bucket"]):
        blocks = Blocks(spill.file.path, spill.file.size, index[start:stop].tobytes())
        yield spill.splits[index["split"][start]], int(index["bucket"][start]), blocks


def contents(spill: Spill) -> Iterator[tuple[str, int, bytes]]:
    """Each block of the spill with its split and bucket, in one pass over the file."""
    index = _index(spill)
    blocks = Blocks(spill.file.path, spill.file.size, index.tobytes()).read()
    for (split, bucket, _, _), block in zip(index.tolist(), blocks, strict=True):
        yield spill.splits[split], bucket, block.to_pybytes()


@contextlib.contextmanager
def _scratch(folder: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=None if storage.is_remote(folder) else folder) as scratch:
        yield scratch


def portions(
    blocks: Iterable[bytes | pa.Buffer], hashes: Range, folder: str, sift: Sift = iter
) -> Iterator[pa.Table]:
    """A bucket as tables that fit in memory. Each is unsorted, and has the next range of hashes.

    The rows pass through `sift` on their way, and again whenever the bucket is divided.
    """
    tables = sift(map(to_table, blocks))
    held: list[pa.Table] = []
    room = SORT_BYTES
    for table in tables:
        held.append(table)
        room -= table.nbytes
        if room < 0:
            yield from _divided(_emptying(held, tables), hashes, folder, sift)
            return
    if held:
        yield _join(held)


def _emptying(held: list[pa.Table], rest: Iterator[pa.Table]) -> Iterator[pa.Table]:
    while held:
        yield held.pop()
    yield from rest


def _divided(
    tables: Iterator[pa.Table], hashes: Range, folder: str, sift: Sift
) -> Iterator[pa.Table]:
    with _scratch(folder) as scratch:
        least, most = hashes.stop, hashes.start
        with staged.create(scratch, "spill") as sink:
            writer = SpillWriter(sink, lambda _: _SUB_BUCKETS, hashes)
            for table in tables:
                writer.add("", table)
                bounds = pc.min_max(table[HASH]).as_py()
                least, most = min(least, bounds["min"]), max(most, bounds["max"])
            spill = writer.finish()
        for _, bucket, blocks in references(spill):
            if least == most:  # One group, which cannot be divided.
                yield _join(list(map(to_table, blocks.read())))
            else:
                yield from portions(blocks.read(), hashes.part(bucket, _SUB_BUCKETS), folder, sift)
