"""A run stops once `max_bad_rows` cannot be met, and never before."""

import gzip
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests import judge

ROWS, PARTS = 40_000, 8
EACH = ROWS // PARTS


def cells(bad):
    return ["x" if row in bad else str(row) for row in range(ROWS)]


def text(values):
    return "n,pad\n" + "".join(f"{value},{'p' * 20}\n" for value in values)


def one_csv(folder, values):
    (folder / "0.csv").write_text(text(values))
    return lambda row: f"0.csv, line {row + 2},"


def many_csv(folder, values):
    for part in range(PARTS):
        (folder / f"{part}.csv").write_text(text(values[part * EACH :][:EACH]))
    return lambda row: f"{row // EACH}.csv, line {row % EACH + 2},"


def many_gzip(folder, values):
    for part in range(PARTS):
        data = text(values[part * EACH :][:EACH]).encode()
        (folder / f"{part}.csv.gz").write_bytes(gzip.compress(data))


def parquet(folder, values):
    table = pa.table({"n": values, "pad": [f"{row:020}" for row in range(ROWS)]})
    pq.write_table(table, folder / "0.parquet", row_group_size=EACH)
    return lambda row: f"0.parquet, row {row + 1},"


def cut_inside_quotes(folder):
    inside = "".join(f"x,{row}\n" for row in range(8000))
    (folder / "0.csv").write_text("n,pad\n0,a\nx,a\n" + f'1,"{inside}"\n' * 10)


def an_uncertain_bad_row_first(folder):
    where = many_csv(folder, cells(range(EACH + 5, ROWS, EACH)))
    (folder / "0.csv").write_text(text(range(EACH)).replace(f"\n7,{'p' * 20}", "\n7,"))
    return where(7)


@pytest.fixture
def folder(here):
    (here / "in").mkdir()
    return here / "in"


def convert(limit, workers=1, **features):
    features = {"n": "int64", **features}
    bt.convert(
        "in", "out", num_shards=PARTS, features=features, max_bad_rows=limit, workers=workers
    )


def failure(*arguments, **keys):
    """The message, and the bad rows that were found before the run stopped."""
    with pytest.raises(bt.DataError) as caught:
        convert(*arguments, **keys)
    found = re.match(r"this is the first of (?:at least )?([\d,]+) bad", caught.value.hints[0])
    return caught.value.message, int(found[1].replace(",", ""))


@pytest.mark.slow
@pytest.mark.parametrize("write", [one_csv, many_csv, parquet])
def test_units_that_pass_a_count_together_stop_the_run(folder, write):
    bad = range(EACH + EACH // 2, ROWS, EACH)  # One in each unit but the first.
    where = write(folder, cells(bad))
    message, found = failure(2)
    assert where(bad[0]) in message
    assert found == 3


@pytest.mark.slow
def test_a_share_of_parquet_rows_is_lost_with_the_first_row_too_many(folder):
    bad = {*range(100, 501), *range(EACH, ROWS, 100)}
    where = parquet(folder, cells(bad))
    message, found = failure("1%")
    assert where(100) in message
    assert found == 401


@pytest.mark.slow
@pytest.mark.parametrize("write", [one_csv, many_csv])
def test_a_share_of_csv_rows_is_lost_once_the_remaining_bytes_are_too_few(folder, write):
    bad = set(range(1001, ROWS, 2))
    where = write(folder, cells(bad))
    message, found = failure("0.1%")
    assert where(1001) in message
    assert found < EACH


@pytest.mark.slow
@pytest.mark.parametrize("write", [one_csv, many_csv, many_gzip, parquet])
@pytest.mark.parametrize("limit", [400, "1%"])
def test_a_limit_that_is_just_met_is_met_though_the_bad_rows_come_first(folder, write, limit):
    write(folder, cells(range(1, 401)))
    convert(limit)
    assert judge.column("out", "n") == [0, *range(401, ROWS)]


def test_the_shortest_rows_count_towards_a_share(folder):
    (folder / "0.csv").write_text(text(["1", *["x"] * 4000]))
    (folder / "1.csv").write_text("n,pad\n" + "1,\n" * 395_999)
    convert("1%")
    assert len(judge.rejected("out")) == 4000


@pytest.mark.slow
def test_rows_that_a_wrong_guess_at_a_cut_made_bad_do_not_count(folder):
    cut_inside_quotes(folder)
    convert(1)
    assert judge.column("out", "n") == [0] + [1] * 10


def test_cells_that_a_later_found_syntax_makes_good_do_not_count(folder):
    rows = [f"{row},{'p' * 20}\n" for row in range(ROWS)]
    for row in (3 * EACH + 100, 4 * EACH + 100):
        rows[row] = f"'{row}',p\n"
    rows[-1] = f"{ROWS - 1},'a,b'\n"
    (folder / "0.csv").write_text("n,pad\n" + "".join(rows))
    convert(1)
    assert judge.column("out", "n") == list(range(ROWS))


@pytest.mark.slow
def test_the_first_bad_row_is_named_though_only_later_ones_are_certain(folder):
    where = an_uncertain_bad_row_first(folder)
    assert where in failure(2, pad={"required": True})[0]
