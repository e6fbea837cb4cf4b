"""Bad rows: counts them, keeps the first for an error, and holds them to `max_bad_rows`."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

import pyarrow.compute as pc

from beam_tfrecord import storage
from beam_tfrecord.errors import BadRow, DataError, Hint, count
from beam_tfrecord.features.faults import Fault, good_rows
from beam_tfrecord.inputs.protocol import Segment
from beam_tfrecord.job.model import Job
from beam_tfrecord.run import rejected_lines
from beam_tfrecord.storage.staged import Sink
from beam_tfrecord.table import arrays
from beam_tfrecord.table.batch import Batch

_USUAL_ALLOWANCE = 100
_MOST_OTHER_COLUMNS = 30

First = tuple[int, BadRow]  # A unit's first bad row, after the number of its segment.


class Standing(NamedTuple):
    """What a unit has shown so far.

    Attributes:
        bad: The rows that are bad for certain.
        is_first_certain: Whether its first bad row is among them; None while it has none.
        spared: By how much it has lowered the most good rows that the input can have.
        is_exact: Whether it is known to start at a record, before earlier units are read.
    """

    bad: int = 0
    is_first_certain: bool | None = None
    spared: int = 0
    is_exact: bool = False


def _changes_a_feature(hint: str) -> TypeGuard[Hint]:
    return isinstance(hint, Hint) and hint.settings[0].path[0] in ("features", "feature_lists")


def _hints(first: Fault, row: int, faults: Sequence[Fault]) -> tuple[str, ...]:
    """The row's hints, and the like of its first for the other columns that have bad rows."""
    hints = first.hints(row)
    if not hints or not _changes_a_feature(own := hints[0]):
        return hints
    others = (fault for fault in faults if fault.column != first.column)
    alike = dict.fromkeys(
        hint
        for fault in itertools.islice(others, _MOST_OTHER_COLUMNS)
        for hint in fault.hints(int(fault.rows.min()))
        if _changes_a_feature(hint) and hint.purpose == own.purpose and hint != own
    )
    if not alike:
        return hints
    more = f"{own.purpose.removesuffix(':')}, and likewise in {count(len(alike), 'other column')}:"
    return (Hint.of(more, (one for hint in (own, *alike) for one in hint.settings)), *hints[1:])


def _first(segment: int, batch: Batch, faults: Sequence[Fault]) -> First | None:
    found = list(batch.unparsed[:1])
    if faults:
        fault = min(faults, key=lambda fault: fault.rows.min())
        row = int(fault.rows.min())
        line, hints = int(batch.lines()[row]), _hints(fault, row, faults)
        found.append(BadRow(None, line, fault.column, fault.explain(row), hints))
    if not found:
        return None
    return segment, min(found, key=lambda bad: bad.line or 0)._replace(row=None)


def _first_line(batch: Batch, faults: Sequence[Fault]) -> int | None:
    lines = batch.lines()[[fault.rows.min() for fault in faults]].tolist()
    return min([*lines, *(row.line or 0 for row in batch.unparsed[:1])], default=None)


def _number(batch: Batch, faults: Sequence[Fault]) -> int:
    good = good_rows(batch.rows, faults)
    return len(batch.unparsed) + (0 if good is None else batch.rows - int(good.sum()))


def _certain(segment: Segment, batch: Batch, faults: Sequence[Fault]) -> list[Fault]:
    """The faults that neither a wider type nor a revised guess could make good."""
    marks = segment.format.open_marks(segment)
    found = []
    for fault in faults:
        rows = fault.rows if fault.firm else fault.rows[:0]
        if marks and len(rows) and fault.column is not None and fault.column in batch.columns:
            cells = arrays.take(batch.columns[fault.column], rows)
            has_mark = pc.match_substring_regex(cells, f"[{re.escape(marks)}]")
            rows = rows[~arrays.to_numpy(pc.and_kleene(has_mark, has_mark.is_valid()))]
        if len(rows):
            found.append(dataclasses.replace(fault, rows=rows))
    return found


class Rejects:
    """The bad rows of a unit. `open_sink` is called for the first that is to be stored."""

    def __init__(self, segments: Sequence[Segment], open_sink: Callable[[], Sink]) -> None:
        self.count = 0
        self.firm = 0
        self.first: First | None = None
        self.first_firm: First | None = None
        self.certain = 0
        self.is_first_certain: bool | None = None
        self.sink: Sink | None = None
        self._segments, self._open_sink = segments, open_sink

    def note(self, segment: int, batch: Batch, faults: Sequence[Fault]) -> None:
        certain = _certain(self._segments[segment], batch, faults)
        self.certain += _number(batch, certain)
        if self.is_first_certain is None:
            self.is_first_certain = _first_line(batch, certain) == _first_line(batch, faults)
        firm = [fault for fault in faults if fault.firm]
        self.count += _number(batch, faults)
        self.firm += _number(batch, firm)
        self.first = self.first or _first(segment, batch, faults)
        self.first_firm = self.first_firm or _first(segment, batch, firm)

    def store(self, segment: int, batch: Batch, faults: Sequence[Fault]) -> None:
        self.sink = self.sink or self._open_sink()
        rejected_lines.stage(self.sink, segment, batch, faults)


def located(first: First, segments: Sequence[Segment], first_lines: Sequence[int | None]) -> BadRow:
    """The row with its file and its true line, once each segment's first line is known."""
    number, bad = first
    path = rejected_lines.file_of(segments[number])
    return bad._replace(
        file=path and storage.display(path),
        line=(first_lines[number] or 0) + (bad.line or 0),
        place=segments[number].format.place,
    )


def is_lost(job: Job, most_good: int, standings: Mapping[int, Standing], unit: int) -> bool:
    """Whether the limit cannot be met, and the units up to `unit` have the first bad row.

    `most_good` is the most good rows that the input could have before any of it was read.
    Workers ask so that they can stop. Settling asks the same of their receipts, and only its
    answer fails a run: a unit that stopped on a neighbour's wrong guess is done again.
    """
    counted = {index: own for index, own in standings.items() if index <= unit or own.is_exact}
    first = min((i for i, own in counted.items() if own.is_first_certain is not None), default=None)
    if first is None or first > unit or not counted[first].is_first_certain:
        return False
    bad = sum(own.bad for own in counted.values())
    good = most_good - sum(own.spared for own in counted.values())
    # A further bad row would add one to the count, and at most one to what is allowed.
    return bad > job.bad_rows_allowed(good + bad)


def too_many(bad: BadRow, rejected: int, rows: int, whole: bool, limit: object) -> DataError:
    """The error for a run with `rejected` bad rows in the `rows` that it read."""
    if whole:
        allowance: int | str = max(rejected, _USUAL_ALLOWANCE)
    else:
        allowance = f"{min(math.ceil(200 * rejected / rows), 100)}%"
    hints = list(bad.hints)
    if rejected < rows or not whole:
        hints.append(Hint("to set such rows aside:", "max_bad_rows", allowance))
    if limit or rejected > 1:
        found = f"{'' if whole else 'at least '}{count(rejected, 'bad row')}"
        hints.insert(0, f"this is the first of {found}; max_bad_rows is {limit}")
    return DataError(bad.message(), *hints)
