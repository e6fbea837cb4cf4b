"""Each option of a feature, on CSV text and on Parquet's types."""

import datetime
import random
import struct
import zoneinfo

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.features.literals import parse_cutoff
from tests.features.harness import csv, f32, one, parquet, run

MISSING_ELEMENT = "an element of the list is missing"


@pytest.mark.parametrize(
    ("cells", "feature", "expected"),
    [
        (["1", "", "NA"], {"default": 0}, [1, 0, 0]),
        (["1", ""], {"default": "0.0"}, [1, 0]),
        (["1", ""], {"default": 0.5}, [1.0, 0.5]),
        (["0,5", ""], {"default": 1.234}, f32(0.5, 1.234)),
        (["", ""], {"default": 7}, [7, 7]),
        (["a", ""], {"default": ""}, [b"a", b""]),
        (["a", ""], {"default": 0}, [b"a", b"0"]),
        (["true", ""], {"default": False}, [1, 0]),
        (["1.5", ""], {"default": "nan"}, [1.5, float("nan")]),
        (["1970-01-03", ""], {"time": {"unit": "day"}, "default": "1970-01-02"}, [2, 1]),
        (["1970-01-01", ""], {"default": -1}, [0, -1]),
        (pa.array([float("nan"), None, 0.0]), {"default": -1}, [-1.0, -1.0, 0.0]),
        (pa.array(["", None]).dictionary_encode(), {"default": "?"}, [b"", b"?"]),
        (pa.array([[1, None], None, []]), {"default": 9}, [[1, 9], [9], []]),
        (pa.array([[1], None]), {"default": []}, [[1], []]),
        (pa.array([None, [1, 2]]), {"default": 0, "shape": [2]}, [[0, 0], [1, 2]]),
        (pa.array([None, [1, 2], None]), {"default": [5, 6]}, [[5, 6], [1, 2], [5, 6]]),
        (pa.array([[[1], None], None]), {"default": 0, "shape": [2, 1]}, [[1, 0], [0, 0]]),
        (["a|b", "c", "", "NA"], {"separator": "|"}, [[b"a", b"b"], [b"c"], None, [b"NA"]]),
        (["1|2", "3", "NA"], {"separator": "|"}, [[1, 2], [3], None]),
        (pa.array(["1::2", ""]), {"separator": "::"}, [[1, 2], []]),
        ([" a  b\tc "], {"separator": " "}, [[b"a", b"b", b"c"]]),
        (["1||3"], {"separator": "|", "default": 0}, [[1, 0, 3]]),
        (
            ["[1, 2.5]", "[ 1e1  2. ]", "[]", "", "3"],
            "float",
            [[1.0, 2.5], [10.0, 2.0], [], None, [3.0]],
        ),
        (pa.array(["[1,234]"]), "int64", [[1, 234]]),
        (["[[1, 2], [3, 4]]", "[[5 6]\n [7 8]]"], {"shape": [2, 2]}, [[1, 2, 3, 4], [5, 6, 7, 8]]),
        (
            ['["a,b", "\\u00e9"]', "['it\\'s' 'é']", "[a, b]"],
            {"shape": [2]},
            [[b"a,b", "é".encode()], [b"it's", "é".encode()], [b"a", b"b"]],
        ),
        (["1,5"], {"type": "float", "shape": [1]}, [1.5]),
        (["[1, 2]", ""], {"raw": "int16"}, [b"\1\0\2\0", None]),
        (["0.1"], {"raw": "float64"}, [struct.pack("<d", 0.1)]),
        (pa.array([[0.5], []]), {"raw": "float16"}, [struct.pack("<e", 0.5), b""]),
        (["-5", "3", "70", ""], {"clip": [0, 10]}, [0, 3, 10, None]),
        ([str(2**62 + 1)], {"clip": [None, 1e30]}, [2**62 + 1]),
        (["-5", "3"], {"clip": [0.5, None]}, [0.5, 3.0]),
        (["1e300"], {"clip": [None, 1]}, [1.0]),
        (
            ["-5", "3", ""],
            {"clip": [0, None], "log1p": True, "default": 1},
            f32(0, np.log(4), np.log(2)),
        ),
        (["17", "18", "", "70"], {"boundaries": [18, 65]}, [0, 1, None, 2]),
        (["b", "a", ""], {"classes": ["b", "a"]}, [0, 1, None]),
        (["01", "2"], {"type": "int64", "classes": [2, 1]}, [1, 0]),
        (pa.array([True, False]), {"classes": ["false", "true"]}, [1, 0]),
        (["1", "2"], {"classes": ["x", 2, 1]}, [2, 1]),
        (["31.01.70 1:02"], {"time": {"format": "%d.%m.%y %H:%M", "unit": "s"}}, [2595720]),
        (pa.array([19700102]), {"time": {"format": "%Y%m%d", "unit": "day"}}, [1]),
        (["1970-032", "NA"], {"time": {"format": "%Y-%j", "unit": "day"}}, [31, None]),
        (["1h02"], {"time": {"format": "%Hh%M", "unit": "s"}}, [3720]),
        (["1700000000.123456", "-1", ""], {"time": "epoch_s"}, [1700000000123456, -(10**6), None]),
        (pa.array([1999]), {"time": {"format": "epoch_ms", "unit": "s", "zone": "Japan"}}, [1]),
        (["1970-01-01 09:00", "1970-01-01 00:00Z"], {"time": {"zone": "Asia/Tokyo"}}, [0, 0]),
        (pa.array([32400], pa.timestamp("s")), {"time": {"zone": "Asia/Tokyo"}}, [0]),
        (pa.array([0], pa.timestamp("s", "UTC")), {"time": {"zone": "Asia/Tokyo"}}, [0]),
        (["1970-01-02"], {"time": {"zone": "Asia/Tokyo", "unit": "day"}}, [1]),
        (["1969-12-31 23:59:59.5"], {"time": {"unit": "s"}}, [-1]),
    ],
)
def test_values(cells, feature, expected):
    result = one(cells, feature)
    assert (repr(result["x"]), result.bad) == (repr(expected), {})
    batch = parquet(x=cells) if isinstance(cells, pa.Array) else csv(x=cells)
    pinned = run(batch, job=result.pinned)
    assert (pinned.records, pinned.info, pinned.pinned) == (
        result.records,
        result.info,
        result.pinned,
    )


@pytest.mark.parametrize(
    ("cells", "feature", "reason"),
    [
        (["1", "NA"], {"required": True}, "the value is missing, and the feature is required"),
        (pa.array([[1], [2, None]]), {}, MISSING_ELEMENT),
        (pa.array([[[1]], [None]]), {}, MISSING_ELEMENT),
        (["a", "a||b"], {"separator": "|"}, MISSING_ELEMENT),
        (["1|2", "1|x"], {"separator": "|", "type": "int64"}, '"x" is not an int64'),
        (["1", "[1, 2]"], "int64", '"[1, 2]" is not an int64'),
        (["[1]", "[[1], [2]]"], "int64", '"[1]" is not an int64'),
        (["[1, 2]", "[1]"], {"shape": [2]}, "the list has 1 value where the shape [2] needs 2"),
        (
            pa.array([[[1, 2], [3, 4]], [[1, 2, 3], [4]]]),
            {"shape": [2, 2]},
            "the list has 3 values where the shape [2, 2] needs 2",
        ),
        (
            ["[[1,2],[3,4]]", "[[1,2,3],[4]]"],
            {"type": "int64", "shape": [2, 2]},
            '"[1" is not an int64',
        ),
        (["255", "256"], {"raw": "uint8"}, "256 does not fit uint8"),
        (["1", "-1"], {"raw": "uint8"}, "-1 does not fit uint8"),
        (["1", "1.5"], {"raw": "int32"}, '"1.5" is not an int64'),
        (pa.array([1, 2**64 - 1], pa.uint64()), {"raw": "int8"}, f"{2**64 - 1} does not fit int8"),
        (["1", "70000"], {"raw": "float16"}, "70000.0 does not fit float16"),
        (["0", "-1"], {"log1p": True}, "-1.0 has no log1p, as it is not above -1"),
        (["1", "oops"], {"clip": [0, 1]}, '"oops" is not an int64'),
        (["a", "c"], {"classes": ["a", "b"]}, '"c" is not one of the classes "a", "b"'),
        (["2024-01-31", "soon"], {"time": {}}, '"soon" is not a date or time'),
        (
            ["28.02.2023", "29.02.2023"],
            {"time": "%d.%m.%Y"},
            '"29.02.2023" is not a time in the format "%d.%m.%Y"',
        ),
        (["1", "1e17"], {"time": "epoch_s"}, '"1e17" is not a time in the format "epoch_s"'),
        (
            ["2024-01-31", "2300-01-01"],
            {"time": {"unit": "ns"}},
            '"2300-01-01" is too far from 1970 to count in ns',
        ),
        (
            ["2024-03-31 01:30", "2024-03-31 02:30"],
            {"time": {"zone": "Europe/Berlin"}},
            '"2024-03-31 02:30" is a time that Europe/Berlin skipped',
        ),
    ],
)
def test_bad_rows(cells, feature, reason):
    result = one(cells, feature)
    assert result.bad == {1: reason}
    assert len(result.records) == 1


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"])
@pytest.mark.parametrize("layout", ["%d %B %Y, %I.%M.%S %p", "%a %Y%m%d%H%M%S"])
def test_formats_and_zones_are_those_of_python(zone, layout):
    chance, place = random.Random(zone), zoneinfo.ZoneInfo(zone)
    seconds = [chance.randrange(-(2**31), 2**32) for _ in range(300)]
    seconds += range(1_500_000_000, 1_532_000_000, 9_001)
    local = [datetime.datetime.fromtimestamp(second, place) for second in seconds]
    result = one(
        [at.strftime(layout) for at in local],
        {"time": {"format": layout, "zone": zone, "unit": "s"}},
    )
    assert result["x"] == [int(at.replace(fold=0).timestamp()) for at in local]


def test_an_hour_that_occurs_twice_gets_a_warning():
    (warning,) = one(["2024-10-27 02:30"], {"time": {"zone": "Europe/Berlin"}}).warnings
    assert "local times that occur twice" in warning


def test_packed_columns():
    batch = csv(b=["1", "", "", "7"], a=["2", "", "4", "x"], c=["3.5", "", "5", "9"])
    result = run(batch, features={"x": {"columns": "*", "type": "float"}})
    assert (result["x"], result.info["x"].shape) == ([[1.0, 2.0, 3.5], None], (3,))
    assert result.bad == {
        2: 'the value is missing, and feature "x" packs it',
        3: '"x" is not a float',
    }
    assert sorted(fault.column for fault in result.built[0].faults) == ["a", "b"]
    filled = run(batch, features={"x": {"columns": ["c", "b"], "default": [-1, -2]}})
    assert filled["x"] == [[3.5, 1.0], [-1.0, -2.0], [5.0, -2.0], [9.0, 7.0]]
    mixed = run(batch, features={"x": {"columns": ["b", "a"], "default": "?"}})
    assert mixed["x"][::3] == [[b"1", b"2"], [b"7", b"x"]]


def test_a_pack_widens_as_a_whole_and_takes_absent_columns_as_missing():
    feature = {"x": {"columns": ["a", "b"], "default": 0}}
    result = run(csv(a=["1"], b=["2"]), parquet(a=[3]), csv(a=["4"], b=["0.5"]), features=feature)
    assert repr(result["x"]) == repr([[1.0, 2.0], [3.0, 0.0], [4.0, 0.5]])


def test_lists_of_lists_in_an_example():
    result = run(parquet(x=[[[["a"], []], [["b", "c"]]], None, []]))
    assert result["x.values"] == [[b"a", b"b", b"c"], None, []]
    assert result["x.row_lengths_0"] == [[2, 1], None, []]
    assert result["x.row_lengths_1"] == [[1, 0, 2], None, []]


def test_a_tensor_keeps_its_shape():
    batch = parquet(x=pa.array([range(6)], pa.list_(pa.int64(), 6)))
    assert run(batch, shapes={"x": (3, 2)}).info["x"].shape == (3, 2)
    result = run(batch, shapes={"x": (3, 2)}, feature_lists={"x": {}})
    assert (result.steps("x"), result.info["x"].shape) == ([[[0, 1], [2, 3], [4, 5]]], (2,))


@pytest.mark.parametrize(
    ("cells", "feature", "expected", "shape"),
    [
        ([[1, 2], None, []], {}, [[1, 2], None, []], ()),
        ([[1, None]], {"default": 0}, [[1, 0]], ()),
        ([5, None], {}, [[5], None], ()),
        (["a b"], {"separator": " ", "classes": ["b", "a"]}, [[1, 0]], ()),
        ([[[1], None, []]], {}, [[[1], None, []]], None),
        ([[[1, 2], None]], {"shape": [2], "default": 0}, [[[1, 2], [0, 0]]], (2,)),
        ([[1, 2, 3, 4], [1]], {"shape": [2]}, [[[1, 2], [3, 4]]], (2,)),
        ([[[1, 2], None]], {"raw": "uint8"}, [[[b"\1\2"], None]], None),
        ([[1, 2]], {"raw": "uint8"}, [[b"\1", b"\2"]], ()),
    ],
)
def test_feature_lists(cells, feature, expected, shape):
    result = run(parquet(x=cells), feature_lists={"x": feature})
    assert (result.steps("x"), result.info["x"].shape) == (expected, shape)
    assert len(result.records) == len(expected)


def test_with_a_group_a_row_is_a_step_and_keys_are_exact():
    batch = csv(u=["007", "7"], t=["2024-01-31", ""], n=["0.1", "-0.0"], x=["1", ""], v=["1|2", ""])
    result = run(
        batch,
        feature_lists={"x": {}, "v": {"separator": "|"}},
        group={"key": "u", "order_by": ["-t", "n"]},
    )
    assert (result.steps("x"), result.steps("v")) == ([1, None], [[1, 2], None])
    assert result.built[0].keys == {
        "u": pa.array([b"007", b"7"], pa.large_binary()),
        "t": pa.array([datetime.datetime(2024, 1, 31), None], pa.timestamp("us")),
        "n": pa.array([0.1, 0.0]),
    }


def test_a_key_and_its_cutoff_follow_the_feature():
    time = {"format": "%d.%m.%Y", "zone": "Asia/Tokyo", "unit": "s"}
    split = {"column": "t", "before": {"train": "2025-01-01"}}
    result = run(csv(t=["01.01.2025"]), features={"at": {"column": "t", "time": time}}, split=split)
    key = result.built[0].keys["t"]
    assert key.to_pylist() == [datetime.datetime(2024, 12, 31, 15)]
    for text in ("2025-01-01", "01.01.2025", "2024-12-31T15:00Z"):
        assert parse_cutoff(result.spec, "t", text, key.type) == key[0]


def test_cutoffs_on_numbers():
    result = run(csv(t=["1", "soon"]), split={"column": "t", "before": {"train": "2.5"}})
    assert result.bad == {1: '"soon" is not an int64'}
    assert parse_cutoff(result.spec, "t", "2.5", pa.int64()).as_py() == 3
    assert parse_cutoff(result.spec, "t", "0.1", pa.float64()).as_py() == 0.1
    for text, like in [
        ("2025-01-01", pa.int64()),
        ("5", pa.timestamp("us")),
        ("01/02/2025", pa.timestamp("us")),
    ]:
        with pytest.raises(ValueError, match="the column holds"):
            parse_cutoff(result.spec, "t", text, like)
