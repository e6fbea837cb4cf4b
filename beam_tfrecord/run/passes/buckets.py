"""The far side of an exchange: sorts a bucket, groups it if asked, and writes its pieces."""

from collections.abc import Iterable, Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord.codec.deflate import Packing
from beam_tfrecord.codec.encode import Framed, encode
from beam_tfrecord.dataset.counts import Census
from beam_tfrecord.features import sequences
from beam_tfrecord.features.infer.pin import describe
from beam_tfrecord.features.large_groups import LargeGroups, too_large
from beam_tfrecord.features.sequences import HASH
from beam_tfrecord.job.model import Group
from beam_tfrecord.run.model import FRAME_BYTES, RECORD, Recipe, Written
from beam_tfrecord.run.passes import spill
from beam_tfrecord.run.progress import Watch
from beam_tfrecord.run.shards.pieces import PieceWriter, runs
from beam_tfrecord.table import arrays

_CHUNK_BYTES = 4 << 20

_Chunk = tuple[Framed, npt.NDArray[np.uint64], int]  # Records, their hashes, dropped steps.


def _chunk_rows(table: pa.Table) -> int:
    return max(int(len(table) * _CHUNK_BYTES / table.nbytes), 1)


def _shuffled(table: pa.Table) -> Iterator[_Chunk]:
    hashes, records = arrays.to_numpy(table[HASH].chunk(0)), table[RECORD].chunk(0)
    order, step = hashes.argsort(), _chunk_rows(table)  # No two rows have the same hash.
    for start in range(0, len(order), step):
        rows = order[start : start + step]
        yield Framed.of(records.take(arrays.from_numpy(rows))), hashes[rows], 0


def _grouped(recipe: Recipe, group: Group, table: pa.Table, census: Census) -> Iterator[_Chunk]:
    _, steps = describe(recipe.spec, recipe.types, recipe.fitted)
    limit = recipe.job.max_record_size
    for records in sequences.collapse(group, recipe.spec, steps, table, _chunk_rows(table)):
        framed = encode(records.count, records.features, records.feature_lists)
        sizes = np.diff(framed.offsets) - FRAME_BYTES
        if sizes.max() > limit:
            record = int((sizes > limit).argmax())
            steps_taken = len(next(iter(records.feature_lists.values()))[record])
            raise too_large(records.key(record), int(sizes[record]), steps_taken, recipe.spec)
        census.count(records.count, records.features, records.feature_lists, None)
        yield framed, records.hashes, records.dropped_steps


def write_bucket(
    recipe: Recipe,
    split: str,
    bucket: int,
    blocks: Iterable[bytes | pa.Buffer],
    folder: str,
    watch: Watch,
) -> Written:
    buckets, parts = recipe.sizes.buckets_of(split)
    own = spill.Range().part(bucket, buckets)
    group, census, dropped_steps = recipe.job.group, Census(), 0
    large = LargeGroups(group, recipe.spec) if group else None
    with PieceWriter(folder, Packing.of(recipe.job.output), recipe.sizes.block_bytes_of) as writer:
        for table in spill.portions(blocks, own, folder, large.sift if large else iter):
            watch.advance()
            chunks = _grouped(recipe, group, table, census) if group else _shuffled(table)
            for framed, hashes, dropped in chunks:
                for part, start, stop in runs(own.parts_of(hashes, parts)):
                    writer.add(part, split, framed, start, stop)
                dropped_steps += dropped
                watch.advance()
            watch.advance(len(table))
            del table, chunks
        if large:
            watch.advance(large.dropped_steps)
            dropped_steps += large.dropped_steps
        return Written(writer.finish(), {split: census}, dropped_steps)
