"""Finds out early that `max_bad_rows` cannot be met, whatever the rows still to be read hold.

Workers ask so that they can stop. Settling asks the same of their receipts, and only its answer
fails a run: a unit that stopped on a neighbour's wrong guess is done again.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from beam_tfrecord.features.faults import Fault
from beam_tfrecord.inputs.protocol import Segment
from beam_tfrecord.job.model import Job
from beam_tfrecord.table import arrays
from beam_tfrecord.table.batch import Batch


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


def certain(segment: Segment, batch: Batch, faults: Sequence[Fault]) -> list[Fault]:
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


def is_lost(job: Job, most_good: int, standings: Mapping[int, Standing], unit: int) -> bool:
    """Whether the limit cannot be met, and the units up to `unit` have the first bad row.

    `most_good` is the most good rows that the input could have before any of it was read.
    """
    counted = {index: own for index, own in standings.items() if index <= unit or own.is_exact}
    first = min((i for i, own in counted.items() if own.is_first_certain is not None), default=None)
    if first is None or first > unit or not counted[first].is_first_certain:
        return False
    bad = sum(own.bad for own in counted.values())
    good = most_good - sum(own.spared for own in counted.values())
    # A further bad row would add one to the count, and at most one to what is allowed.
    return bad > job.bad_rows_allowed(good + bad)
