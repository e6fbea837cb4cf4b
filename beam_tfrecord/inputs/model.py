"""What the readers hand to the rest of the package."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from beam_tfrecord.inputs.csv.dialect import Dialect
from beam_tfrecord.storage import Entry


class Found(NamedTuple):
    """An input file, and the split that the job puts it in."""

    entry: Entry
    split: str | None


class RowGroup(NamedTuple):
    rows: int
    weight: int


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file whose header or footer has been read.

    Attributes:
        columns: Its own columns, then those of its folders.
        weight: An estimate of its decoded bytes; 0 if it has no rows.
        folders: The values that Hive folders give.
        dialect: Of a CSV file.
        row_groups: Of a Parquet file.
    """

    entry: Entry
    split: str | None
    columns: tuple[str, ...]
    weight: int
    max_record_size: int
    null_values: tuple[str, ...] = ()
    folders: tuple[tuple[str, str | None], ...] = ()
    dialect: Dialect | None = None
    row_groups: tuple[RowGroup, ...] = ()

    @property
    def format(self) -> Literal["csv", "parquet"]:
        return "csv" if self.dialect else "parquet"

    def detected(self) -> dict[str, Any]:
        """The keys of `input.csv` that, set in a job, give the same reading."""
        return self.dialect.detected() if self.dialect else {}


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a file that can be read by itself.

    Attributes:
        start: Parquet: the first row group. CSV: it has the records that start at this offset...
        end: ...and before this one. None for the rest of the file.
        first_line: The line, or Parquet row, at `start`, where no reading is needed to know it.
        exact: Whether a record is known to begin at `start`. If not, the reader guesses.
        rows: Of a Parquet file's stretch.
    """

    path: str
    size: int
    stamp: str
    split: str | None
    weight: int
    max_record_size: int
    null_values: tuple[str, ...]
    folders: tuple[tuple[str, str | None], ...]
    dialect: Dialect | None
    start: int
    end: int | None
    first_line: int | None = None
    exact: bool = True
    rows: int | None = None


class Fault(NamedTuple):
    """What ended a reading, at a line counted from 0 at the start of the segment."""

    line: int | None
    reason: str
    hints: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Report:
    """How the reading of a segment went.

    Attributes:
        complete: Whether it got to the end.
        first: The offset of the first CSV record, if the reading got as far as finding it.
        stop: The offset after the last record read.
        lines: The line ends between the two.
        counts: What was skipped or repaired.
        notes: Remarks, each on a line of the segment.
        doubt: Whether it ended at text that another syntax or encoding reads better.
    """

    complete: bool = False
    first: int | None = None
    stop: int = 0
    lines: int = 0
    counts: tuple[tuple[str, int], ...] = ()
    notes: tuple[tuple[int, str], ...] = ()
    fault: Fault | None = None
    doubt: bool = False


class Reconciled(NamedTuple):
    """The segments of a file in the light of their reports.

    Attributes:
        segments: As given, but for those that must be read again.
        first_lines: What to add to a segment's lines to get those of the file, where known.
        counts: What was skipped or repaired, by a singular noun.
        notes: What was found out during the reading.
        detected: As `SourceFile.detected`, after revisions.
    """

    segments: tuple[Segment, ...]
    first_lines: tuple[int | None, ...]
    counts: dict[str, int]
    notes: tuple[str, ...]
    detected: dict[str, Any]
