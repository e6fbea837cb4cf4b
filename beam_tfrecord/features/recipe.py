"""How each feature is made, once its columns have a reading."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from beam_tfrecord.features.spec import Resolved, Spec, flatten
from beam_tfrecord.job.feature import TimeUnit
from beam_tfrecord.table.cells import casts as cells
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells import times
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.readings import (
    NUMBERS,
    TEXTS,
    TIMES,
    Reading,
    Spelling,
    join_kinds,
    judge,
    refused_forms,
)

_ORDERS = {order: number for number, order in enumerate(f.NOT_ORDER)}
_OTHER_TIMES = {
    "date": f.TIME | f.DURATION,
    "timestamp": f.TIME | f.DURATION,
    "time": f.DATE | f.DURATION,
    "duration": f.DATE | f.TIME,
}
_TRUTHS = {"true", "false", "0", "1"}
_NOT_INFERRED = f.ZEROS | f.CODE | f.YES_NO


class Recipe(NamedTuple):
    """One feature under some readings.

    Attributes:
        kind: What its values are parsed as.
        casts: For each source; None where the cells are taken as they are.
        listed: Its cells turned out to be lists in brackets.
    """

    resolved: Resolved
    kind: str
    casts: tuple[Cast | None, ...]
    listed: bool

    @property
    def unit(self) -> TimeUnit:
        """Of its times, once they are parsed."""
        time, cast = self.resolved.feature.time, self.casts[0]
        if self.resolved.section == "keys":
            return "ns" if cast and cast.want == f.WANT_NANOS else "us"
        return time.unit if time else "us"


def given_texts(resolved: Resolved) -> list[str]:
    """The values of its column that the job itself gives."""
    listed = (text for op in resolved.ops for text in op.given_texts)
    return [*flatten(resolved.feature.default), *listed]


@functools.lru_cache(256)
def _kind_of_texts(texts: tuple[str, ...], column_kind: str, order: str | None) -> str:
    """The kind that a column must have to hold these values too."""
    found = cells.parse_texts(texts, Cast(f.WANT_INT64)).found
    if column_kind != "empty" and not found & (f.FRACTION | f.MAYBE_FRACTION):
        found &= ~f.REAL  # 0.0 does not make a column of integers float.
    if column_kind in NUMBERS and found & f.BOOL:
        found = found & ~f.BOOL | f.TYPED_BOOL
    kind = judge(found & ~f.MISFIT, ("any",), Spelling(".", None, order)).whole.kind or "empty"
    if found & f.NA:  # As a default, NaN is a float, and NA is text.
        is_nan = all(text.lower() == "nan" for text in texts)
        return "float" if is_nan else "text"
    if (column_kind, kind) == ("empty", "date"):  # Later values may have a time of day.
        return "timestamp"
    return column_kind if column_kind in TIMES and kind == "int" else kind


def column_kind(resolved: Resolved, readings: Mapping[str, Reading]) -> str:
    """The kind of a feature's values, leaving aside those that the job gives."""
    parse, own = resolved.parse, [readings[key] for key in resolved.sources]
    if parse == "any":
        return join_kinds({each.kind or "empty" for each in own})
    if parse == "bytes":
        return "binary" if any(each.kind == "binary" for each in own) else "text"
    if parse in ("time", "epoch", "strptime"):
        time, kind = resolved.feature.time, join_kinds({each.temporal or "empty" for each in own})
        if parse == "strptime" and time and kind in ("empty", "timestamp"):
            return times.kind_of_format(time.format or "")
        return kind if kind in TIMES else "timestamp"
    kind = join_kinds({each.numeric or "empty" for each in own})
    if parse == "float":
        return kind if kind in TIMES and not resolved.feature.type else "float"
    if parse == "int64":
        return kind if kind in ("bool", "uint", *TIMES) else "int"
    return "float" if kind in TEXTS else kind


def kind_of(resolved: Resolved, readings: Mapping[str, Reading]) -> str:
    kind = column_kind(resolved, readings)
    if kind == "bool" and {text.lower() for text in given_texts(resolved)} <= _TRUTHS:
        return kind
    if kind == "bool" and resolved.parse == "int64":
        return "int"
    if resolved.parse not in ("any", "number") or kind in TEXTS:
        return kind
    if texts := given_texts(resolved) or (resolved.cutoffs if kind == "empty" else ()):
        given = _kind_of_texts(tuple(texts), kind, readings[resolved.sources[0]].order)
        joined = join_kinds({kind, given})
        kind = kind if joined in TEXTS and resolved.parse == "number" else joined
    return "int" if kind == "empty" and resolved.parse == "number" else kind


def _want(resolved: Resolved, kind: str, readings: Mapping[str, Reading]) -> int:
    feature = resolved.feature
    if kind in TIMES:
        is_fine = resolved.section == "keys" and readings[resolved.sources[0]].nanos
        in_nanos = is_fine or (feature.time is not None and feature.time.unit == "ns")
        return f.WANT_NANOS if in_nanos else f.WANT_MICROS
    if kind == "float":
        return f.WANT_FLOAT64 if resolved.needs_doubles else f.WANT_FLOAT32
    return f.WANT_UINT64 if kind == "uint" else f.WANT_INT64


@functools.lru_cache(1024)
def cast_of(reading: Reading, want: int, thousands: str | None, refused: int = 0) -> Cast:
    refused |= refused_forms(reading.decimal, reading.order, thousands)
    return Cast(want, reading.decimal == ",", _ORDERS.get(reading.order or "", 0), refused)


def _strictness(own_kind: str | None) -> int:
    """What an inferred kind would have widened for. A stored kind refuses it instead."""
    if own_kind is None:
        return 0
    if own_kind == "bool":
        return _NOT_INFERRED | f.NUMBER
    return _NOT_INFERRED | (f.CLOCK if own_kind == "date" else 0 if own_kind == "empty" else f.BOOL)


def recipe_of(spec: Spec, resolved: Resolved, readings: Mapping[str, Reading]) -> Recipe:
    kind = kind_of(resolved, readings)
    own = [readings[key] for key in resolved.sources]
    listed = own[0].listed and resolved.parse != "any" and not resolved.is_packed
    listed = listed and kind not in TEXTS and resolved.section != "keys"
    if kind in TEXTS:
        return Recipe(resolved, kind, (None,) * len(own), False)
    want, other = _want(resolved, kind, readings), _OTHER_TIMES.get(kind, 0)
    inferred = [each.kind if resolved.parse == "any" else each.strict for each in own]
    casts = (
        cast_of(each, want, spec.csv.thousands, other | _strictness(own_kind))
        for each, own_kind in zip(own, inferred, strict=True)
    )
    return Recipe(resolved, kind, tuple(casts), listed)
