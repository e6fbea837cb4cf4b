"""Takes a batch of source rows through features, splits and the encoder."""

from dataclasses import dataclass

import numpy as np

from beam_tfrecord.codec.encode import Framed, encode, frame
from beam_tfrecord.features import sequences, splits
from beam_tfrecord.features.build import Built, Fault, build
from beam_tfrecord.features.faults import size_hint
from beam_tfrecord.features.infer.inference import Types
from beam_tfrecord.features.splits import Mask
from beam_tfrecord.run.model import FRAME_BYTES, RECORD, Recipe
from beam_tfrecord.run.rejects import good_rows
from beam_tfrecord.storage.bulk import allocate
from beam_tfrecord.table import arrays
from beam_tfrecord.table.batch import Batch

PORTION_BYTES = 16 << 20  # Of the files that `read_file` holds at a time.


@dataclass(frozen=True)
class Converted:
    """A batch as features.

    Attributes:
        framed: A record for every row, bad ones too; None where rows do not become records.
        masks: The good rows of each split that has any; None stands for all rows.
        place: As `Batch.place`.
    """

    rows: int
    built: Built
    framed: Framed | None
    masks: dict[str, Mask | None]
    faults: list[Fault]
    place: tuple[int, int]

    def records(self, split: str) -> Framed:
        assert self.framed is not None
        return select(self.framed, self.masks[split])


def select(framed: Framed, mask: Mask | None) -> Framed:
    return framed if mask is None else Framed.of(framed.records().filter(arrays.from_numpy(mask)))


def oversize_faults(framed: Framed, limit: int) -> list[Fault]:
    """The records that are past `max_record_size`."""
    if framed.offsets[-1] <= limit:
        return []
    sizes = np.diff(framed.offsets) - FRAME_BYTES
    rows = np.flatnonzero(sizes > limit)

    def explain(row: int) -> str:
        return f"the record has {sizes[row]:,} bytes; max_record_size is {limit:,}"

    def hints(_: int) -> tuple[str, ...]:
        return size_hint(int(sizes.max()))

    return [Fault(rows, None, True, explain, hints, sizes[rows])] if len(rows) else []


def convert(
    recipe: Recipe, types: Types, batch: Batch, file_split: str | None, offset: int
) -> Converted:
    """`offset` is where in a file the records will probably go. If they do, it saves a copy."""
    job = recipe.job
    built = build(recipe.spec, types, recipe.fitted, batch)
    assignment = splits.assign(job, recipe.spec, batch, built, file_split)
    faults = [*built.faults, *assignment.faults]
    framed = None
    if job.group:
        faults += sequences.faults(job.group, recipe.spec, built)
    elif recipe.ready:
        framed = frame(built.features[RECORD])
    elif recipe.writes and recipe.fitted is not None:
        lists = built.feature_lists if job.feature_lists else None
        framed = encode(batch.rows, built.features, lists, lambda size: allocate(size, offset))
    if framed is not None:
        faults += oversize_faults(framed, job.max_record_size)
    masks = assignment.masks(good_rows(batch.rows, faults)) if batch.rows else {}
    return Converted(batch.rows, built, framed, masks, faults, batch.place)
