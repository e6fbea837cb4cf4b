"""A batch that defaults would swell is built in slices, which change nothing that is written."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from beam_tfrecord.features import portions
from beam_tfrecord.run import batches
from tests import judge, tables

ROWS = 1500
SLICE = 40_000
VECTOR = {"type": "float", "shape": [64], "default": 0}


@pytest.fixture
def built_rows(monkeypatch):
    """The rows of each batch that is built."""
    found, build = [], batches.build

    def noting(spec, columns, fitted):
        found.append(columns.batch.rows)
        return build(spec, columns, fitted)

    monkeypatch.setattr(batches, "build", noting)
    return found


def narrow(monkeypatch):
    monkeypatch.setattr(portions, "SLICE_BYTES", SLICE)
    monkeypatch.setattr(portions, "_SLICE_BYTES_A_FEATURE", 0)


def write(here, suffix):
    numbers = np.random.default_rng(0).lognormal(0, 4, ROWS).tolist()
    vectors = [[n] * (3 if n == 700 else 64) if n % 100 == 0 else None for n in range(ROWS)]
    columns = {"id": range(ROWS), "user": [n % 9 for n in range(ROWS)], "x": numbers, "v": vectors}
    if suffix == "parquet":
        pq.write_table(pa.table(columns), here / "a.parquet")
    else:
        columns["id"] = [*range(ROWS - 1), 0.5]  # It widens in the last slice.
        rows = list(zip(*columns.values(), strict=True))
        tables.write_csv(here / "a.csv", list(columns), [*rows[:900], ("short", 1), *rows[900:]])


FEATURES = {"id": {}, "x": {"scale": "zscore"}, "v": VECTOR}
JOBS = {
    "shards": {"features": FEATURES, "shard_size": 30_000},
    "split": {"features": FEATURES, "split": {"fractions": {"train": 0.02, "eval": 0.98}}},
    "shuffled": {"features": FEATURES, "shuffle": True, "num_shards": 3},
    "grouped": {"feature_lists": FEATURES, "group": {"key": "user"}, "num_shards": 2},
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("job", JOBS)
def test_slices_change_no_byte(here, monkeypatch, built_rows, job, suffix):
    write(here, suffix)
    settings = JOBS[job] | {"compression": "gzip", "max_bad_rows": 2}
    bt.convert(f"a.{suffix}", "whole", **settings)
    assert max(built_rows) > 300
    built_rows.clear()
    narrow(monkeypatch)
    bt.convert(f"a.{suffix}", "sliced", **settings)
    assert max(built_rows) == SLICE // (len("v") + 64 * 9)
    assert judge.contents("sliced") == judge.contents("whole")
    if job == "shards":
        expected = [[0 if n % 100 else n] * 64 for n in range(ROWS) if n != 700]
        assert [record["v"] for record in judge.records("sliced")] == expected


def test_missing_steps_and_long_texts_inside_lists_count(here, monkeypatch, built_rows):
    steps, words = [[1.0] * 64, *[None] * 30], ["a", *[None] * 30]
    pq.write_table(pa.table({"steps": [steps] * 20, "words": [words] * 20}), "a.parquet")
    narrow(monkeypatch)
    bt.convert("a.parquet", "steps", features={}, feature_lists={"steps": VECTOR})
    filled = {"steps": [[1.0] * 64] + [[0.0] * 64] * 30}
    assert judge.records("steps", parse=judge.sequence) == [({}, filled)] * 20
    assert built_rows == [2] * 10
    built_rows.clear()
    bt.convert("a.parquet", "words", features={"words": {"default": "x" * 300}})
    assert judge.records("words") == [{"words": [b"a"] + [b"x" * 300] * 30}] * 20
    assert built_rows == [4] * 5
