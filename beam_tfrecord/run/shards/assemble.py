"""Makes durable shards of pieces. A piece that is a whole shard is not copied."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from beam_tfrecord import storage
from beam_tfrecord.codec.deflate import Packing
from beam_tfrecord.codec.encode import record_offsets
from beam_tfrecord.codec.index import index_text
from beam_tfrecord.run.progress import Watch
from beam_tfrecord.run.shards.layout import Span
from beam_tfrecord.run.shards.pieces import BlockWriter
from beam_tfrecord.storage import staged
from beam_tfrecord.storage.staged import Staged


class _Block(NamedTuple):
    parts: list[Any]
    records: int
    raw_bytes: int
    checksum: int


def _blocks(span: Span, packing: Packing) -> Iterator[_Block]:
    """The span's blocks as they are stored. Only one that the span cuts is packed anew."""
    file, first_record, position = span.piece.file, 0, len(packing.header)
    with staged.ranges(file.path, file.size) as read:
        for records, raw_bytes, stored_bytes, checksum in span.piece.blocks.tolist():
            start, stop = max(span.start - first_record, 0), min(span.stop - first_record, records)
            if start < stop:
                stored = memoryview(read(position, stored_bytes)).cast("B")
                if stop - start == records:
                    yield _Block([stored], records, raw_bytes, checksum)
                else:
                    raw = packing.unpack(stored.tobytes())
                    offsets = record_offsets(raw)
                    raw = raw[offsets[start] : offsets[stop]]
                    parts, checksum = packing.pack(raw)
                    yield _Block(parts, stop - start, len(raw), checksum)
            first_record += records
            position += stored_bytes


def assemble(spans: Sequence[Span], packing: Packing, folder: str, watch: Watch) -> Staged:
    """The shard that holds these records."""
    piece = spans[0].piece
    if len(spans) == 1 and spans[0].stop - spans[0].start == piece.blocks["records"].sum():
        file = staged.owned(piece.file, folder)
        storage.sync(file.path)
        watch.advance(spans[0].stop)
        return file
    with staged.create(folder, "shard", durable=True) as sink:
        writer = BlockWriter(sink, packing)
        for span in spans:
            for block in _blocks(span, packing):
                writer.add_block(*block)
                watch.advance(block.records)
        writer.finish()
    return sink.staged()


def write_index(spans: Sequence[Span], folder: str, watch: Watch) -> Staged:
    """The index of the uncompressed shard that holds these records."""
    position = np.int64(0)
    with staged.create(folder, "index", durable=True) as sink:
        for span in spans:
            for block in _blocks(span, Packing("none")):
                sink.write(index_text(record_offsets(block.parts[0]) + position))
                position += block.raw_bytes
                watch.advance()
    return sink.staged()
