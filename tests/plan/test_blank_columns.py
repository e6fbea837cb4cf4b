"""A column that has had no value takes the type of its first, as far as the records allow."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests import judge
from tests.plan.nights import flags_after, write

NULLS = [pa.null(), pa.string(), pa.int64(), pa.list_(pa.null()), pa.list_(pa.string())]


def append(values, **settings):
    table = pa.table({"id": range(len(values)), "x": values})
    return bt.convert(table, "out", mode="append", workers=1, **settings)


@pytest.mark.parametrize("kind", NULLS, ids=str)
@pytest.mark.parametrize("values", [[1, 2], [[0.5], []], [[[1], [2, 3]]]], ids=str)
def test_a_column_of_nulls_can_become_anything(cli, kind, values):
    append(pa.nulls(1, kind))
    append(pa.nulls(1))
    append(values)
    dataset = append(pa.nulls(1))
    if values == [[[1], [2, 3]]]:
        assert judge.records("out")[2] == {
            "id": [0],
            "x.values": [1, 2, 3],
            "x.row_lengths_0": [1, 2],
        }
        assert "x" not in judge.manifest("out")["features"]
    else:
        assert dataset.to_arrow()["x"].to_pylist() == [None, None, *values, None]
    cli("verify out")


def test_the_type_that_a_file_promised_stays_until_a_value_comes(here):
    append(pa.nulls(1, pa.int64()))
    append(pa.nulls(1))
    assert judge.manifest("out")["features"]["x"]["type"] == "int64"


def test_a_blank_csv_column_can_become_a_list_and_then_stays_one(cli):
    write("1.csv", "id,x\n1,\n")
    cli("convert 1.csv -o out")
    assert append([[1, 2]]).to_arrow()["x"].to_pylist() == [None, [1, 2]]
    with pytest.raises(bt.DataError, match=r"0\.5 is not an int64"):
        append([[0.5]])


@pytest.mark.parametrize("kind", [pa.null(), pa.string()], ids=str)
def test_numbers_after_empty_lists_are_not_stored_as_text_unasked(cli, kind):
    for night in (1, 2):
        pq.write_table(pa.table({"x": pa.array([[]], pa.list_(kind))}), f"{night}.parquet")
        cli("convert *.parquet -o out --append")
    pq.write_table(pa.table({"x": [[1, 2]]}), "3.parquet")
    before = judge.contents("out")
    said = cli("convert *.parquet -o out --append", status=1).err
    assert '"x" now has int64 values' in said
    assert judge.contents("out") == before
    cli("convert *.parquet -o out --append" + flags_after("as text:", said))
    assert judge.records("out")[2] == {"x": [b"1", b"2"]}
    cli("convert *.parquet -o out" + flags_after("anew from all its input:", said))
    assert judge.records("out") == [{"x": []}, {"x": []}, {"x": [1, 2]}]


def test_text_after_empty_lists_is_text(here):
    append([[]])
    append([["a"]])
    assert append([["1"]]).to_arrow()["x"].to_pylist() == [[], ["a"], ["1"]]


def test_numbers_after_empty_steps_are_not_stored_as_text_unasked(cli):
    write("in/1.csv", "u,x,y\n1,2,\n")
    cli("convert in -o out --set group.key=u --set 'feature_lists={x: {}, y: {}}'")
    write("in/2.csv", "u,x,y\n2,3,4.5\n")
    said = cli("convert in -o out --append", status=1).err
    cli("convert in -o out --append" + flags_after("as text:", said))
    assert bt.Dataset("out").to_arrow()["y"].to_pylist() == [[None], ["4.5"]]
