"""From a table through `convert`, and back."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_tfrecord as bt
from tests.dataset.folders import run, write_mixed

INTS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(width=32)
MICROSECONDS = st.integers(-(2**55), 2**55)
VALUES = {
    pa.int64(): INTS,
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): FLOATS,
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=8),
    pa.binary(): st.binary(max_size=8),
    pa.timestamp("us"): MICROSECONDS,
    pa.timestamp("us", "Europe/Berlin"): MICROSECONDS,
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.duration("us"): MICROSECONDS,
    pa.list_(pa.int64()): st.lists(INTS, max_size=3),
    pa.list_(pa.string()): st.lists(st.text(max_size=3), max_size=3),
    pa.list_(pa.bool_()): st.lists(st.booleans(), max_size=3),
    pa.list_(pa.float32(), 2): st.lists(FLOATS, min_size=2, max_size=2),
}


@st.composite
def tables(draw):
    rows, columns = draw(st.integers(1, 6)), {}
    for number, (type_, values) in enumerate(VALUES.items()):
        if not pa.types.is_fixed_size_list(type_):  # Of which pyarrow cannot read a null.
            values = st.none() | values
        columns[f"c{number}"] = pa.array(
            draw(st.lists(values, min_size=rows, max_size=rows)), type_
        )
    return pa.table(columns)


def comparable(column):
    """As text, since NaN is not NaN; and times as numbers, since they outrun Python's."""
    is_time = pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type)
    return repr((column.cast(pa.int64()) if is_time else column).to_pylist())


@settings(max_examples=12)
@given(table=tables(), compression=st.sampled_from(["none", "gzip", "zlib"]))
def test_export_gives_the_table_back(tmp_path_factory, capsys, table, compression):
    folder = tmp_path_factory.mktemp("trip")
    pq.write_table(table, folder / "in.parquet")
    bt.convert(folder / "in.parquet", folder / "d", compression=compression, num_shards=2)
    assert run(capsys, "verify", folder / "d")[0] == 0
    run(capsys, "export", folder / "d", "-o", folder / "out.parquet")
    back = pq.read_table(folder / "out.parquet")
    assert back.schema == table.schema
    assert list(map(comparable, back.columns)) == list(map(comparable, table.columns))


def test_shapes_raw_vectors_and_units_come_back(tmp_path):
    (tmp_path / "in.csv").write_text("p1,p2,p3,p4,day\n1,2,3,255,2024-02-29\n0,0,0,7,1969-12-31\n")
    features = {
        "grid": {"type": "int64", "columns": "p*", "shape": [2, 2]},
        "packed": {"raw": "uint8", "columns": "p*", "shape": [2, 2]},
        "day": {"time": {"unit": "day"}},
    }
    table = bt.convert(tmp_path / "in.csv", tmp_path / "d", features=features).to_arrow()
    grids = [[[1, 2], [3, 255]], [[0, 0], [0, 7]]]
    assert table["grid"].to_pylist() == table["packed"].to_pylist() == grids
    assert table["packed"].type == pa.list_(pa.list_(pa.uint8(), 2), 2)
    assert [str(day) for day in table["day"].to_pylist()] == ["2024-02-29", "1969-12-31"]


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_tfrecord_package_reads_through_our_index(tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n" + "".join(f"{n},{'x' * n}y\n" for n in range(10)))
    bt.convert(tmp_path / "in.csv", tmp_path / "d", index=True, num_shards=1)
    code = """if True:
        import sys
        from tfrecord.reader import tfrecord_loader
        from tfrecord.tools.tfrecord2idx import create_index

        shard, index, theirs = sys.argv[1:]
        create_index(shard, theirs)
        print([int(row["id"][0]) for row in tfrecord_loader(shard, index, shard=(1, 2))])
    """
    shard = tmp_path / "d" / "data-00000-of-00001.tfrecord"
    index = shard.with_suffix(".tfindex")
    assert python(code, shard, index, tmp_path / "theirs") == "[5, 6, 7, 8, 9]\n"
    assert index.read_text() == (tmp_path / "theirs").read_text()


def test_local_reading_imports_nothing_heavy(tmp_path):
    code = """if True:
        import sys
        import beam_tfrecord as bt
        from beam_tfrecord.cli.main import main

        folder = sys.argv[1]
        for command in ("info", "head", "verify", "stats"):
            assert main([command, folder]) == 0
        assert main(["export", folder, "-o", folder + ".parquet"]) == 0
        assert len(bt.Dataset(folder).to_arrow()) == 3
        print(sorted({"apache_beam", "pandas", "tensorflow"} & set(sys.modules)))
    """
    assert python(code, write_mixed(tmp_path / "d")).splitlines()[-1] == "[]"
