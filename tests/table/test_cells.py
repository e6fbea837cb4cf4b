"""The casts: the kernel against its twin, and both against Python's own parsers."""

import datetime
import decimal
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.codec import backend
from beam_tfrecord.table.cells import casts, cell_twin
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast

pytestmark = pytest.mark.kernel

SEEDS = [
    *("0", "-0", "7", "-12", "+5", "007", "16777217", "99999999", "123456789", "-0.0", "1.", ".5"),
    *("9223372036854775807", "9223372036854775808", "-9223372036854775808", "1,5", "−3.25"),
    *("18446744073709551615", "18446744073709551616", "+4930123456", "1.234", "-1,000", "-1.000"),
    *("1,234,567.5", "1.234.567,25", "1 234", "1'234.5", "1\u00a0234,5", "10.100.200.255"),
    *("1e5", "1E-7", "1.5e+300", "1e999", "1234e5", "12e45678", "0.1234567890123456789", "260.0"),
    *("3.4028235e38", "3.4028236e38", "inf", "-Infinity", "NaN", "n/a", "#N/A N/A", "\\N", "?"),
    *("true", "FALSE", "yes", "No", "68fd1e64", "2024-01-31", "2024/2/9", "31.01.2024", "1/2/24"),
    *("01-02-03", "29 Feb 2024", "3-Sept-99", "January 5, 2024", "Dec. 31 1969 11:59 PM", "12:30"),
    *("2024-02-29T23:59:59.123456789Z", "1969-12-31 23:59:59,5 +05:30", "0001-01-01 0:00-0800"),
    *("2262-04-11 23:47:16 UTC", "1677-09-21 00:12:44", "12:00:00 am", "9999-12-31,  1:02+01"),
]
PIECES = [*"0123456789" * 3, *"-+.,:/ eETZ'\t", "000", "am", "may", "\u202f", "é", "\0"]


def mutants(seed, number):
    chance, texts = random.Random(seed), list(SEEDS)
    for _ in range(number):
        text = chance.choice(SEEDS)
        for _ in range(chance.choice((1, 1, 2, 3))):
            at = chance.randrange(len(text) + 1)
            piece = chance.choice(PIECES) * (chance.random() < 0.8)
            text = text[:at] + piece + text[at + chance.choice((0, 1, 1)) :]
        texts.append(text)
    return [*texts, None, "", " ", "1" * 400, "1" * 401, "0." + "0" * 390 + "1", "1e" + "9" * 30]


def scanned(monkeypatch, encoder, array, cast, forms):
    monkeypatch.setenv(backend.VARIABLE, encoder)
    (parsed,) = casts.scan([array], [cast], forms)
    each = parsed.forms.tolist() if forms else [None] * len(array)
    return parsed.found, list(
        zip(array.to_pylist(), map(repr, parsed.values.to_pylist()), each, strict=True)
    )


def assert_twins_agree(monkeypatch, array, cast):
    for forms in (True, False):
        native = scanned(monkeypatch, "native", array, cast, forms)
        python = scanned(monkeypatch, "python", array, cast, forms)
        assert [(a, b) for a, b in zip(native[1], python[1], strict=True) if a[1:] != b[1:]] == []
        assert native[0] == python[0]


@pytest.mark.parametrize("want", range(6))
def test_the_twins_agree_on_text(monkeypatch, want):
    array = pa.array(mutants(want, 4000), pa.large_string() if want % 2 else pa.string())
    assert_twins_agree(monkeypatch, array[3:], Cast(want, want in (1, 3), want % 3, f.ZEROS))


@pytest.mark.parametrize("want", range(5))
def test_the_twins_agree_on_typed_numbers(monkeypatch, want):
    chance = random.Random(want)
    doubles = [0.5, -0.0, None, -3.0, 1.25, 2.0**24] * 9
    doubles += [2.0**24 + 1, 2.0**63, -(2.0**63), 1e300, np.nan, -np.inf, 3.4028235677973366e38]
    doubles += struct.unpack("200d", chance.randbytes(1600))
    for array in (
        pa.array(doubles, pa.float64()),
        pa.array(doubles[:54], pa.float64())[1:],
        pa.array([0, -1, None, 2**63 - 1, -(2**63), 2**24 + 1], pa.int64()),
        pa.array([0, 2**63, 2**64 - 1], pa.uint64()),
    ):
        assert_twins_agree(monkeypatch, array, Cast(want))


def test_runs_of_short_integers_with_nulls_at_any_offset(monkeypatch):
    chance = random.Random(0)
    for rows in (0, 1, 7, 8, 9, 64, 203):
        numbers = [chance.randrange(10 ** chance.randint(1, 9)) for _ in range(rows + 5)]
        numbers = [None if chance.random() < 0.2 else number for number in numbers]
        array = pa.array(numbers, pa.int64()).cast(pa.string())[5:]
        assert_twins_agree(monkeypatch, array, Cast(f.WANT_INT64))
        assert casts.parse(array, Cast(f.WANT_INT64)).values.to_pylist() == numbers[5:]


def test_a_form_does_not_depend_on_the_cast():
    array = pa.array(mutants(7, 3000))
    forms = [
        casts.parse(array, Cast(want, comma, order), forms=True).forms | f.MISFIT
        for want, comma, order in [(0, False, 0), (2, True, 1), (4, False, 2), (3, False, 1)]
    ]
    assert all((each == forms[0]).all() for each in forms)


def test_the_twins_hash_alike():
    columns = [casts.layout(pa.array(texts := mutants(9, 4000)))]
    columns.append(
        casts.layout(pa.array(np.resize([0.0, -0.0, 1.5, np.nan, 1e300, 3e9 + 0.5], len(texts))))
    )
    for canonical in (True, False):
        native, python = np.zeros((2, len(texts)), np.uint64)
        backend.KERNEL.hash_cells(columns, [1, 2**64 - 1], len(texts), canonical, native)
        cell_twin.hash_cells(columns, [1, 2**64 - 1], len(texts), canonical, python)
        assert [texts[at] for at in np.flatnonzero(native != python)] == []


def test_floats_round_as_python_and_numpy_round_them(either_backend):
    chance = np.random.default_rng(0)
    numbers = chance.normal(size=3000) * 10.0 ** chance.integers(-30, 30, 3000)
    narrow = numbers.astype(np.float32)
    middles = (narrow.astype(float) + np.nextafter(narrow, np.inf).astype(float)) / 2
    texts = [repr(x) for x in (*numbers.tolist(), *middles.tolist())]
    texts += [f"{decimal.Decimal(x):.19g}" for x in middles.tolist()] + ["5e-324", "1e-400"]
    texts += [f"{x:.{at % 20}f}" for at, x in enumerate(chance.normal(size=2000).tolist())]
    expected = np.array([float(text) for text in texts])
    for want, dtype in ((f.WANT_FLOAT64, np.float64), (f.WANT_FLOAT32, np.float32)):
        found = casts.parse(pa.array(texts), Cast(want)).values.to_pylist()
        assert found == expected.astype(dtype).tolist()


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S.%f%z",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y",
        "%d-%b-%Y %I:%M:%S %p",
        "%B %d, %Y",
    ],
)
def test_times_are_those_of_strptime(either_backend, layout):
    chance, start = random.Random(layout), datetime.datetime(1000, 1, 2)
    texts, expected = [], []
    for _ in range(500):
        zone = datetime.timezone(datetime.timedelta(minutes=chance.randint(-720, 840)))
        moment = start + datetime.timedelta(days=chance.uniform(0, 3_200_000))
        texts.append(moment.replace(tzinfo=zone).strftime(layout))
        read = datetime.datetime.strptime(texts[-1], layout)
        since = read.replace(tzinfo=read.tzinfo or datetime.UTC) - datetime.datetime.fromtimestamp(
            0, datetime.UTC
        )
        expected.append(since // datetime.timedelta(microseconds=1))
    assert casts.parse(pa.array(texts), Cast(f.WANT_MICROS)).values.to_pylist() == expected


def test_the_kernel_refuses_buffers_that_are_too_short():
    offsets, out, bits = struct.pack("3i", 0, 1, 9), bytearray(64), bytearray(1)
    for column, rows, values in [
        ((f.LAYOUT_TEXT, None, offsets, b"12", 0), 2, out),
        ((f.LAYOUT_TEXT, None, offsets, b"123456789", 1), 2, out),
        ((f.LAYOUT_TEXT, b"", offsets, b"123456789", 0), 2, out),
        ((f.LAYOUT_INT64, None, None, bytes(15), 0), 2, out),
        ((f.LAYOUT_INT64, None, None, bytes(16), 0), 2, bytearray(16)),
    ]:
        with pytest.raises(ValueError, match=r"too short|outside"):
            backend.KERNEL.scan_cells([column], [Cast(0)], rows, 0, values, bits, bytearray())
