"""Any options on any column either work, and work the same when pinned, or fail in our words."""

import datetime
import decimal
import random

import pyarrow as pa
import pytest

from beam_tfrecord.errors import Error
from beam_tfrecord.job.model import Job
from tests.features.harness import csv, parquet, run

CELLS = [
    ["1", "", "3"],
    ["1.5", "NA", "-2"],
    ["a", "", "b|c"],
    ["", "", ""],
    ["true", "false", ""],
    ["2024-01-31", "", "2024-10-27 02:30"],
    ["10:00:00", "", "23:59:59"],
    ["[1, 2]", "[]", "[3,"],
    ["[[1], [2]]", "['a' 'b']", "NA"],
    ["1|2", "3", "|"],
    ["18446744073709551615", "1", "2"],
    ["1e300", "1,5", "007"],
]
ARRAYS = [
    pa.array([1, None, -3], pa.int8()),
    pa.array([2**64 - 1, 0, None], pa.uint64()),
    pa.array([0.5, float("nan"), 1e300]),
    pa.array([0.5, None, 2], pa.float32()),
    pa.array([True, None, False]),
    pa.array([decimal.Decimal("1.500"), None, decimal.Decimal(2)]),
    pa.array(["1|2", None, ""]).dictionary_encode(),
    pa.array([b"\xff|\xfe", b"[\xff]", None]),
    pa.array(["1", "[1, 2]", None], pa.string_view()),
    pa.array([1, None, 2**62], pa.timestamp("ns", "UTC")),
    pa.array([datetime.date(2024, 1, 31), None, datetime.date(1, 1, 1)]),
    pa.array([5, None, -5], pa.duration("s")),
    pa.nulls(3),
    pa.array([[1, None], None, []]),
    pa.array([["a", "1"], ["b|c"], None]),
    pa.array([[], None, [None]]),
    pa.array([[0.5, 1], None, [2, 3]], pa.list_(pa.float32(), 2)),
    pa.array([[[1], None], None, [[2], [3]]]),
    pa.array([[[["a"]], []], None, [None]]),
]
OPTIONS = {
    "type": ["int64", "float", "bytes"],
    "columns": [["x", "y"], ["x"]],
    "default": [0, 1.5, "a", "", [], [1, 2], "2024-01-01", "nan"],
    "required": [True],
    "shape": [[], [1], [2], [2, 1]],
    "raw": ["uint8", "float32"],
    "separator": ["|", " "],
    "time": [{}, "epoch_s", "%Y-%m-%d", "%Y%j", {"zone": "Europe/Berlin", "unit": "ns"}],
    "read_file": [{}],
    "clip": [[0, 2], [0.5, None]],
    "log1p": [True],
    "scale": ["zscore", "minmax"],
    "classes": ["auto", ["1", "a"], [1, 3]],
    "vocabulary": [{}],
    "hash_buckets": [5],
    "boundaries": [[0, 2]],
}
STORED = {"int64": pa.types.is_int64, "float": pa.types.is_float32}


def random_case(chance):
    def batch():
        make, pool = chance.choice([(csv, CELLS), (parquet, ARRAYS)])
        return make(x=chance.choice(pool), y=chance.choice(pool))

    keys = chance.sample(sorted(OPTIONS), chance.choice((0, 1, 1, 2, 2, 3)))
    features = {"x": {key: chance.choice(OPTIONS[key]) for key in keys}}
    job = chance.choice(
        [
            {"features": features},
            {"features": features, "split": {"column": "x", "before": {"train": "2"}}},
            {"features": {}, "feature_lists": features},
            {"feature_lists": features, "group": {"key": "y"}},
        ]
    )
    return job, [batch() for _ in range(chance.choice((1, 1, 2)))]


def outputs(result):
    lists = [result.steps(name) for name in result.spec.feature_lists or ()]
    return repr([[result[name] for name in result.spec.features], lists, list(result.bad)])


def check(keys, batches):
    try:
        job = Job(**keys)
        result = run(*batches, job=job)
    except Error:
        return False
    assert all(result.bad.values()) and result.hints.keys() == result.bad.keys()
    assert job.group or len(result.records) == 3 * len(batches) - len(result.bad)
    for built in result.built:
        for name, array in (built.features | built.feature_lists).items():
            kind = array.type
            while hasattr(kind, "value_field"):
                kind = kind.value_type
            expected = {name for name, test in STORED.items() if test(kind)} or {"bytes"}
            assert {result.info[name].type} == expected or array.null_count == len(array)
    pinned = run(*batches, job=Job(**result.pinned.to_dict()))
    assert (outputs(pinned), pinned.info) == (outputs(result), result.info)
    return True


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_random_options_on_random_columns(seed):
    chance = random.Random(seed)
    assert sum(check(*random_case(chance)) for _ in range(400)) > 100
