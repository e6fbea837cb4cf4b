"""Parses the values that the job itself gives: defaults, classes and cut-offs."""

import contextlib
import functools

import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import JobError, show
from beam_tfrecord.features.recipes import FeatureRecipe
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.job.feature import Time
from beam_tfrecord.table import arrays
from beam_tfrecord.table.cells import casts, times
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.readings import TIMES


def _given_time(text: str, cast: Cast, time: Time | None, unit: str) -> int | None:
    """A time in the feature's format, or in a usual spelling; None if it is neither."""
    leaf = arrays.from_bytes([text.encode()])
    attempts = [casts.parse(leaf, cast, forms=True)]
    if attempts[0].found & f.ORDERED and not cast.refused & f.ORDERS:
        attempts = []  # Nothing says which number is the day.
    if time and time.format:
        attempts.insert(0, times.parse_as(leaf, time.format, cast))
    for parsed in attempts:
        if not parsed.values.null_count:
            return int(
                times.finished(parsed, cast, time.zone if time else None, unit).values[0].as_py()
            )
    return None


def _given_number(text: str, cast: Cast) -> float | None:
    """A number in the job has a decimal point, or else the column's own mark."""
    if text.lower() == "nan" and cast.want in (f.WANT_FLOAT32, f.WANT_FLOAT64):
        return float("nan")
    with_point = Cast(cast.want, refused=f.COMMA_STYLE | f.MAYBE_COMMA)
    for attempt in (with_point, cast._replace(refused=cast.refused & f.MARKS)):
        if (value := casts.parse_texts([text], attempt).values[0].as_py()) is not None:
            return value  # type: ignore[no-any-return]
    return None


@functools.lru_cache(1024)
def _given(
    texts: tuple[str, ...], cast: Cast | None, time: Time | None, unit: str | None
) -> pa.Array:
    if cast is None:
        return arrays.from_bytes([text.encode() for text in texts])
    values: list[float | None]
    if unit is None:
        values = [_given_number(text, cast) for text in texts]
    else:  # A plain number counts in the output's unit.
        values = [_given_time(text, cast, time, unit) for text in texts]
        counts = (_given_number(text, Cast(f.WANT_INT64)) for text in texts)
        values = [count if at is None else at for at, count in zip(values, counts, strict=True)]
    dtype = {f.WANT_UINT64: "u8", f.WANT_FLOAT32: "f4", f.WANT_FLOAT64: "f8"}.get(cast.want, "i8")
    valid = np.array([value is not None for value in values], bool)
    filled = [0 if value is None else value for value in values]
    return arrays.from_numpy(np.array(filled, dtype), valid)


def given(recipe: FeatureRecipe, texts: list[str] | tuple[str, ...]) -> pa.Array:
    """Values from the job as the recipe's kind; null where one is not of it."""
    unit = recipe.unit if recipe.kind in TIMES else None
    return _given(tuple(texts), recipe.casts[0], recipe.resolved.feature.time, unit)


def check_given(recipe: FeatureRecipe, what: str, texts: list[str] | tuple[str, ...]) -> None:
    valid = arrays.validity(given(recipe, texts))
    if valid is not None and not valid.all():
        noun = "a float" if recipe.kind == "float" else "an int64"
        noun = "a time" if recipe.kind in TIMES else noun
        raise JobError(
            f"{recipe.resolved.title}: the {what} {show(texts[valid.argmin()])} is not {noun}"
        )


def parse_cutoff(spec: Spec, column: str, text: str, like: pa.DataType) -> pa.Scalar:
    """A cut-off as a value to compare with a key of type `like`. ValueError if it is none."""
    if pa.types.is_timestamp(like):
        order = spec.csv.date_order
        cast = Cast(
            f.WANT_NANOS if like.unit == "ns" else f.WANT_MICROS,
            order=list(f.NOT_ORDER).index(order or "dmy"),
            refused=f.TIME | f.NOT_ORDER.get(order or "", 0),
        )
        count = _given_time(text, cast, spec.keys[column].feature.time, like.unit)
        if count is None:
            raise ValueError("the column holds times; write the cut-off like 2025-01-31 12:00")
        return arrays.from_numpy(np.array([count], np.int64)).view(like)[0]
    if arrays.is_bytes(like):
        raise ValueError("the column holds text")
    want = {pa.int64(): f.WANT_INT64, pa.uint64(): f.WANT_UINT64}.get(like, f.WANT_FLOAT64)
    cutoff = casts.parse_texts([text], Cast(want)).values
    if cutoff.null_count:
        real = casts.parse_texts([text], Cast(f.WANT_FLOAT64)).values[0].as_py()
        with contextlib.suppress(TypeError, OverflowError):  # Below 2.5 is below 3, for integers.
            cutoff = casts.parse_texts([str(-int(-real // 1))], Cast(want)).values
    if cutoff.null_count:
        raise ValueError("the column holds plain numbers")
    return cutoff[0]
