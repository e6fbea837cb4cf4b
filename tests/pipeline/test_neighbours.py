"""A row's record, or its being bad, does not depend on the rows that share its batch.

Only a default for fields that the job does not name must learn their names from other rows.
"""

import datetime
import decimal
import random

import numpy as np
import pandas as pd
import pytest
from apache_beam.utils.timestamp import Timestamp

import beam_tfrecord as bt
from beam_tfrecord.pipeline import write as writing
from tests import judge
from tests.pipeline.test_python_rows import encode, of, unordered
from tests.pipeline.test_transforms import with_handler

ABSENT = object()
NOON = datetime.datetime(2024, 1, 2, 12)
NUMBERS = [0, -1, 7, 10**12, 2**53 + 1, 2**63, 2**70, 0.5, 3.0, float("nan"), True, np.int32(4)]
NUMBERS += [decimal.Decimal("1.5"), decimal.Decimal("2.25"), 1j]
TEXTS = ["", "a", "5", "1.5", "NA", "yes", "2024-01-02", "09:30:15", "[1, 2]", b"\xff"]
TIMES = [NOON, NOON.date(), NOON.replace(tzinfo=datetime.UTC), pd.Timestamp(5), Timestamp(2)]
VECTORS = [[], [1, 2], [None, 2], [None, None], [0.5, 1], [2**63, 1], [1], [1, "a"], np.ones(2)]
STRUCTS = [{}, {"a": 1}, {"b": 2}, {"a": None, "b": 2**63}, {"a": 0.5, "c": object}]
LISTS_OF_STRUCTS = [[], [{"a": 1}], [{"b": 2}, {"a": 3}], [{"a": 1, "b": 2}], [None]]

# A field, its values, and a feature of it.
ANYWHERE = [
    ("int", NUMBERS + TEXTS, {"int": {"type": "int64", "default": 9}}),
    ("float", NUMBERS + TEXTS, {"float": "float"}),
    ("bytes", NUMBERS + TEXTS + TIMES, {"bytes": "bytes"}),
    ("token", ["a", "5", 5, float("nan")], {"token": {"hash_buckets": 99}}),
    ("time", [*TIMES, "2024-01-02", "09:30:15"], {"time": {"time": {"unit": "ms"}}}),
    ("shaped", VECTORS, {"shaped": {"type": "float", "shape": [2], "default": 0}}),
    ("list", VECTORS, {"list": {"type": "int64", "default": [8, 9]}}),
    ("s", STRUCTS, {"s.a": {"type": "float", "default": 1}, "s.b": "int64"}),
]
ENCODED = [*ANYWHERE, ("p1", [1, 2], {"p?": "int64"}), ("ls", LISTS_OF_STRUCTS, {"ls.a": "int64"})]
WRITTEN = [
    *ANYWHERE,
    ("p1", [1, 2], {"p?": {"type": "int64", "default": 3}}),
    ("t", STRUCTS[:4], {"t": {"type": "int64", "default": 0}}),
    ("ls", LISTS_OF_STRUCTS, {"ls": {"type": "int64", "default": 0}}),
    ("ll", [[], [[]], [[1], [2, 3]], [None]], {"ll": {"type": "int64", "default": 0}}),
]


def sample(seed, fields, count):
    """Features of three fields, and rows with them in any order."""
    chance = random.Random(seed)
    chosen = [fields[seed % len(fields)], *chance.sample(fields, 2)]
    features = {"id": "int64"} | {k: v for _, _, own in chosen for k, v in own.items()}
    rows = []
    for number in range(count):
        cells = [(name, chance.choice([*values, None, ABSENT])) for name, values, _ in chosen]
        chance.shuffle(cells)
        rows.append({"id": number} | {name: cell for name, cell in cells if cell is not ABSENT})
    return features, rows


def apart_and_together(monkeypatch, outcome):
    found = []
    for size in (1, 1 << 20):
        monkeypatch.setattr(writing, "_BATCH_BYTES", size)
        found.append(outcome(size))
    return found


@pytest.mark.parametrize("seed", range(10))
def test_encoding(monkeypatch, seed):
    features, rows = sample(seed, ENCODED, 60)

    def outcome(_):
        good, bad = with_handler(of(*rows), bt.EncodeExamples(features))
        return sorted(good), sorted(row["id"] for row, _ in bad)

    (good, bad), together = apart_and_together(monkeypatch, outcome)
    assert len(rows) - len(bad) == len(good) >= 5
    assert together == (good, bad)


@pytest.mark.parametrize("seed", range(12))
def test_writing(here, monkeypatch, seed):
    features, rows = sample(seed, WRITTEN, 40)

    def outcome(size):
        split = {"fractions": {"train": 0.5, "eval": 0.5}}
        write = bt.WriteToDataset(str(size), features, split=split)
        _, bad = with_handler(of(*rows), write)
        stored = judge.manifest(str(size))
        assert (stored["rows"]["read"], stored["rows"]["rejected"]) == (len(rows), len(bad))
        splits = [repr(unordered(judge.records(str(size), name))) for name in ("train", "eval")]
        return stored["features"], sorted(row["id"] for row, _ in bad), splits

    apart, together = apart_and_together(monkeypatch, outcome)
    assert len(rows) - len(apart[1]) >= 5
    assert together == apart


FILLED = {"type": "int64", "default": 0}
STRUCT = ({"x": 1, "y": 2}, {"s.x": [1], "s.y": [2]}, {"s.x": [0], "s.y": [0]})
NESTED = (
    [[1], [2, 3]],
    {"s.values": [1, 2, 3], "s.row_lengths_0": [1, 2]},
    {"s.values": [0], "s.row_lengths_0": [1]},
)


@pytest.mark.parametrize(("value", "record", "filled"), [STRUCT, NESTED])
def test_a_default_goes_under_the_parts_that_are_known(monkeypatch, value, record, filled):
    rows, expected = [{"s": value}, {"s": None}, {}], unordered([record, filled, filled])
    assert encode(rows[::-1], {"s": FILLED}) == expected
    monkeypatch.setattr(writing, "_BATCH_BYTES", 1)
    assert encode(rows, {"s": FILLED}) == expected
    with pytest.raises(Exception, match=r'"s" has parts, such as "s\..*nothing but None'):
        encode(rows[::-1], {"s": FILLED})


def test_a_plain_value_may_be_missing_before_it_is_seen(monkeypatch):
    monkeypatch.setattr(writing, "_BATCH_BYTES", 1)
    found = encode([{"s": None}, {"s": 5}, {"s": [6, 7]}], {"s": FILLED})
    assert found == [{"s": [0]}, {"s": [5]}, {"s": [6, 7]}]


def test_rows_that_share_no_arrow_type_still_show_each_other_their_fields():
    rows = [{"s": None, "t": 1}, {"s": {"x": 1}, "t": "a"}, {"s": {"y": 2}, "t": NOON.date()}]
    found = encode(rows, {"s": FILLED, "t": "bytes"})
    assert [(each["s.x"], each["s.y"]) for each in found] == [([0], [0]), ([0], [2]), ([1], [0])]


@pytest.mark.parametrize("others", [{}, {"r?": {"type": "int64", "required": True}}])
def test_the_default_of_a_pattern_fills_the_keys_that_others_in_the_batch_have(others):
    found = encode([{"p1": 1}, {"p2": 2, "r1": 4}], {"p?": FILLED} | others)
    extra = {"r1": [4]} if others else {}
    assert found == [{"p1": [0], "p2": [2]} | extra, {"p1": [1], "p2": [0]}]
