"""A row's record, or its being bad, does not depend on the rows that share its batch."""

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
from tests.pipeline.test_python_rows import of, unordered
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
    ("p1", [1, 2], {"p?": {"type": "int64", "default": 3}}),
]
ENCODED = [*ANYWHERE, ("ls", LISTS_OF_STRUCTS, {"ls.a": "int64"})]
WRITTEN = [
    *ANYWHERE,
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
