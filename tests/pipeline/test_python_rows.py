"""Rows from memory: dicts, DataFrames and Arrow tables, through `convert` and the transforms."""

import datetime
import decimal
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.timestamp import MAX_TIMESTAMP, Duration, Timestamp

import beam_tfrecord as bt
from beam_tfrecord.pipeline import write as writing
from beam_tfrecord.protos import Example, SequenceExample
from beam_tfrecord.run import distributed
from tests import judge
from tests.pipeline.test_transforms import run, with_handler

NAN = float("nan")
ROWS = []


def of(*rows):
    """The rows themselves, which need not survive pickling."""
    ROWS[:] = rows
    return lambda pipeline: pipeline | beam.Create([0]) | beam.FlatMap(given)


def given(_):
    return list(ROWS)


@pytest.fixture(params=["together", "apart"])
def batching(request, monkeypatch):
    if request.param == "apart":
        monkeypatch.setattr(writing, "_BATCH_BYTES", 1)


def write(rows, *args, path="out", **settings):
    run(lambda pipeline: of(*rows)(pipeline) | bt.WriteToDataset(path, *args, **settings))
    judge.assert_whole(path)
    return unordered(judge.records(path))


def encode(rows, features):
    records = run(lambda pipeline: of(*rows)(pipeline) | bt.EncodeExamples(features))
    return unordered(map(judge.example, records))


def unordered(records):
    return sorted(records, key=lambda record: repr(sorted(record.items())))


def remarks(path="out"):
    last = judge.manifest(path)["runs"][-1]
    return [*last.get("notes", []), *last.get("warnings", [])]


def test_large_integers_are_uint64_as_from_parquet(here, batching):
    rows = [
        {"id": 1, "ids": [2], "s": {"id": 3}},
        {"id": 2**63, "ids": [4, 2**64 - 1], "s": {"id": 2**63 + 5}},
    ]
    expected = unordered(
        [
            {"id": [1], "ids": [2], "s.id": [3]},
            {"id": [-(2**63)], "ids": [4, -1], "s.id": [5 - 2**63]},
        ]
    )
    assert write(rows) == expected
    assert encode(rows, {"id": "int64", "ids": "int64", "s": "int64"}) == expected
    run(lambda pipeline: pipeline | bt.ReadFromDataset("out") | bt.WriteToDataset("copy"))
    assert unordered(judge.records("copy")) == expected
    assert judge.manifest("copy")["features"] == judge.manifest("out")["features"]
    assert sorted(bt.Dataset("copy").to_arrow()["id"].to_pylist()) == [1, 2**63]


def test_a_data_frame_may_hold_large_integers_as_objects(here):
    frame = pd.DataFrame(
        {"id": pd.Series([1, None, 2**63], dtype=object), "ids": [[2**63], [], [1]]}
    )
    assert bt.convert(frame, "out").to_arrow().to_pydict() == frame.to_dict("list")


@pytest.mark.parametrize("values", [[1, 2**64], [-1, 2**63], [5, -(2**63) - 1]])
def test_integers_that_no_type_holds_become_text_with_a_word(here, batching, values):
    assert write([{"n": n} for n in values]) == unordered({"n": [b"%d" % n]} for n in values)
    (remark,) = remarks()
    assert "is text" in remark and " in the rows" in remark


def test_a_declared_type_takes_an_integer_beyond_64_bits_or_makes_it_a_bad_row(here, batching):
    rows = [{"n": 2**70}, {"n": 5}, {"n": 10**80}]
    assert write(rows, {"n": "int64"}, max_bad_rows=2) == [{"n": [5]}]
    features = {"n": "bytes", "x": {"column": "n", "type": "float"}}
    assert encode(rows[:1], features) == [{"n": [b"%d" % 2**70], "x": [2.0**70]}]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"shape": [2]}, {}),
        ({"shape": [2], "default": 7}, {"x": [7, 7]}),
        ({"shape": [2, 2], "default": [[1, 2], [3, 4]]}, {"x": [1, 2, 3, 4]}),
        ({"default": [1, 2]}, {"x": [1, 2]}),
        ({"default": []}, {"x": []}),
    ],
)
def test_nothing_but_nulls_can_be_lists(here, spec, expected):
    features = {"x": {"type": "int64", **spec}}
    assert encode([{"x": None}, {}], features) == [expected] * 2
    assert write([{"x": None}], features) == [expected]
    bt.convert(pd.DataFrame({"x": [None]}), "frame", features=features)
    assert judge.records("frame") == [expected]


def test_a_missing_struct_gets_its_default_under_the_names_of_its_fields(here, batching):
    rows = [{"s": None}, {"s": {"x": 1, "y": 2}}, {"s": {"y": 3}}]
    expected = unordered({"s.x": [x], "s.y": [y]} for x, y in [(0, 0), (1, 2), (0, 3)])
    filled = {"type": "int64", "default": 0}
    assert write(rows, {"s": filled}) == expected
    assert list(judge.manifest("out")["features"]) == ["s.x", "s.y"]
    assert write(rows[:1], mode="append") == unordered([*expected, {"s.x": [0], "s.y": [0]}])
    assert remarks() == []
    assert encode(rows, {"s.x": filled, "s.y": filled}) == expected
    typed = pa.table({"s": pa.nulls(1, pa.struct({"x": pa.int64()}))})
    assert encode([typed], {"s": filled}) == [{"s.x": [0]}]


def test_a_list_of_structs_keeps_its_parts_in_line_across_batches(here, batching):
    rows = [{"s": []}, {"s": [{"x": 1}, {"x": 2}]}, {"s": [{"x": 3, "y": 4}]}, {"s": None}]
    assert write(rows, {"s": {"type": "int64", "default": 0}}) == unordered(
        [{"s.x": [], "s.y": []}, {"s.x": [1, 2], "s.y": [0, 0]}, {"s.x": [3], "s.y": [4]}, {}]
    )


def test_a_missing_tensor_in_a_batch_of_its_own_keeps_the_shape(here):
    vectors = pa.table({"v": pa.array([[1, 2], None], pa.list_(pa.int64(), 2))})
    found = write([vectors, {"v": None, "n": 5}], {"v": {"default": 0}, "n": {}})
    assert found == unordered([{"v": [1, 2]}, {"v": [0, 0]}, {"v": [0, 0], "n": [5]}])


class Inner(NamedTuple):
    x: int
    lock: object


UNREAD = [
    {"features": {"n": "int64", "s.x": "int64"}},
    {"features": {"n*": "int64", "s.?": "int64"}},
    {"exclude": ["lock", "odd", "s.lock"]},
    {"exclude": ["*lock", "o*"]},
]


def with_objects(n):
    odd = [[1], "a", {1: 2}, {}][n]
    return {"n": n, "lock": object(), "odd": odd, "s": {"x": n, "lock": object()}}


@pytest.mark.parametrize("settings", UNREAD)
def test_unread_fields_of_rows_may_hold_anything(here, batching, settings):
    rows, expected = list(map(with_objects, range(4))), [{"n": [n], "s.x": [n]} for n in range(4)]
    assert write(rows, **settings) == expected
    assert write(rows, mode="append") == unordered(expected * 2)
    if "features" in settings:
        assert encode(rows, settings["features"]) == expected


@pytest.mark.parametrize("settings", UNREAD)
def test_unread_columns_of_tables_may_hold_anything(here, settings):
    frame = pd.DataFrame(map(with_objects, range(4)))
    spans = pa.array([pa.MonthDayNano([1, 2, 3])])
    struct = pa.StructArray.from_arrays([pa.array([9]), spans], ["x", "lock"])
    table = pa.table({"n": [9], "lock": spans, "odd": [{}], "s": struct})
    bt.convert(frame, "out", **settings)
    bt.convert(table, "out", mode="append")
    bt.convert(frame, "out", mode="append")
    bt.convert(table, "table", **settings)
    assert write([table], path="piped", **settings) == judge.records("table")
    numbers = [0, 1, 2, 3, 9, 0, 1, 2, 3]
    assert unordered(judge.records("out")) == unordered({"n": [n], "s.x": [n]} for n in numbers)


def test_a_column_that_is_read_and_has_no_form_is_named(here):
    table = pa.table({"n": [1], "span": pa.array([pa.MonthDayNano([1, 2, 3])])})
    with pytest.raises(
        bt.DataError, match=r"""column "span" has the type(.|\n)*exclude=\['span'\]"""
    ):
        bt.convert(table, "out")


def test_rows_may_be_nested():
    rows = [{"a": beam.Row(x=1, lock=object()), "b": Inner(2, object())}]
    assert encode(rows, {"a.x": "int64", "b.x": "int64"}) == [{"a.x": [1], "b.x": [2]}]


UNFIT = [{"n": 1}, {"n": [1, "a"]}, {"n": 2}, {"n": 1j}]


@pytest.mark.parametrize("limit", [2, "50%"])
def test_rows_that_arrow_cannot_hold_are_bad_rows(here, batching, limit):
    assert write(UNFIT, max_bad_rows=limit) == [{"n": [1]}, {"n": [2]}]
    assert judge.manifest("out")["rows"] == {"read": 4, "written": 2, "rejected": 2}
    assert [(bad["file"], bad["column"], bad["row"]) for bad in judge.rejected("out")] == [
        (None, "n", {"n": [1, "a"]}),
        (None, "n", {"n": "1j"}),
    ]
    assert remarks() == []


@pytest.mark.parametrize("limit", [1, "49%"])
def test_rows_that_arrow_cannot_hold_count_towards_the_limit(here, limit):
    problem = r"""column "n": the value does not fit Arrow: \[1, 'a'\]: its values are of diff"""
    with pytest.raises(Exception, match=problem):
        write(UNFIT, max_bad_rows=limit)
    with pytest.raises(Exception, match=problem):
        with_handler(of(*UNFIT), bt.WriteToDataset("out", max_bad_rows=limit))
    assert not (here / "out/manifest.json").exists()


def test_a_handler_gets_each_bad_row_once_and_the_dataset_counts_it(here):
    _, bad = with_handler(of(*UNFIT, {"n": "x"}), bt.WriteToDataset("out", {"n": "int64"}))
    assert unordered(row for row, _ in bad) == unordered([UNFIT[1], UNFIT[3], {"n": "x"}])
    assert judge.manifest("out")["rows"] == {"read": 5, "written": 2, "rejected": 3}


def test_rows_that_are_all_unfit_are_an_error_that_says_why(here):
    with pytest.raises(Exception, match="no feature can be made of a Python object"):
        write([{"n": object()}])
    with pytest.raises(bt.DataError, match=r'^row 1, column "n": the value does not fit'):
        bt.convert(pd.DataFrame({"n": [object()]}), "out")


def test_cells_of_a_data_frame_that_arrow_cannot_hold_are_bad_rows(here):
    frame = pd.DataFrame(
        {
            "id": range(7),
            "n": ["n/a", 1, None, 2.5, object, 3, 4],
            "text": pd.Series(["a", "b", "c", "d", "e", "\udc80", "g"], dtype=object),
        }
    )
    with pytest.raises(bt.DataError, match=r'^row 1, column "n": .* most of the column is double'):
        bt.convert(frame, "out", max_bad_rows=2)
    bt.convert(frame, "out", max_bad_rows=3)
    assert judge.records("out") == [
        {"id": [1], "n": [1.0], "text": [b"b"]},
        {"id": [2], "text": [b"c"]},
        {"id": [3], "n": [2.5], "text": [b"d"]},
        {"id": [6], "n": [4.0], "text": [b"g"]},
    ]
    assert judge.manifest("out")["rows"] == {"read": 7, "written": 4, "rejected": 3}
    found = judge.rejected("out")
    assert [(bad["line"], bad["column"]) for bad in found] == [(1, "n"), (5, "n"), (6, "text")]
    assert found[0]["row"] == {"id": 0, "n": "n/a", "text": "a"}


def test_a_data_frame_does_not_cut_a_time_down_to_its_neighbours_date(here):
    days = [datetime.date(1970, 1, 1), datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 1, 5)]
    with pytest.raises(bt.DataError, match=r'^row 3, column "t"'):
        bt.convert(pd.DataFrame({"t": days}), "out")


@pytest.mark.parametrize(
    ("first", "rows", "settings", "problem"),
    [
        (None, [{"n": 1}, {"n": [1]}], {}, '"n" is int64 in some rows but list<item: int64> in'),
        (None, [{"t": "01/02/2024"}], {"features": {"t": {"time": {}}}}, 'the rows, column "t"'),
        ({"n": 1}, [{"other": 1}], {"mode": "append"}, "cannot append the rows"),
        ({"n": 1}, [{"n": [1]}], {"mode": "append"}, 'the rows: column "n" has lists'),
    ],
)
def test_no_error_cites_a_staged_file(here, first, rows, settings, problem):
    if first:
        write([first])
    with pytest.raises(Exception, match=problem) as caught:
        write(rows, **settings)
    assert ".parquet" not in str(caught.value)


def test_times_are_exact_whoever_made_them(here, batching):
    rows = [
        {"t": Timestamp(1.5), "d": Duration(2), "all": [Timestamp(micros=-1), None]},
        {"t": Timestamp(1, 7, 9), "d": pd.Timedelta(5), "all": [pd.Timestamp(9, tz="UTC")]},
    ]
    features = {name: {"time": {"unit": "ns"}, "default": 0} for name in rows[0]}
    expected = [
        {"t": [1_500_000_000], "d": [2 * 10**9], "all": [-1000, 0]},
        {"t": [10**9 + 7], "d": [5], "all": [9]},
    ]
    assert write(rows, features) == encode(rows, features) == expected
    assert write([{"t": MAX_TIMESTAMP}], path="end") == [{"t": [MAX_TIMESTAMP.micros]}]
    assert judge.manifest("end")["features"]["t"]["zone"] == "UTC"


def test_decimals_keep_their_own_digits(here):
    rows = [{"x": decimal.Decimal(text)} for text in ("1.25", "1.5")]
    assert write(rows, {"x": "bytes"}) == [{"x": [b"1.25"]}, {"x": [b"1.5"]}]


def test_files_that_rows_name_are_looked_for_in_the_working_directory(here):
    (here / "a.png").write_bytes(b"image")
    features, rows = {"path": {"read_file": {}}}, [{"path": "a.png"}]
    bt.convert(pa.Table.from_pylist(rows), "table", features=features)
    expected = [{"path": [b"image"]}]
    assert judge.records("table") == write(rows, features) == encode(rows, features) == expected
    with pytest.raises(bt.DataError, match=f"names no file in {here}\n"):
        bt.convert(pa.table({"path": ["b.png"]}), "other", features=features)


def test_ready_sequence_examples_are_such_without_lists_too(here):
    record = SequenceExample()
    record.context.feature["n"].int64_list.value.append(1)
    payload = record.SerializeToString()
    write([record])
    write([payload], mode="append")
    write([payload], None, {"steps": "float"}, path="declared")
    write([Example.FromString(payload)], path="plain")
    write([record], path="plain", mode="append")
    types = [judge.manifest(path)["record_type"] for path in ("out", "declared", "plain")]
    assert types == ["sequence_example", "sequence_example", "example"]
    assert bt.Dataset("out").to_arrow().to_pydict() == {"n": [1, 1]}


@pytest.mark.parametrize(
    ("spec", "is_fitted"),
    [
        ({"vocabulary": {}}, True),
        ({"classes": "auto", "default": "a"}, True),
        ({"hash_buckets": 9}, False),
        ({"default": "a"}, False),
    ],
)
def test_text_that_is_all_nan_is_missing(here, spec, is_fitted):
    features = {"id": "int64", "word": spec}
    bt.convert(pd.DataFrame({"id": [1, 2], "word": ["a", None]}), "train", features=features)
    missing = judge.records("train")[1]
    blank = pd.DataFrame({"id": [2], "word": [NAN]})
    pq.write_table(pa.table({"id": [2], "word": np.array([NAN])}), "blank.parquet")
    fitted = {"features": features, "fitted_from": "train" if is_fitted else None}
    for number, source in enumerate([blank, "blank.parquet"]):
        bt.convert(source, f"test{number}", **fitted)
        assert judge.records(f"test{number}") == [missing]
        bt.convert(source, "train", mode="append")
    assert write([{"id": 2, "word": NAN}], path="rows", **fitted) == [missing]
    assert judge.records("train").count(missing) == 3


@pytest.mark.parametrize(
    ("mode", "is_large"),
    [("in_memory", True), ("multi_threading", False), ("multi_threading", True)],
)
def test_reading_files_leaves_nothing_behind(here, monkeypatch, mode, is_large):
    if is_large:
        monkeypatch.setattr(distributed, "INLINE_BYTES", 0)
    (here / "a.csv").write_text("n\n1\n2\n")
    flags = [f"--temp_location={here / 'temp'}", f"--direct_running_mode={mode}"]
    with beam.Pipeline(FnApiRunner(), PipelineOptions(flags)) as pipeline:
        batches = pipeline | bt.ReadFromTabularFiles("a.csv")
        assert any(here.glob("temp/*/*")) == (is_large and mode != "in_memory")
        assert_that(batches | beam.Map(lambda batch: batch.to_pydict()), equal_to([{"n": [1, 2]}]))
    assert not any(here.glob("temp/*"))
