"""Records that lack most of their values are given out in parts, with the same values."""

import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from beam_tfrecord.dataset.read import decoding, parts

ROWS, COLUMNS = 500, 20
EXPECTED = [
    {f"c{column}": row if row % COLUMNS == column else None for column in range(COLUMNS)}
    for row in range(ROWS)
]


@pytest.fixture
def converted(here, monkeypatch):
    """Makes room for 1,900 gaps in an array, and gives the records of each part."""
    monkeypatch.setattr(decoding, "GAP_BYTES", 1900 * 8)
    found, of_parts = [], decoding.Decoding._of_parts

    def noting(self, chunk, edges):
        found.extend(stop - start for start, stop in itertools.pairwise(edges))
        return of_parts(self, chunk, edges)

    monkeypatch.setattr(decoding.Decoding, "_of_parts", noting)
    return found


@pytest.fixture
def sparse(here):
    bt.convert(pa.Table.from_pylist(EXPECTED), "out", num_shards=1)


@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_keep_their_size_and_order(sparse, converted, monkeypatch, shuffle):
    def read():
        batches = bt.Dataset("out").batches(32, shuffle=shuffle, fill={"*": -1})
        return [{name: values.tolist() for name, values in batch.items()} for batch in batches]

    batches = read()
    assert converted == [96, 96, 96, 96, 96, 20]
    monkeypatch.setattr(decoding, "GAP_BYTES", 1 << 30)
    assert batches == read()
    assert [len(batch["c3"]) for batch in batches] == [32] * 15 + [20]
    found = [value for batch in batches for value in batch["c3"]]
    assert sorted(found) == [-1] * 475 + list(range(3, ROWS, COLUMNS))


def test_export_and_head_and_dicts_give_every_row(cli, here, sparse, converted):
    cli("export out -o a.parquet")
    assert pq.read_table("a.parquet").to_pylist() == EXPECTED
    assert max(converted) == 100
    converted.clear()
    cli("export out -o a.jsonl")
    assert list(map(json.loads, (here / "a.jsonl").read_text().splitlines())) == EXPECTED
    assert list(map(json.loads, cli("head out --all --json").out.splitlines())) == EXPECTED
    assert [row for part in parts.parts("out", None) for row in parts.read_dicts(part)] == EXPECTED
    assert (sum(converted), max(converted)) == (3 * ROWS, 13)
    stored = [{name: [v] for name, v in row.items() if v is not None} for row in EXPECTED]
    printed = cli("head 'out/*.tfrecord' --all --json").out
    assert list(map(json.loads, printed.splitlines())) == stored


def test_empty_steps_count_by_their_shape(here, converted):
    steps = [[[1] * 100] + [None] * (9 if row >= 10 else 0) for row in range(20)]
    table = pa.table({"user": [n for n, own in enumerate(steps) for _ in own]})
    table = table.append_column("v", pa.array([step for own in steps for step in own]))
    bt.convert(table, "out", feature_lists={"v": {"shape": [100]}}, group={"key": "user"})
    found = {
        int(batch["user"][0]): batch["v"].values.tolist()
        for batch in bt.Dataset("out").batches(1, fill={"v": 0})
    }
    assert found == {n: [step or [0] * 100 for step in own] for n, own in enumerate(steps)}
    assert len(converted) == 5
