"""Files that other programs wrote, against Python's csv module and plain pyarrow."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.inputs import segments
from tests.inputs.reading import probe, read

ENCODINGS = {"test_latin1": "latin-1", "test_utf16_big": "utf-16", "test_utf16_little": "utf-16"}


def test_csv_files(public_data):
    paths = [*public_data.rglob("*.csv"), public_data / "uci" / "adult.data"]
    assert len(paths) > 20
    for path in paths:
        adult = path.stem == "adult"
        with path.open(encoding=ENCODINGS.get(path.stem, "utf-8-sig"), newline="") as file:
            delimiter = ";" if "wine" in path.stem else ","
            rows = list(filter(None, csv.reader(file, delimiter=delimiter, skipinitialspace=adult)))
        result = read(str(path), parts=5)
        if not adult:
            assert result.names == [name.strip() for name in rows.pop(0)], path
        assert result.rows == [[cell or None for cell in row] for row in rows], path


def pick(value, kind, steps):
    """One leaf of a nested Python value."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        side = ["keys", "values"].index(steps[0])
        return [
            pick(pair[side], (kind.key_type, kind.item_type)[side], steps[1:]) for pair in value
        ]
    if pa.types.is_list(kind):
        return [pick(item, kind.value_type, steps) for item in value]
    if pa.types.is_struct(kind):
        return pick(value[steps[0]], kind.field(steps[0]).type, steps[1:])
    return value


def test_parquet_files(public_data):
    # Python's datetime cannot hold the times in these two.
    odd = ("int96_from_spark", "nested_structs.rust")
    paths = [path for path in public_data.rglob("*.parquet") if path.stem not in odd]
    assert len(paths) > 30
    for path in paths:
        expected = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        result = read(str(path), parts=2, batch_bytes=20_000)
        for index, name in enumerate(result.names):
            top, *steps = name.split(".")
            values = [pick(value, expected[top].type, steps) for value in expected[top].to_pylist()]
            assert repr([row[index] for row in result.rows]) == repr(values), (path, name)


def test_spark_times_have_their_true_microseconds(public_data):
    (file,) = probe(str(public_data / "parquet-testing" / "int96_from_spark.parquet")).files
    batch, share = segments.sample(file, ["a"], 1 << 20)
    assert share == 1
    assert batch.columns["a"].cast(pa.int64()).to_pylist() == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        None,
        9089380393200000000,
    ]
