"""Parses the values of one feature: those in its columns, and those that the job gives."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import JobError, show
from beam_tfrecord.features.recipe import Recipe
from beam_tfrecord.job.feature import Time
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Mask
from beam_tfrecord.table.cells import casts, times
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast, Parsed
from beam_tfrecord.table.readings import TIMES

_ENCODED = {kind.id for kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())}


class Instants(NamedTuple):
    """Times in their final unit, and the local ones that never were, or were twice."""

    values: pa.Array
    skipped: Mask | None = None
    repeated: Mask | None = None


def as_bytes(leaf: pa.Array) -> pa.Array:
    """Any values as bytes in a layout that the encoder takes; with no copy if they are already."""
    kind = leaf.type
    if kind.id in _ENCODED:
        return leaf
    if pa.types.is_dictionary(kind) and kind.value_type in (pa.string(), pa.binary()):
        is_plain = pa.types.is_int32(kind.index_type) and not leaf.dictionary.null_count
        return leaf if is_plain else arrays.as_binary(leaf)
    if pa.types.is_floating(kind):  # Among text, as pandas has it, NaN is a missing value.
        leaf = arrays.with_nulls(leaf, np.isnan(arrays.to_numpy(leaf)))
    return arrays.as_binary(leaf)


def parse_formatted(leaf: pa.Array, layout: str, cast: Cast) -> Parsed:
    """Times in the format that the job names. Those that have a type of time need none."""
    leaf = arrays.decoded(leaf)
    if pa.types.is_temporal(leaf.type):
        return casts.parse(leaf, cast, forms=True)
    if layout in times.EPOCHS:
        return times.parse_epoch(leaf, times.EPOCHS[layout], cast)
    return times.parse_format(leaf, layout, cast.want)


def finish_times(parsed: Parsed, cast: Cast, time: Time | None, unit: str) -> Instants:
    """Applies the zone and the unit. With a zone, `parsed` has each cell's form."""
    parsed_unit = "ns" if cast.want == f.WANT_NANOS else "us"
    found = Instants(parsed.values)
    if time and time.zone:  # A date that is counted in days is that day in any zone.
        found = Instants(*times.localize(parsed, time.zone, parsed_unit, unit != "day"))
    if unit == parsed_unit:
        return found
    counts, _ = casts.rescale(arrays.to_numpy(found.values), parsed_unit, unit)
    return found._replace(values=arrays.from_numpy(counts, arrays.validity(found.values)))


def parse_given_time(text: str, cast: Cast, time: Time | None, unit: str) -> int | None:
    """A time in the feature's format, or in a usual spelling; None if it is neither."""
    leaf = arrays.from_bytes([text.encode()])
    attempts = [casts.parse(leaf, cast, forms=True)]
    if attempts[0].found & f.ORDERED and not cast.refused & f.ORDERS:
        attempts = []  # Nothing says which number is the day.
    if time and time.format:
        attempts.insert(0, parse_formatted(leaf, time.format, cast))
    for parsed in attempts:
        if not parsed.values.null_count:
            return int(finish_times(parsed, cast, time, unit).values[0].as_py())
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
        values = [parse_given_time(text, cast, time, unit) for text in texts]
        counts = (_given_number(text, Cast(f.WANT_INT64)) for text in texts)
        values = [count if at is None else at for at, count in zip(values, counts, strict=True)]
    dtype = {f.WANT_UINT64: "u8", f.WANT_FLOAT32: "f4", f.WANT_FLOAT64: "f8"}.get(cast.want, "i8")
    valid = np.array([value is not None for value in values], bool)
    filled = [0 if value is None else value for value in values]
    return arrays.from_numpy(np.array(filled, dtype), valid)


def given(recipe: Recipe, texts: list[str] | tuple[str, ...]) -> pa.Array:
    """Values from the job as the recipe's kind; null where one is not of it."""
    unit = recipe.unit if recipe.kind in TIMES else None
    return _given(tuple(texts), recipe.casts[0], recipe.resolved.feature.time, unit)


def check_given(recipe: Recipe, what: str, texts: list[str] | tuple[str, ...]) -> None:
    valid = arrays.validity(given(recipe, texts))
    if valid is not None and not valid.all():
        noun = (
            "a time"
            if recipe.kind in TIMES
            else "a float"
            if recipe.kind == "float"
            else "an int64"
        )
        raise JobError(
            f"{recipe.resolved.title}: the {what} {show(texts[valid.argmin()])} is not {noun}"
        )
