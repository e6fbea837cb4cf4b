"""The ends of a run that first only learns the types: a pinned job, or typed batches."""

import json
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, count, printable, show
from beam_tfrecord.features.faults import good_rows
from beam_tfrecord.features.infer import inference
from beam_tfrecord.features.typed import rounded_columns, typed
from beam_tfrecord.job.model import Job
from beam_tfrecord.run import finish, rejected_lines, rejects
from beam_tfrecord.run.driver import Deal, Work
from beam_tfrecord.run.model import Receipt, Recipe, Site, Unit
from beam_tfrecord.run.passes import steps
from beam_tfrecord.run.passes.settle import Progress
from beam_tfrecord.run.units import UnitReader
from beam_tfrecord.table import arrays
from beam_tfrecord.table.memory.rows import Unfit

_RESULT = "inferred.json"
_LOG = logging.getLogger("beam_tfrecord")


class Inferred(NamedTuple):
    job: Job
    notes: Sequence[str]
    warnings: Sequence[str]


def _bad_row_warnings(progress: Progress) -> list[str]:
    """Only firm faults count: the others may date from before a type widened."""
    receipts = progress.in_order()
    for unit, receipt in zip(progress.units, receipts, strict=True):
        if bad := receipt.first_firm:
            line = bad.line + (progress.findings.first_lines[unit.index][bad.segment] or 0)
            segment = unit.segments[bad.segment]
            record = rejects.as_record(segment, line, bad.column, bad.reason, None)
            found = count(sum(receipt.firm for receipt in receipts), "bad row")
            return [f"{found}; the first is {rejects.describe(record, not segment.dialect)}"]
    return []


def conclude(site: Site, progress: Progress, receipts: Sequence[tuple[int, Receipt]]) -> None:
    """Leaves the pinned job in staging, since a pipeline returns nothing to its driver."""
    progress = steps.settled(progress, receipts)
    plan, rows = progress.plan, sum(receipt.rows for receipt in progress.in_order())
    if not rows:
        raise DataError("the input has no rows")
    settled = inference.settle(progress.recipe.spec, plan.recipe.types, progress.recipe.types)
    result = {
        "job": finish.pinned_job(progress).to_dict(),
        "notes": [
            f"read {count(rows, 'row')}",
            *plan.notes,
            *progress.findings.notes,
            *settled.notes,
        ],
        "warnings": [*plan.warnings, *settled.warnings, *_bad_row_warnings(progress)],
    }
    storage.write_bytes(storage.join(str(site.staging), _RESULT), json.dumps(result).encode())


def inferred(folder: str) -> Inferred:
    result = json.loads(storage.read_bytes(storage.join(folder, _RESULT)))
    return Inferred(Job(**result["job"]), result["notes"], result["warnings"])


def _batches(
    site: Site, recipe: Recipe, order: tuple[Unit, Sequence[int]]
) -> Iterator[pa.RecordBatch | Unfit]:
    unit, first_lines = order
    warned: set[str] = set()
    for number, batch, _ in UnitReader(recipe, unit, site.spare_cores).batches():
        rows, faults = typed(recipe.spec, recipe.types, batch)
        segment = unit.segments[number]
        for name in sorted(set(rounded_columns(batch, rows)) - warned):
            warned.add(name)
            where = f"{storage.display(segment.path)}, column {show(name)}"
            _LOG.warning(
                "%s: numbers of 16 digits or more are rounded to float64", printable(where)
            )
        for chunk in rejected_lines.chunks(batch, faults):
            for line, end in chunk.records():
                record = rejects.as_record(segment, first_lines[number] + line, **end)
                yield Unfit(record["row"], rejects.describe(record, not segment.dialect))
        good = good_rows(batch.rows, faults)
        if len(rows := rows if good is None else rows.filter(arrays.from_numpy(good))):
            yield rows


def emit(progress: Progress, receipts: Sequence[tuple[int, Receipt]]) -> Deal:
    """Deals tasks that yield the rows, in the types that hold for all of them."""
    progress = steps.settled(progress, receipts)
    plan, recipe = progress.plan, progress.recipe
    settled = inference.settle(recipe.spec, plan.recipe.types, recipe.types)
    for line in (*plan.notes, *progress.findings.notes, *settled.notes):
        _LOG.info("%s", printable(line))
    for line in (*plan.warnings, *settled.warnings):
        _LOG.warning("%s", printable(line))
    orders = zip(progress.units, progress.findings.first_lines, strict=True)
    return Deal(None, [Work(_batches, order) for order in orders], recipe)
