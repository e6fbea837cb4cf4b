"""The values that pass between the stages of a run."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beam_tfrecord.dataset import manifest
from beam_tfrecord.dataset.base import Version
from beam_tfrecord.dataset.counts import Census
from beam_tfrecord.features.fits.stored import Fitted
from beam_tfrecord.features.infer.inference import Types
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.inputs.bounds import most_rows
from beam_tfrecord.inputs.table import Report, Segment
from beam_tfrecord.job.model import Job
from beam_tfrecord.run.limit import Standing
from beam_tfrecord.run.shards.pieces import Piece
from beam_tfrecord.storage.staged import Staged

RECORD = "record"  # The column that holds whole records.
FRAME_BYTES = 16  # What framing adds to a record.


@dataclass(frozen=True)
class Unit:
    """Consecutive stretches of input that one worker reads, aimed at `parts` shards a split."""

    index: int
    segments: tuple[Segment, ...]
    parts: int = 1

    @property
    def weight(self) -> int:
        return sum(segment.weight for segment in self.segments)

    @property
    def most_good_rows(self) -> int:
        return sum(map(most_rows, self.segments))


@dataclass(frozen=True)
class Sizes:
    """How finely a run works.

    Attributes:
        batch_bytes: Of decoded input.
        block_bytes: Of records, for each split, or under None for any other. Shards are joined
            from whole blocks where they can be.
        buckets: By split likewise: how many parts an exchange has, and at how many shards each is
            aimed.
    """

    batch_bytes: int
    block_bytes: Mapping[str | None, int]
    buckets: Mapping[str | None, tuple[int, int]] = field(default_factory=dict)

    def block_bytes_of(self, split: str) -> int:
        return self.block_bytes.get(split) or self.block_bytes[None]

    def buckets_of(self, split: str) -> tuple[int, int]:
        return self.buckets.get(split) or self.buckets[None]


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs beside its unit.

    Attributes:
        job: Without its input paths.
        columns: Those to read: the spec's and the split key's.
        fitted: None while the rows are surveyed for what the spec needs fitted.
        writes: False if the run only learns the types.
        ready: The spec of the records, if the one column holds serialized ones.
        run: 1 for a new dataset, and one more for each append.
    """

    job: Job
    spec: Spec
    columns: tuple[str, ...]
    types: Types
    fitted: Fitted | None
    sizes: Sizes
    writes: bool = True
    ready: Job | None = None
    run: int = 1


@dataclass(frozen=True)
class Site:
    """Where a run keeps its files. With no `staging`, nothing is stored.

    Attributes:
        staging: The run's own folder, whose name is the run's id.
        fingerprint: Stands for the job and its input.
        base: The manifest that the output held at planning.
        adopted: The folders of earlier runs with this fingerprint, whose finished work is used.
        spare_cores: Whether a unit may use more than its own thread.
    """

    output: str | None
    staging: str | None
    fingerprint: str
    base: Version = field(default_factory=Version)
    adopted: tuple[str, ...] = ()
    spare_cores: bool = False


class Remarks(NamedTuple):
    """What to tell the user at once. No manifest stores it, as it says nothing of the content."""

    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def log(self) -> None:
        for level, lines in ((logging.INFO, self.notes), (logging.WARNING, self.warnings)):
            for line in lines:
                logging.getLogger("beam_tfrecord").log(level, "%s", line)


@dataclass(frozen=True)
class Addition:
    """What an append must know to put its manifest on top of the dataset's.

    Attributes:
        moved: The present path of each listed input file that has moved.
        spellings: The `decimal` or `date_order` of each source, where this run has its own.
        only_empty: By section and name, the features that records hold only as empty bytes, and
            the hints for when their values turn out to be of another type.
    """

    moved: Mapping[str, str] = field(default_factory=dict)
    spellings: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    only_empty: Mapping[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """A job cut into units.

    Attributes:
        request: The job as it was given, or as the dataset to append to was.
        schema: The source columns, as the manifest stores them.
    """

    site: Site
    job: Job
    recipe: Recipe
    units: tuple[Unit, ...]
    inputs: tuple[manifest.Input, ...]
    request: dict[str, Any]
    schema: str
    estimated_bytes: int
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    remarks: Remarks = field(default_factory=Remarks)
    addition: Addition = field(default_factory=Addition)


class BadRow(NamedTuple):
    """A row that was set aside. `line` counts from the start of the unit's `segment`."""

    segment: int
    line: int
    column: str | None
    reason: str
    hints: tuple[str, ...]


class Spill(NamedTuple):
    """A unit's rows on their way to an exchange: blocks, then their index from `index_start`."""

    file: Staged
    index_start: int
    splits: tuple[str, ...]


@dataclass(frozen=True)
class Written:
    """The records that a unit or a bucket made."""

    pieces: tuple[Piece, ...] = ()
    census: Mapping[str, Census] = field(default_factory=dict)
    dropped_steps: int = 0

    def files(self) -> list[Staged]:
        return [piece.file for piece in self.pieces]


@dataclass(frozen=True)
class Receipt:
    """What reading a unit gave.

    Attributes:
        key: Stands for the unit and its recipe.
        reports: Of each segment; None for one that was not reached.
        types: With this unit's evidence; None if it had nothing to add.
        used: How each column that mattered was read; None if that changed on the way.
        whole: Whether every row was read.
        firm: The bad rows that no wider type would make good, and `first_firm` the first.
    """

    key: str
    reports: tuple[Report | None, ...]
    types: Types | None
    used: Mapping[str, Hashable] | None
    whole: bool
    rows: int
    rejected: int
    firm: int
    first_bad: BadRow | None
    first_firm: BadRow | None
    rejects: Staged | None = None
    written: Written = field(default_factory=Written)
    spill: Spill | None = None
    tally: Staged | None = None
    standing: Standing = field(default_factory=Standing)

    def files(self) -> list[Staged]:
        others = (self.rejects, self.spill and self.spill.file, self.tally)
        return [*self.written.files(), *filter(None, others)]
