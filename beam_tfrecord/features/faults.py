"""Rows that do not fit the spec, and what to say of them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import Hint, show
from beam_tfrecord.features.recipe import Recipe
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.job.model import LARGEST_RECORD_BYTES
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Indexes, Mask, Numbers
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells import texts as wording

Hints = tuple[str, ...]

_EXPECTED = {
    "empty": "an int64",
    "bool": "a boolean",
    "int": "an int64",
    "uint": "a uint64",
    "float": "a float",
    "date": "a date",
    "timestamp": "a date or time",
    "time": "a time of day",
    "duration": "a duration",
}


@dataclass(frozen=True)
class Fault:
    """Rows of a batch that are bad for one cause. `explain` and `hints` take one of `rows`.

    Attributes:
        firm: False if they may be good once a column's type has widened.
        causes: For each of `rows`, or for all, a number. Those with the same number have the same
            reason, which is then put into words only once. With None, each row has its own.
        openings: Gives the value that starts the reason, for some places in `rows`. It is no
            part of what rows with the same cause share.
    """

    rows: Indexes
    column: str | None
    firm: bool
    explain: Callable[[int], str]
    hints: Callable[[int], Hints]
    causes: Numbers | int | None = None
    openings: Callable[[Indexes], pa.Array] | None = None

    def reasons(self, places: Indexes) -> pa.Array:
        """What `explain` gives for the rows at these places in `rows`."""
        causes = np.broadcast_to(self.rows if self.causes is None else self.causes, len(self.rows))
        openings = self.openings(places) if self.openings else None

        def shared(at: int) -> str:
            reason = self.explain(int(self.rows[places[at]]))
            return reason if openings is None else reason[len(openings[at].as_py().decode()) :]

        reasons = by_cause(causes[places], shared)
        if openings is None:
            return reasons
        parts = [wording.TextColumn("", part, ready=True) for part in (openings, reasons)]
        return wording.rows_of(parts, "", len(places))


def good_rows(rows: int, faults: Sequence[Fault]) -> Mask | None:
    """The rows that have no fault; None if that is all of them."""
    if not faults:
        return None
    good = np.ones(rows, bool)
    for fault in faults:
        good[fault.rows] = False
    return good


def by_cause(causes: Numbers, explain: Callable[[int], str]) -> pa.Array:
    """A text for each of `causes`. `explain` is asked for the first place that has each."""
    _, firsts, picks = np.unique(causes, return_index=True, return_inverse=True)
    texts = arrays.from_bytes([explain(at).encode() for at in firsts.tolist()])
    return texts.take(arrays.from_numpy(picks))


class Why(NamedTuple):
    """What is wrong with some values of an array.

    Attributes:
        explain: Gives the reason and the hints for a position.
        causes: As in `Fault`, for each position in the array.
        values: The array, if each reason starts by showing its value.
    """

    explain: Callable[[int], tuple[str, Hints]]
    causes: Numbers | int | None = 0
    values: pa.Array | None = None


def fault_at(rows: Indexes, positions: Indexes, column: str, firm: bool, why: Why) -> Fault:
    """The rows of the bad values at `positions`, each explained by its first."""
    distinct, first = np.unique(rows, return_index=True)
    positions, (explain, causes, values) = positions[first], why

    def of_row(row: int) -> tuple[str, Hints]:
        return explain(int(positions[distinct.searchsorted(row)]))

    def openings(places: Indexes) -> pa.Array:
        return wording.shown(arrays.take(values, positions[places]))

    return Fault(
        distinct,
        column,
        firm,
        lambda row: of_row(row)[0],
        lambda row: of_row(row)[1],
        causes[positions] if isinstance(causes, np.ndarray) else causes,
        None if values is None else openings,
    )


def size_hint(size: int) -> Hints:
    """The limit that allows a record of this size twice over, or else at all."""
    if size > LARGEST_RECORD_BYTES:
        return ()
    megabytes = size // 500_000 + 1
    limit = f"{megabytes}MB" if megabytes * 10**6 <= LARGEST_RECORD_BYTES else LARGEST_RECORD_BYTES
    return (Hint("to allow it:", "max_record_size", limit),)


def may_be_marker(cell: str) -> bool:
    """Whether to suggest reading a cell as missing. `$5` and `12 kg` hold a value."""
    return len(cell) <= 80 and not re.match(r"\W*\d", cell)


def _bad_spelling(spec: Spec, recipe: Recipe, form: int, refused: int) -> str | None:
    if form & refused & (f.MARKS | f.GROUP_OTHER | f.ADDRESS):
        mark = "comma" if refused & f.POINT else "point"
        thousands = spec.csv.thousands
        grouping = "" if thousands is None else f" and the thousands separator {show(thousands)}"
        return f"is not a number with a decimal {mark}{grouping}"
    if form & refused & f.ORDERS:
        order = next(order for order, bit in f.NOT_ORDER.items() if refused & bit)
        return f"is not a date in the order {order}"
    time = recipe.resolved.feature.time
    if time and time.format and not form & f.DATE:
        return f"is not a time in the format {show(time.format)}"
    return None


def misfit(
    spec: Spec, recipe: Recipe, value: object, form: int, refused: int, in_csv: bool, stored: bool
) -> tuple[str, Hints]:
    """Why a value of this form has none of the recipe's kind, and how to mend that."""
    resolved, kind, hints = recipe.resolved, recipe.kind, list[str]()
    can_change = resolved.section != "keys" and not stored
    feature = resolved.feature
    if spelling := _bad_spelling(spec, recipe, form, refused):
        reason = spelling
    elif kind == "float" and form & f.NUMBER and not form & refused:
        is_narrow = not resolved.needs_doubles
        reason = f"is too large for {'float32' if is_narrow else 'float64'}"
        if is_narrow and can_change:
            hints += resolved.hint("to store all 64 bits:", raw="float64")
    elif form & f.DATE and kind in ("date", "timestamp") and not form & refused:
        reason = f"is too far from 1970 to count in {'ns' if recipe.unit == 'ns' else 'us'}"
    else:
        reason = f"is not {_EXPECTED[kind]}"
        is_plain = can_change and not (feature.taking("tokens", "anything") or feature.time)
        if form & f.MAYBE and not stored and not spec.csv.decimal:
            mark = "," if form & f.MAYBE_POINT else "."
            hints.append(Hint("if that mark groups thousands:", "input.csv.decimal", mark))
        if is_plain and kind == "int" and form & (f.REAL | f.MAYBE):
            hints += resolved.hint("to read the column as floats:", type="float")
        elif is_plain and form & (f.CODE | f.UNSIGNED) and not feature.computes:
            hints += resolved.hint("to keep the column as text:", type="bytes")
    may_be_missing = not feature.required and not set(resolved.columns) & spec.keys.keys()
    if in_csv and isinstance(value, str) and not hints and may_be_missing and may_be_marker(value):
        markers = [*spec.csv.null_values, value]
        hints.append(Hint("to read it as missing: ", "input.csv.null_values", markers))
    if stored and form & refused & (f.ZEROS | f.CODE):
        reason = "would make the column text, which an append cannot do"
    return f"{show(value)} {reason}", tuple(hints)
