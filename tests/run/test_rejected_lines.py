"""`rejected/*.jsonl` is built by columns, and must be what `json.dumps` makes of each row."""

import base64
import datetime
import decimal
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import beam_tfrecord as bt
from beam_tfrecord.codec import backend
from beam_tfrecord.errors import show
from beam_tfrecord.run import rejected_lines
from beam_tfrecord.table import arrays
from beam_tfrecord.table.cells import texts

pytestmark = pytest.mark.kernel

TEXTS = st.text() | st.text(st.sampled_from('a"\\\n\x7fé\xa0😀'), min_size=78, max_size=83)
BYTES = st.binary() | TEXTS.map(str.encode)
KINDS = [
    (pa.string(), TEXTS),
    (pa.string_view(), TEXTS),
    (pa.dictionary(pa.int32(), pa.string()), TEXTS),
    (pa.large_binary(), BYTES),
    (pa.binary(3), st.binary(min_size=3, max_size=3)),
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float16(), st.floats(width=16)),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.bool_(), st.booleans()),
    (pa.date32(), st.dates()),
    (pa.decimal128(20, 9), st.integers(-999, 10**12).map(lambda n: decimal.Decimal(n).scaleb(-9))),
]


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, str | int | None) else str(value)


def as_json(array):
    return texts.rows_of([texts.TextColumn("", array)], "", len(array)).to_pylist()


@st.composite
def columns(draw, deepest=2, nulls=True):
    kind, values = draw(st.sampled_from(KINDS))
    values = values | st.none() if nulls else values
    for _ in range(draw(st.integers(0, deepest))):
        kind, values = pa.list_(kind), st.lists(values, max_size=3) | st.none()
    return pa.array(draw(st.lists(values, min_size=1, max_size=6)), kind)[draw(st.integers(0, 1)) :]


@given(column=columns())
def test_cells_are_written_as_json_dumps_writes_them(either_backend, column):
    assert as_json(column) == [json.dumps(plain(cell)).encode() for cell in column.to_pylist()]


def test_floats_of_every_size_are_written_as_python_writes_them():
    anything = np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64).view(np.float64)
    round_ones = [float(f"{m}e{e}") for m in (0, 1, -1, 15, 123456) for e in range(-330, 310)]
    numbers = [*anything.tolist(), *round_ones, *(2.0**n for n in range(-1074, 1024)), -0.0]
    assert as_json(pa.array(numbers)) == [json.dumps(plain(each)).encode() for each in numbers]


@given(column=columns(deepest=0, nulls=False))
@example(column=pa.array([b"\xc3", b"\xa9"]))
@example(column=pa.array(["\n" * 81, "é" * 81, "é" * 80, "\\"]))
def test_a_column_is_shown_as_each_of_its_values_is(column):
    expected = [show(arrays.value_at(column, at)).encode() for at in range(len(column))]
    assert texts.shown(column).to_pylist() == expected


def test_the_kernel_refuses_an_output_that_is_too_short():
    column = (1, None, np.array([0, 10]), bytes(10), 0)
    with pytest.raises(ValueError, match="too short"):
        backend.KERNEL.json_rows([column], [(b"", 0)], b"", 1, bytearray(61), bytearray(8))


def written(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("rejected/*.jsonl")))


def lines(path, *rows):
    keys = ("line", "column", "reason", "row")
    records = ({"file": str(path), **dict(zip(keys, row, strict=True))} for row in rows)
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_bad_cells_and_bad_widths_are_listed_in_order(here, monkeypatch, encoding, chunk_bytes):
    monkeypatch.setattr(rejected_lines, "_CHUNK_BYTES", chunk_bytes)
    text = 'n,é\r\n1,a\r\nx\t,"b\nç"\r\nseul é\r\n2,\r\n1.5,\r\n3,b,c\r\n4,d\r\n'
    (path := here / "é.csv").write_bytes(text.encode(encoding))
    features = {"n": "int64", "é": {"required": True}}
    bt.convert(str(path), "out", csv={"encoding": encoding}, features=features, max_bad_rows=5)
    assert written(here / "out") == lines(
        path,
        (3, "n", '"x\\t" is not an int64', {"n": "x\t", "é": "b\nç"}),
        (5, None, "the row has 1 cell where the table has 2 columns", "seul é"),
        (6, "é", "the value is missing, and the feature is required", {"n": "2", "é": None}),
        (7, "n", '"1.5" is not an int64', {"n": "1.5", "é": None}),
        (8, None, "the row has 3 cells where the table has 2 columns", "3,b,c"),
    )


def test_each_row_has_its_own_value_and_length_in_its_reason(here):
    day = datetime.date(2025, 1, 1)
    rows = {
        "label": [0, 7, 9, 1, 1, 1, 0],
        "v": [[0.5, 1e16]] * 3 + [[], [1e-5, math.inf, 2.0], [0.5, 1.0], [0.5, 1.0]],
        "day": [day] * 5 + [day.replace(2030), day.replace(2031)],
    }
    pq.write_table(pa.table(rows), path := here / "in.parquet")
    features = {"label": {"classes": [0, 1]}, "v": {"shape": [2]}}
    split = {"column": "day", "before": {"train": "2026-01-01"}}
    bt.convert(str(path), "out", features=features, split=split, max_bad_rows=6)
    faults = [
        ("label", '7 is not one of the classes "0", "1"'),
        ("label", '9 is not one of the classes "0", "1"'),
        ("v", "the list has 0 values where the shape [2] needs 2"),
        ("v", "the list has 3 values where the shape [2] needs 2"),
        ("day", "2030-01-01 00:00:00.000000 is not before any cut-off"),
        ("day", "2031-01-01 00:00:00.000000 is not before any cut-off"),
    ]
    assert written(here / "out") == lines(
        path,
        *(
            (at + 1, *fault, {name: plain(cells[at]) for name, cells in rows.items()})
            for at, fault in enumerate(faults, 1)
        ),
    )
