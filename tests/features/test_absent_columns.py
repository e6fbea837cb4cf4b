"""Files that each add a column: the right records, for work that follows the cells."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from beam_tfrecord.features import build, recipes
from tests import judge

WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pq.write_table}


def write(folder, files, suffix):
    folder.mkdir()
    for number in range(files):
        table = pa.table({"id": [2 * number, 2 * number + 1], f"c{number}": [5, 7]})
        WRITERS[suffix](table, folder / f"{number:03}.{suffix}")


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_record_has_its_own_column_and_the_defaults_of_the_others(here, suffix):
    write(here / "in", 4, suffix)
    features = {
        "id": {},
        "c0": {},
        "c1": {"default": 1},
        "c2": {"default": 9, "scale": "minmax"},
        "c3": {"default": 3},
    }
    bt.convert("in", "out", features=features)
    defaults = {"c1": [1], "c2": [2.0], "c3": [3]}
    own = [[5], [7], [5], [7], [0.0], [1.0], [5], [7]]
    assert judge.records("out") == [
        defaults | {"id": [row], f"c{row // 2}": own[row]} for row in range(8)
    ]


def test_a_default_takes_the_type_that_a_later_file_gives_its_column(here):
    write(here / "in", 12, "csv")
    (here / "in" / "001.csv").write_text("id,c0\n2,0.5\n")
    bt.convert("in", "out", features={"c0": {"default": 1}})
    assert [repr(value) for value in judge.column("out", "c0")] == ["5.0", "7.0", "0.5"] + [
        "1.0"
    ] * 20


def test_a_required_column_that_a_file_lacks_makes_all_its_rows_bad(here):
    write(here / "in", 3, "csv")
    bt.convert("in", "out", features={"id": {}, "c1": {"required": True}}, max_bad_rows=4)
    assert [bad["row"] for bad in judge.rejected("out")] == [{"id": n} for n in "0145"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("feature", [{}, {"default": 0}, {"scale": "zscore"}])
def test_the_features_worked_out_grow_with_the_files(here, monkeypatch, suffix, feature):
    calls = []
    for module, name in ((recipes, "recipe_of"), (build, "_make")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real: calls.append(1) or real(*a))
    write(here / "in", files := 80, suffix)
    bt.convert("in", "out", features={"id": {}, "c*": feature}, workers=1)
    assert len(judge.records("out")) == 2 * files
    assert len(calls) < 30 * files
