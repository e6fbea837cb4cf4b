"""The order in which records are read: a worker's share, shuffling, chunks, and reading ahead."""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from beam_tfrecord.codec.decode import BadRecord
from beam_tfrecord.codec.encode import Framed, Offsets
from beam_tfrecord.dataset.read.files import RecordFile, place, read_blocks
from beam_tfrecord.errors import DataError
from beam_tfrecord.storage.scope import ThreadPool
from beam_tfrecord.table.arrays import from_numpy

CHUNK_BYTES = 8 << 20
SHUFFLE_BYTES = 64 << 20
_FILES_MIXED = 16
_DECODING_THREADS = 2
_CHUNKS_AHEAD = 4
_RECORD_BITS = 40

Item = TypeVar("Item")
Result = TypeVar("Result")


class FileSpan(NamedTuple):
    """Some records of file number `number`; with no `stop`, up to its end."""

    number: int
    start: int = 0
    stop: int | None = None


class RecordChunk(NamedTuple):
    """Framed records, and for each the number of its file and its own, in one integer."""

    records: pa.LargeBinaryArray
    origins: Offsets

    def cut(self, start: int, stop: int | None = None) -> "RecordChunk":
        return RecordChunk(self.records[start:stop], self.origins[start:stop])

    def framed(self) -> Framed:
        return Framed.of(self.records)

    def origin(self, row: int) -> tuple[int, int]:
        return divmod(int(self.origins[row]), 1 << _RECORD_BITS)


@contextlib.contextmanager
def locating(files: Sequence[RecordFile], chunk: RecordChunk) -> Iterator[None]:
    """Gives a fault in one of the chunk's records its file and number."""
    try:
        yield
    except BadRecord as error:
        number, record = chunk.origin(error.row)
        raise DataError(f"{place(files[number].path, record)} {error.message}") from None


def share(sizes: Sequence[int], worker: int, workers: int) -> list[FileSpan]:
    """A worker's run of the records of all files. Runs differ by one record at most."""
    total = sum(sizes)
    start, stop = total * worker // workers, total * (worker + 1) // workers
    spans = []
    for number, size in enumerate(sizes):
        if max(start, 0) < min(stop, size):
            spans.append(FileSpan(number, max(start, 0), stop if stop < size else None))
        start, stop = start - size, stop - size
    return spans


def _read_span(files: Sequence[RecordFile], span: FileSpan) -> Iterator[RecordChunk]:
    seen = 0
    for block in read_blocks(files[span.number]):
        records = block.records()
        origins = np.arange(seen, seen + len(records)) + (span.number << _RECORD_BITS)
        stop = None if span.stop is None else span.stop - seen
        if span.start - seen < len(records):
            yield RecordChunk(records, origins).cut(max(span.start - seen, 0), stop)
        seen += len(records)
        if span.stop is not None and seen >= span.stop:
            return


def in_order(
    files: Sequence[RecordFile], spans: Iterable[FileSpan] | None = None
) -> Generator[RecordChunk, None, None]:
    """Each chunk is from one file."""
    for span in map(FileSpan, range(len(files))) if spans is None else spans:
        yield from _read_span(files, span)


def _join(chunks: Sequence[RecordChunk]) -> RecordChunk:
    if len(chunks) == 1:
        return chunks[0]
    records, origins = zip(*chunks, strict=True)
    return RecordChunk(pa.concat_arrays(records), np.concatenate(origins))


def regroup(
    chunks: Iterable[RecordChunk], multiple: int = 1, least_bytes: int | None = None
) -> Generator[RecordChunk, None, None]:
    """Chunks of about `least_bytes` whose number of records, but for the last, is a multiple."""
    held: list[RecordChunk] = []
    records = held_bytes = 0
    for chunk in chunks:
        held.append(chunk)
        records += len(chunk.origins)
        held_bytes += chunk.records.total_values_length
        if records >= multiple and held_bytes >= (least_bytes or CHUNK_BYTES):
            whole, rest = _join(held), records % multiple
            held = [whole.cut(records - rest)] if rest else []
            yield whole.cut(0, records - rest)
            records, held_bytes = rest, sum(left.records.total_values_length for left in held)
    if records:
        yield _join(held)


def _in_turns(readers: Iterable[Iterator[RecordChunk]]) -> Iterator[RecordChunk]:
    waiting = collections.deque(readers)
    active = collections.deque(waiting.popleft() for _ in range(min(_FILES_MIXED, len(waiting))))
    while active:
        reader = active.popleft()
        if (chunk := next(reader, None)) is not None:
            yield chunk
            active.append(reader)
        elif waiting:
            active.append(waiting.popleft())


def shuffled(
    files: Sequence[RecordFile], spans: Sequence[FileSpan], random: np.random.Generator
) -> Iterator[RecordChunk]:
    """Reads several files at a time, picked at random, and permutes each SHUFFLE_BYTES of them."""
    readers = (_read_span(files, spans[i]) for i in random.permutation(len(spans)))
    for window in regroup(_in_turns(readers), least_bytes=SHUFFLE_BYTES):
        order = random.permutation(len(window.origins))
        pieces = min(len(order), window.records.total_values_length // CHUNK_BYTES + 1)
        for picks in np.array_split(order, pieces):
            yield RecordChunk(window.records.take(from_numpy(picks)), window.origins[picks])


def map_ahead(
    function: Callable[[Item], Result], items: Generator[Item, None, None]
) -> Generator[Result, None, None]:
    """`map`, with one thread drawing items and others applying the function, a few items ahead.

    The threads only ever work off what the consumer has asked for, so none waits on a consumer
    that has gone. An error is raised where its item would have come.
    """
    reader = ThreadPool(1, "beam-tfrecord-read")
    workers = ThreadPool(_DECODING_THREADS, "beam-tfrecord-decode")

    def apply(drawn: Future[Item | None]) -> list[Result]:
        item = drawn.result()
        return [] if item is None else [function(item)]

    def order() -> Future[list[Result]]:
        return workers.submit(apply, reader.submit(lambda: next(items, None)))

    try:
        pending = collections.deque(order() for _ in range(_CHUNKS_AHEAD))
        while results := pending.popleft().result():
            pending.append(order())
            yield results.pop()
    finally:
        # The garbage collector can end this generator on any thread, and none can join itself.
        for pool in (reader, workers):
            with contextlib.suppress(RuntimeError):
                pool.shutdown(cancel_futures=True)
        if not getattr(items, "gi_running", False):
            items.close()
