"""Bad rows: counts them, keeps the first for an error, and sets them all aside."""

import base64
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.dataset.manifest import STAGING
from beam_tfrecord.errors import DataError, count, show
from beam_tfrecord.features import arrays
from beam_tfrecord.features.build import Fault
from beam_tfrecord.sources.model import Batch
from beam_tfrecord.sources.table import Segment
from beam_tfrecord.writing import staging
from beam_tfrecord.writing.model import BadRow, Unit
from beam_tfrecord.writing.staging import Sink, Staged

_USUAL_ALLOWANCE = 100
_MOST_FLAGS = 30


def good_rows(rows: int, faults: Sequence[Fault]) -> npt.NDArray[np.bool_] | None:
    """The rows that have no fault; None if that is all of them."""
    if not faults:
        return None
    good = np.ones(rows, bool)
    for fault in faults:
        good[fault.rows] = False
    return good


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    is_plain = isinstance(value, str | int | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_plain else str(value)


def _printable_type(kind: pa.DataType) -> pa.DataType:
    """Times as text, since Python cannot hold them all, and text as bytes, in case it is broken."""
    if hasattr(kind, "value_field"):
        return pa.large_list(_printable_type(kind.value_type))
    if pa.types.is_temporal(kind):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.string(), pa.large_string()) else kind


def _cells(column: pa.Array, rows: pa.Array) -> list[Any]:
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        column = column.cast(pa.large_binary())
    cells = column.take(rows)
    return [_json_value(cell) for cell in cells.cast(_printable_type(cells.type)).to_pylist()]


def bad_rows(segment: int, batch: Batch, faults: Sequence[Fault]) -> Iterator[tuple[BadRow, Any]]:
    """Each bad row of the batch with its content, in order, under its first fault."""
    found: list[tuple[BadRow, Any]] = [
        (BadRow(segment, row.line, None, row.reason, row.hints), row.text) for row in batch.unparsed
    ]
    if faults:
        first_fault = {row: fault for fault in reversed(faults) for row in fault.rows.tolist()}
        rows = arrays.from_numpy(np.array(list(first_fault), np.int64))
        cells = {name: _cells(column, rows) for name, column in batch.columns.items()}
        lines = batch.lines()
        for place, (row, fault) in enumerate(first_fault.items()):
            bad = BadRow(segment, int(lines[row]), fault.column, fault.explain(row), ())
            found.append((bad, {name: column[place] for name, column in cells.items()}))
    yield from sorted(found, key=lambda pair: pair[0].line)


def _hints(first: Fault, row: int, faults: Sequence[Fault]) -> tuple[str, ...]:
    """The row's hints, and the like of its first for the other columns that have bad rows."""
    hints = first.hints(row)
    purpose, mark, _ = hints[0].partition(" --feature ") if hints else ("", "", "")
    others = (fault for fault in faults if mark and fault.column != first.column)
    flags = dict.fromkeys(
        hint.removeprefix(purpose)
        for fault in itertools.islice(others, _MOST_FLAGS)
        for hint in fault.hints(int(fault.rows.min()))
        if hint.startswith(purpose + mark) and hint != hints[0]
    )
    if not flags:
        return hints
    more = f"{purpose.removesuffix(':')}, and likewise in {count(len(flags), 'other column')}:"
    return (more + hints[0].removeprefix(purpose) + "".join(flags), *hints[1:])


def _first(segment: int, batch: Batch, faults: Sequence[Fault]) -> BadRow | None:
    found = [BadRow(segment, r.line, None, r.reason, r.hints) for r in batch.unparsed[:1]]
    if faults:
        fault = min(faults, key=lambda fault: fault.rows.min())
        row = int(fault.rows.min())
        line = int(batch.lines()[row])
        hints = _hints(fault, row, faults)
        found.append(BadRow(segment, line, fault.column, fault.explain(row), hints))
    return min(found, key=lambda bad: bad.line, default=None)


def _number(batch: Batch, faults: Sequence[Fault]) -> int:
    good = good_rows(batch.rows, faults)
    return len(batch.unparsed) + (0 if good is None else batch.rows - int(good.sum()))


class Rejects:
    """The bad rows of a unit. `open_sink` is called for the first that is to be stored."""

    def __init__(self, open_sink: Callable[[], Sink]) -> None:
        self.count = 0
        self.firm = 0
        self.first: BadRow | None = None
        self.first_firm: BadRow | None = None
        self.sink: Sink | None = None
        self._open_sink = open_sink

    def note(self, segment: int, batch: Batch, faults: Sequence[Fault]) -> None:
        firm = [fault for fault in faults if fault.firm]
        self.count += _number(batch, faults)
        self.firm += _number(batch, firm)
        self.first = self.first or _first(segment, batch, faults)
        self.first_firm = self.first_firm or _first(segment, batch, firm)

    def store(self, segment: int, batch: Batch, faults: Sequence[Fault]) -> None:
        self.sink = self.sink or self._open_sink()
        for bad, content in bad_rows(segment, batch, faults):
            self.sink.write(json.dumps([*bad[:4], content]).encode() + b"\n")


def as_record(
    segment: Segment, line: int, column: str | None, reason: str, row: Any
) -> dict[str, Any]:
    """A bad row as `rejected/*.jsonl` has it. Rows that a program handed over have no file."""
    path = None if STAGING in segment.path else segment.path
    return {"file": path, "line": line, "column": column, "reason": reason, "row": row}


def describe(record: Mapping[str, Any], is_parquet: bool | None = None) -> str:
    """Where a bad row is, and what is wrong with it."""
    path, column = record["file"], record["column"]
    if is_parquet is None:
        is_parquet = path is None or path.lower().endswith((".parquet", ".pq"))
    where = [
        *([storage.display(path)] if path else []),
        f"{'row' if is_parquet else 'line'} {record['line']}",
        *([] if column is None else [f"column {show(column)}"]),
    ]
    return f"{', '.join(where)}: {record['reason']}"


def publishable(stored: Staged, unit: Unit, first_lines: Sequence[int], folder: str) -> Staged:
    """The unit's bad rows as users get them, now that the true line numbers are known."""
    with (
        storage.open_read(stored.path, stored.size) as lines,
        staging.create(folder, "rejected", durable=True) as sink,
    ):
        for segment, line, *rest in map(json.loads, lines):
            record = as_record(unit.segments[segment], line + first_lines[segment], *rest)
            sink.write(json.dumps(record).encode() + b"\n")
    return sink.staged()


def too_many(
    segment: Segment,
    first_line: int,
    bad: BadRow,
    rejected: int,
    rows: int,
    whole: bool,
    limit: object,
) -> DataError:
    """The error for a run with `rejected` bad rows in the `rows` that it read."""
    if whole:
        allowance = str(max(rejected, _USUAL_ALLOWANCE))
    else:
        allowance = f"{min(math.ceil(200 * rejected / rows), 100)}%"
    hints = list(bad.hints)
    if rejected < rows or not whole:
        hints.append(f"to set such rows aside: --max-bad-rows {allowance}")
    if limit or rejected > 1:
        found = f"{'' if whole else 'at least '}{count(rejected, 'bad row')}"
        hints.insert(0, f"this is the first of {found}; max_bad_rows is {limit}")
    record = as_record(segment, first_line + bad.line, bad.column, bad.reason, None)
    return DataError(describe(record, not segment.dialect), *hints)
