"""Times that need more than the usual casts: a format, a count since 1970, or a zone."""

import datetime
import functools
import re
import zoneinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.errors import JobError, show
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Indexes, Mask
from beam_tfrecord.table.cells import casts
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast, Parsed

EPOCHS = {"epoch_s": "s", "epoch_ms": "ms", "epoch_us": "us", "epoch_ns": "ns"}

_SHORT_CODES = {
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "D": "%m/%d/%y",
    "e": "%d",
    "h": "%b",
}
_SIXTY = r"[0-5]\d|\d"
_TWELVE = r"1[0-2]|0[1-9]|[1-9]"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun|(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
_FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": f"(?P<month>{_TWELVE})",
    "b": "(?P<month>[a-z]{3,9})",
    "B": "(?P<month>[a-z]{3,9})",
    "d": r"(?P<day>3[01]|[12]\d|0[1-9]|[1-9])",
    "H": r"(?P<hour>2[0-3]|[01]\d|\d)",
    "I": f"(?P<hour>{_TWELVE})",
    "M": f"(?P<minute>{_SIXTY})",
    "S": f"(?P<second>{_SIXTY})",
    "f": r"(?P<fraction>\d{1,9})",
    "p": "(?P<half>[ap]m)",
    "z": r"(?P<zone>z|[-+]\d\d(?::?\d\d)?)",
    "Z": "(?P<zone>utc|gmt|z)",
    "a": _WEEKDAY,
    "A": _WEEKDAY,
    "%": "%",
}
_RARE_CODES = "jUWwuGV"  # Left to Python's strptime.
_DATE_CODES = frozenset("YymbBd" + _RARE_CODES)
_CLOCK_CODES = frozenset("HIMSf")
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY_SECONDS = 86_400


def _expanded(layout: str) -> str:
    return re.sub("%-?(.)", lambda code: _SHORT_CODES.get(code[1], "%" + code[1]), layout)


def _codes(layout: str) -> list[str]:
    return re.findall("%(.?)", _expanded(layout))


def check_format(layout: str, title: str) -> None:
    codes = _codes(layout)
    fields = re.findall(r"\?P<(\w+)>", "".join(_FIELDS.get(code, "") for code in codes))
    if unknown := [code for code in codes if not code or code not in (*_FIELDS, *_RARE_CODES)]:
        problem = f"has the unknown code %{unknown[0]}"
    elif not set(codes) & (_DATE_CODES | _CLOCK_CODES):
        problem = "is neither strptime codes, such as %Y-%m-%d, nor one of " + ", ".join(EPOCHS)
    elif len(set(fields)) < len(fields):
        problem = f"gives the {max(fields, key=fields.count)} twice; %m is the month, %M the minute"
    elif ("I" in codes) != ("p" in codes):
        problem = "needs %I and %p together"
    elif set(codes) & _DATE_CODES and not set(codes) & set("YyG"):
        problem = "has no year"
    elif "minute" in fields and "hour" not in fields and set(codes) & _DATE_CODES:
        problem = "has a minute but no hour; %m is the month"
    else:
        return
    raise JobError(f"{title}: the time format {show(layout)} {problem}")


def kind_of_format(layout: str) -> str:
    codes = set(_codes(layout))
    return "time" if not codes & _DATE_CODES else "timestamp" if codes & _CLOCK_CODES else "date"


@functools.lru_cache(256)
def _pattern(layout: str) -> str:
    def part(match: re.Match[str]) -> str:
        if match[1]:
            return _FIELDS[match[1]]
        return r"\s+" if match[0].isspace() else f"\\x{{{ord(match[0]):x}}}"

    return r"(?i)^\s*" + re.sub(r"%(.)|\s+|.", part, _expanded(layout).strip()) + r"\s*$"


def _text(text: str) -> pa.Scalar:
    return arrays.from_bytes([text.encode()]).cast(pa.large_string())[0]


def _respelled(texts: pa.Array, layout: str) -> pa.Array:
    """Times as the usual casts read them, day first; null where `layout` does not fit."""
    found = pc.extract_regex(texts, _pattern(layout))
    fields = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    codes, kind = _codes(layout), kind_of_format(layout)

    def field(name: str, absent: str) -> pa.Array | pa.Scalar:
        if name not in fields:
            return _text(absent)
        return pc.ascii_lpad(fields[name], 2, "0") if name in ("minute", "second") else fields[name]

    between = _text(" " if {"b", "B"} & set(codes) else "/")
    parts = [
        field("day", "1"),
        between,
        field("month", "1"),
        between,
        field("year", ""),
        _text(" "),
    ]
    parts = [] if kind == "time" else parts
    parts += [field("hour", "0"), _text(":"), field("minute", "00"), _text(":")]
    parts += [field("second", "00"), _text("."), field("fraction", "0")]
    parts += [field("half", ""), field("zone", "")]
    return pc.binary_join_element_wise(*parts, _text(""))


def _respelled_by_python(texts: pa.Array, layout: str) -> pa.Array:
    def iso(cell: bytes) -> bytes | None:
        try:
            text = cell.decode()
            return datetime.datetime.strptime(text.strip(), _expanded(layout)).isoformat().encode()
        except (ValueError, re.error):
            return None

    encoded = texts.view(pa.large_binary()).dictionary_encode()
    return arrays.from_bytes(list(map(iso, encoded.dictionary.to_pylist()))).take(encoded.indices)


def parse_format(leaf: pa.Array, layout: str, want: int) -> Parsed:
    """Reads times by strptime codes."""
    texts = arrays.as_binary(leaf).view(pa.large_string())
    is_rare = set(_codes(layout)) & set(_RARE_CODES)
    respelled = (_respelled_by_python if is_rare else _respelled)(texts, layout)
    parsed = casts.parse(respelled, Cast(want, refused=f.NOT_DMY), forms=True)
    assert parsed.forms is not None
    forms = parsed.forms & np.uint32(~f.ORDERS & 0xFFFFFFFF)
    if kind_of_format(layout) == "date":
        forms &= np.uint32(~f.CLOCK & 0xFFFFFFFF)
    if respelled.null_count > leaf.null_count:
        missing = casts.parse(texts, Cast(want), forms=True).where(f.NULL | f.NA)
        forms[parsed.where(f.NULL) & ~missing] = f.TEXT | f.MISFIT
    return Parsed(parsed.values, int(np.bitwise_or.reduce(forms)), forms)


def parse_epoch(leaf: pa.Array, unit: str, cast: Cast) -> Parsed:
    """Reads counts of `unit` since 1970. One with a fraction is rounded to a microsecond."""
    to = "ns" if cast.want == f.WANT_NANOS else "us"
    numbers = cast._replace(refused=cast.refused | f.BOOL | f.YES_NO)
    whole = casts.parse(leaf, numbers._replace(want=f.WANT_INT64), forms=True)
    counts, overflows = casts.rescale(arrays.to_numpy(whole.values), unit, to)
    misfit = whole.where(f.MISFIT)
    if whole.found & f.MISFIT:
        real = casts.parse(leaf, numbers._replace(want=f.WANT_FLOAT64), forms=True)
        values, per_micro = arrays.to_numpy(real.values), casts.NANOS_IN[unit] / 1000
        most = 9e18 / per_micro / (1000 if to == "ns" else 1)
        mended = misfit & ~real.where(f.MISFIT) & (np.abs(values) < min(most, 2**53))
        floor = np.floor(values[mended])
        micros = casts.rescale(floor, unit, "us")[0]
        micros = micros + np.rint((values[mended] - floor) * per_micro).astype(np.int64)
        counts = counts.copy()
        counts[mended] = casts.rescale(micros, "us", to)[0]
        misfit &= ~mended
    if overflows is not None:
        misfit |= overflows
    missing = whole.where(f.NULL | f.NA)
    assert whole.forms is not None
    forms = whole.forms & np.uint32(~f.MISFIT & 0xFFFFFFFF) | np.uint32(f.ZONED | f.CLOCK)
    forms[misfit] |= np.uint32(f.MISFIT)
    found = whole.found & ~f.MISFIT | (f.MISFIT if misfit.any() else 0)
    return Parsed(arrays.from_numpy(counts, ~(missing | misfit)), found, forms)


@functools.lru_cache(1 << 16)
def _offsets(zone: str, second: int) -> tuple[int, int]:
    """Seconds east of UTC at a local time, before and after a change of the clocks at it."""
    second = min(max(second, -62_135_596_800), 253_402_300_799)  # The years 1 to 9999.
    local = (_EPOCH + datetime.timedelta(seconds=second)).replace(tzinfo=zoneinfo.ZoneInfo(zone))
    first, last = (local.replace(fold=fold).utcoffset() or datetime.timedelta() for fold in (0, 1))
    return int(first.total_seconds()), int(last.total_seconds())


def zone_offsets(seconds: Indexes, zone: str) -> tuple[Indexes, Mask, Mask]:
    """For local times: the seconds east of UTC, which never were, and which were twice.

    Arrow's own rules end in 2037, and need a database that Windows lacks.
    """
    pairs, pending = np.zeros((len(seconds), 2), np.int64), np.arange(len(seconds))
    for span in (_DAY_SECONDS, 900, 1):  # Looks closer only where the clocks changed.
        starts, which = np.unique(seconds[pending] // span * span, return_inverse=True)
        ends = [(*_offsets(zone, at), *_offsets(zone, at + span - 1)) for at in starts.tolist()]
        found = np.array(ends, np.int64).reshape(-1, 4)
        pairs[pending] = found[which, :2]
        pending = pending[(found[:, :2] != found[:, 2:]).any(axis=1)[which]]
    return pairs[:, 0], pairs[:, 0] < pairs[:, 1], pairs[:, 0] > pairs[:, 1]


def localize(parsed: Parsed, zone: str, unit: str, dates_too: bool) -> tuple[pa.Array, Mask, Mask]:
    """Takes the times that state no zone as local; gives those that never were, and twice."""
    counts = arrays.to_numpy(parsed.values).copy()
    local = parsed.where(f.DATE if dates_too else f.CLOCK) & ~parsed.where(f.ZONED | f.MISFIT)
    per_second = 10**9 // casts.NANOS_IN[unit]
    skipped, repeated = np.zeros((2, len(counts)), bool)
    east, skipped[local], repeated[local] = zone_offsets(counts[local] // per_second, zone)
    counts[local] -= east * per_second
    has_clock = parsed.where(f.CLOCK)  # A day starts when it does, even if not at midnight.
    values = arrays.from_numpy(counts, arrays.validity(parsed.values))
    return values, skipped & has_clock, repeated & has_clock


def parse_as(leaf: pa.Array, layout: str, cast: Cast) -> Parsed:
    """Times in the format that the job names. Those that have a type of time need none."""
    leaf = arrays.decoded(leaf)
    if pa.types.is_temporal(leaf.type):
        return casts.parse(leaf, cast, forms=True)
    if layout in EPOCHS:
        return parse_epoch(leaf, EPOCHS[layout], cast)
    return parse_format(leaf, layout, cast.want)


class Instants(NamedTuple):
    """Times in their final unit, and the local ones that never were, or were twice."""

    values: pa.Array
    skipped: Mask | None = None
    repeated: Mask | None = None


def finished(parsed: Parsed, cast: Cast, zone: str | None, unit: str) -> Instants:
    """Applies the zone and the unit. With a zone, `parsed` has each cell's form."""
    parsed_unit = "ns" if cast.want == f.WANT_NANOS else "us"
    found = Instants(parsed.values)
    if zone:  # A date that is counted in days is that day in any zone.
        found = Instants(*localize(parsed, zone, parsed_unit, unit != "day"))
    if unit == parsed_unit:
        return found
    counts, _ = casts.rescale(arrays.to_numpy(found.values), parsed_unit, unit)
    return found._replace(values=arrays.from_numpy(counts, arrays.validity(found.values)))
