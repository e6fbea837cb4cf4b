import datetime

import pyarrow as pa
import pytest

import beam_tfrecord as bt
from tests import judge, tables

EIGHTY = {"train": 0.8, "eval": 0.2}


def sides(folder, name="id"):
    splits = judge.manifest(folder)["splits"]
    return {value: split for split in splits for value in judge.column(folder, name, split)}


def test_fractions_are_met_and_keep_a_key_together(here):
    tables.numbered(here / "a.csv", 0, 20_000)
    bt.convert("a.csv", "rows", split={"fractions": EIGHTY})
    assert len(judge.records("rows", "train")) == pytest.approx(16_000, abs=250)
    assert judge.manifest("rows")["job"]["split"]["key"] == ["id", "user", "word"]
    bt.convert("a.csv", "users", split={"fractions": EIGHTY, "key": "user"})
    train, evaluation = (set(judge.column("users", "user", split)) for split in EIGHTY)
    assert len(train) + len(evaluation) == len(train | evaluation) == 37


def test_a_key_stays_in_its_split_whatever_else_changes(here):
    ids, split = range(400), {"fractions": EIGHTY, "key": "key"}
    tables.write_csv(here / "a.csv", ["id", "key"], [(i, i) for i in ids])
    bt.convert("a.csv", "first", split=split)
    first = sides("first")
    assert set(first.values()) == {"train", "eval"}
    changes = {
        "floats": [*((i, f"{i}.0", "x") for i in ids), (-1, 0.5, "y")],
        "text": [(-1, "word", "y"), *((i, i, "x") for i in reversed(ids))],
    }
    for name, rows in changes.items():
        bt.convert(
            tables.write_csv(here / f"{name}.csv", ["id", "key", "new"], rows), name, split=split
        )
        assert sides(name).items() >= first.items()
    bt.convert(pa.table({"id": ids, "key": pa.array(ids, pa.float32())}), "parquet", split=split)
    assert sides("parquet") == first
    finer = {"fractions": {"test": 0.1, "eval": 0.1, "train": 0.8}, "key": "key"}
    bt.convert("a.csv", "finer", split=finer)
    assert judge.column("finer", "id", "train") == judge.column("first", "id", "train")
    bt.convert("a.csv", "seeded", split=split | {"seed": 1})
    assert sides("seeded") != first
    bt.convert("a.csv", "shuffled", split=split, shuffle=True, shuffle_seed=5)
    assert sides("shuffled") == first


def test_a_column_names_the_split(here):
    rows = [(1, "train"), (2, "../x"), (3, "test"), (4, ""), (5, "train")]
    tables.write_csv(here / "a.csv", ["id", "part"], rows)
    with pytest.raises(bt.DataError, match=r'line 3, column "part": "../x" cannot name a split'):
        bt.convert("a.csv", "out", split={"column": "part"})
    bt.convert("a.csv", "out", split={"column": "part"}, features={"id": "int64"}, max_bad_rows=2)
    assert sides("out") == {1: "train", 5: "train", 3: "test"}
    assert [(bad["line"], bad["column"]) for bad in judge.rejected("out")] == [
        (3, "part"),
        (5, "part"),
    ]


def test_cut_offs_go_by_time(here):
    days = [
        "2024-12-31 23:59:59",
        "2025-01-01 00:00:00",
        "2025-01-31 12:00:00",
        "2025-02-01 00:00:00",
    ]
    tables.write_csv(here / "a.csv", ["id", "ts"], enumerate(days))
    split = {"column": "ts", "before": {"eval": "2025-02-01", "train": datetime.date(2025, 1, 1)}}
    bt.convert("a.csv", "out", split=split | {"rest": "test"})
    assert sides("out") == {0: "train", 1: "eval", 2: "eval", 3: "test"}
    with pytest.raises(bt.DataError, match=r"line 5.*is not before any cut-off"):
        bt.convert("a.csv", "no_rest", split=split)


def test_a_time_that_is_none_makes_a_bad_row(here):
    tables.write_csv(
        here / "a.csv", ["id", "ts"], enumerate(["2024-01-05", "soon", "", "2025-03-01"])
    )
    split = {"column": "ts", "before": {"train": "2025-01-01"}, "rest": "test"}
    bt.convert("a.csv", "out", split=split, max_bad_rows=2)
    assert sides("out") == {0: "train", 3: "test"}


def test_dates_cannot_cut_plain_integers_until_they_are_declared_times(cli, here):
    tables.write_csv(here / "a.csv", ["id", "ts"], [(0, 1_700_000_000), (1, 1_800_000_000)])
    command = (
        "convert a.csv -o out --set 'split={column: ts, before: {train: 2025-01-01}, rest: test}'"
    )
    fix = cli(command, status=2).err.rpartition("1970: ")[2]
    cli(f"{command} {fix}")
    assert sides("out") == {0: "train", 1: "test"}


def test_files_name_splits_and_train_can_be_divided(here):
    tables.numbered(here / "train.csv", 0, 500)
    tables.numbered(here / "test.csv", 500, 600)
    bt.convert(
        {"train": "train.csv", "test": ["test.csv"]},
        "out",
        split={"fractions": EIGHTY},
        num_shards=2,
    )
    assert [shard.name[:-24] for shard in judge.shards("out")] == ["eval"] * 2 + ["test"] * 2 + [
        "train"
    ] * 2
    assert judge.column("out", "id", "test") == list(range(500, 600))
    assert sorted(judge.column("out", "id")) == list(range(600))


def test_an_empty_split_gets_a_warning(cli, here):
    tables.numbered(here / "a.csv", 0, 3)
    ran = cli("convert a.csv -o out --split train=0.999999,eval=0.000001")
    assert 'warning: the split "eval" got no records' in ran.err
    assert judge.manifest("out")["splits"]["eval"]["shards"] == []


def test_replacing_a_dataset_under_another_key_is_not_silent(cli, here):
    tables.numbered(here / "a.csv", 0, 30)
    cli("convert a.csv -o out --split train=0.5,eval=0.5 --set exclude=word")
    assert (
        "rows have moved" in cli("convert a.csv -o out --split train=0.5,eval=0.5 --overwrite").err
    )
