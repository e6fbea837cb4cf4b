"""What every input format must do. A new one needs only its line in `WRITERS`."""

import pickle

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from beam_tfrecord.inputs import formats, segments
from tests import judge
from tests.inputs.reading import cut, probe, read

# Each stores a table so that it can be cut into several parts, if the format allows.
WRITERS = {
    "csv": pyarrow.csv.write_csv,
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=50),
}
ROWS = 600
TABLE = pa.table(
    {
        "id": range(ROWS),
        "score": [None if n % 9 == 4 else n / 4 for n in range(ROWS)],
        "text": [f'Zoë said "{n}",\nand left' if n % 5 else f"w{n}" for n in range(ROWS)],
    }
)


@pytest.fixture(params=formats.NAMES)
def name(request):
    return request.param


@pytest.fixture
def save(name, here):
    def save(table=TABLE, stem="in", suffix=None):
        path = here / f"{stem}.{suffix or formats.named(name).suffixes[0]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        WRITERS[name](table, str(path))
        return str(path)

    return save


def test_the_same_table_gives_the_same_records(save):
    bt.convert(save(), "out")
    assert judge.column("out", "id") == list(range(ROWS))
    assert judge.column("out", "score") == TABLE["score"].to_pylist()
    assert judge.column("out", "text") == [text.encode() for text in TABLE["text"].to_pylist()]


def test_the_job_can_name_the_format(save, name):
    bt.convert(save(suffix="dat"), "out", format=name)
    assert judge.column("out", "id") == list(range(ROWS))


def test_a_folder_gives_its_files_only_as_the_format_says(save, name, here):
    path = save(stem="in/day=3/a")
    (here / "in/b.csv").write_text("id\n7\n")
    try:
        found = {file.entry.path: file.format for file in probe(str(here / "in")).files}
    except bt.DataError:  # It was taken for CSV.
        found = {}
    assert (found.get(path) == formats.named(name)) == formats.named(name).is_read_unasked
    bt.convert(f"in/*/*.{path.rpartition('.')[2]}", "out")
    assert judge.column("out", "day") == [3] * ROWS


@pytest.mark.parametrize("parts", [2, 7, 100])
def test_any_cut_gives_the_same_rows_once(save, parts):
    path = save()
    whole, in_parts = read(path), read(path, parts, batch_bytes=1000)
    assert [int(row[0]) for row in whole.rows] == list(range(ROWS))
    assert (in_parts.rows, in_parts.lines) == (whole.rows, whole.lines)
    own = cut(whole.table.files[0], parts)
    assert 1 <= len(own) <= parts
    assert sum(map(segments.most_rows, own)) >= ROWS
    assert pickle.loads(pickle.dumps(own)) == own


def test_a_bad_row_has_its_file_and_its_place(save, name):
    path = save(pa.table({"n": ["x" if n == 120 else str(n) for n in range(200)]}))
    place = formats.named(name).place
    number = read(path).lines[120]
    assert number == 121 or (place, number) == ("line", 122)  # Below a header.
    with pytest.raises(bt.DataError, match=rf'in\.\w+, {place} {number}, column "n"'):
        bt.convert(path, "out", features={"n": "int64"})
    bt.convert(path, "out", features={"n": "int64"}, max_bad_rows=1)
    assert [(bad["file"], bad["line"]) for bad in judge.rejected("out")] == [(path, number)]


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize(("asked", "given"), [(["text", "absent"], ["text"]), ([], [])])
def test_only_the_columns_asked_for_are_read(save, asked, given, threads):
    (segment,) = cut(probe(save()).files[0], 1)
    reader = segments.SegmentReader(segment, asked, 2000, threads)
    assert not reader.report.complete
    batches = list(reader)
    assert {tuple(batch.columns) for batch in batches} == {tuple(given)}
    assert (sum(batch.rows for batch in batches), batches[-1].done) == (ROWS, 1)
    assert reader.report.complete


def test_a_file_with_no_rows_or_no_bytes_adds_nothing(save):
    paths = [save(TABLE[:0], "a"), save(TABLE[:3], "b"), save(stem="c")]
    open(paths[2], "wb").close()
    assert [bool(file.weight) for file in probe(paths).files] == [False, True, False]
    bt.convert(paths, "out")
    assert judge.column("out", "id") == [0, 1, 2]
