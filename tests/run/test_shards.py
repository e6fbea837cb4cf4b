import gzip
import math

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests import judge, tables

ROWS = 12_000


def one_csv(folder):
    tables.numbered(folder / "a.csv", 0, ROWS)


def one_gzip(folder):
    path = tables.numbered(folder / "a.csv", 0, ROWS)
    (folder / "a.csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def one_row_group(folder):
    path = tables.numbered(folder / "a.csv", 0, ROWS)
    pq.write_table(pyarrow.csv.read_csv(path), folder / "a.parquet")
    path.unlink()


def huge_beside_tiny(folder):
    for start in range(0, 300, 5):
        tables.numbered(folder / f"a{start:03}.csv", start, start + 5)
    tables.numbered(folder / "b.csv", 300, ROWS)


INPUTS = pytest.mark.parametrize("make", [one_csv, one_gzip, one_row_group, huge_beside_tiny])


@INPUTS
@pytest.mark.parametrize(("count", "compression"), [(1, "zlib"), (7, "none"), (5, "gzip")])
def test_a_count_gives_even_shards_in_input_order(here, make, count, compression):
    make(here / "in")
    bt.convert("in", "out", num_shards=count, compression=compression)
    judge.assert_whole("out")
    sizes = [shard.stat().st_size for shard in judge.shards("out")]
    assert len(sizes) == count and max(sizes) <= 1.25 * sum(sizes) / count
    assert judge.column("out", "id") == list(range(ROWS))


@pytest.mark.slow
@INPUTS
def test_a_size_holds_for_small_splits_too(here, make):
    make(here / "in")
    bt.convert("in", "out", shard_size="40kB", split={"fractions": {"train": 0.93, "eval": 0.07}})
    judge.assert_whole("out")
    for split in ("train", "eval"):
        sizes = [shard.stat().st_size for shard in judge.shards("out", split)]
        assert max(sizes) <= 60_000 and len(sizes) <= 2 * math.ceil(sum(sizes) / 40_000)
        assert judge.column("out", "id", split) == sorted(judge.column("out", "id", split))
    assert sorted(judge.column("out", "id")) == list(range(ROWS))


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
@pytest.mark.parametrize(("rows", "shards"), [(3, 3), (10, 4)])
def test_few_records_still_fill_every_shard(here, compression, rows, shards):
    bt.convert(
        tables.numbered(here / "a.csv", 0, rows), "out", num_shards=4, compression=compression
    )
    judge.assert_whole("out")
    assert len(judge.shards("out")) == shards
    assert judge.column("out", "id") == list(range(rows))


def test_the_index_has_each_record(here):
    one_gzip(here / "in")
    bt.convert("in", "out", num_shards=3, index=True)
    for shard in judge.shards("out"):
        sizes = [len(payload) + 16 for payload in judge.payloads(shard)]
        lines = [tuple(map(int, line.split())) for line in shard.with_suffix(".tfindex").open()]
        assert [size for _, size in lines] == sizes
        assert [start + size for start, size in lines] == [*(s for s, _ in lines[1:]), sum(sizes)]


def test_the_manifest_counts_features_by_split(here):
    table = pyarrow.table(
        {"part": ["a", "a", "b", "a"], "n": [1, None, None, 0], "tags": [[1, 2], [], [5], None]}
    )
    bt.convert(table, "out", split={"column": "part"})
    found = {
        (split, name): tuple(facts["features"][name].values())
        for split, facts in judge.manifest("out")["splits"].items()
        for name in ("n", "tags")
    }
    assert found == {
        ("a", "n"): (1, 1, 1),
        ("a", "tags"): (1, 0, 2),
        ("b", "n"): (1, 0, 0),
        ("b", "tags"): (0, 1, 1),
    }


def test_rows_of_very_different_sizes_still_make_even_shards(here):
    tables.write_csv(
        here / "a.csv", ["n", "text"], [(n, "x" * (3 if n < 900 else 300)) for n in range(1000)]
    )
    bt.convert("a.csv", "out", num_shards=4)
    sizes = [shard.stat().st_size for shard in judge.shards("out")]
    assert max(sizes) <= 1.25 * sum(sizes) / 4
