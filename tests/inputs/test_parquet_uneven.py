"""Row groups whose rows differ widely in size are decoded in small reads, into the same batches."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tfrecord.inputs.parquet import outlook
from beam_tfrecord.inputs.parquet.decoding import Decoder
from beam_tfrecord.inputs.segments import SegmentReader
from tests.inputs import reading
from tests.inputs.reading import cut

LIMIT = 100_000
SHORT, LONG = 3000, 200
INTS = pa.list_(pa.int64())
# A short row, the n-th long one, and their type.
KINDS = {
    "lists": ([], lambda n: [n] * (500 + n), INTS),
    "missing lists": (None, lambda n: [n] * 500, INTS),
    "missing elements": ([1], lambda n: [None if n == 50 else n] * 500, INTS),
    "nested": ([[]], lambda n: [[0.5] * 30] * (30 + n % 7), pa.list_(pa.list_(pa.float32()))),
    "texts": ("a", lambda n: f"{n:04}" * 1000, pa.string()),
    "lists of texts": ([], lambda n: [f"{n} {i}" for i in range(400)], pa.list_(pa.string())),
    "maps": ([], lambda n: [(i, 0.5) for i in range(300)], pa.map_(pa.int64(), pa.float64())),
    "one long text in lists": (["a"], lambda n: ["z" * 5000], pa.list_(pa.string())),
    "small numbers": ([], lambda n: [n % 100] * 4000, pa.list_(pa.int8())),
    "booleans": ([True], lambda n: [None if n == 9 else True] * 4000, pa.list_(pa.bool_())),
    "fixed with gaps": (None, lambda n: [None if n == 50 else n] * 64, pa.list_(pa.int64(), 64)),
    "fixed": (None, lambda n: [n] * 64, pa.list_(pa.int64(), 64)),
}


def write(path, kind, place):
    short, long, type_ = KINDS[kind]
    values = [short] * place + list(map(long, range(LONG))) + [short] * (SHORT - place)
    rows = np.arange(len(values))
    table = pa.table(
        {
            "id": pa.array(rows, mask=rows % 1000 == 7),
            "uneven": pa.array(values, type_),
            "word": pa.array([f"w{n % 5}" for n in rows]).dictionary_encode(),
        }
    )
    pq.write_table(table, path, use_dictionary=kind != "texts")
    return values


def read(path, batch_bytes):
    table = reading.probe([str(path)])
    (segment,) = cut(table.files[0], 1)
    return [
        (batch.done, batch.lines().tolist(), batch.columns)
        for batch in SegmentReader(segment, list(table.columns), batch_bytes)
    ]


@pytest.fixture
def reads(monkeypatch):
    """The bytes of each read of Arrow's."""
    found, take = [], Decoder.take

    def noting(self, step):
        rows = take(self, step)
        found.append(sum(array.nbytes for array in rows.columns.values()) if rows else 0)
        return rows

    monkeypatch.setattr(Decoder, "take", noting)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("place", [0, 1000, SHORT])
@pytest.mark.parametrize("kind", KINDS)
def test_long_rows_are_read_a_few_at_a_time(tmp_path, monkeypatch, reads, kind, place):
    values = write(tmp_path / "a.parquet", kind, place)
    whole = read(tmp_path / "a.parquet", 45_000)
    reads.clear()
    monkeypatch.setattr(outlook, "READ_BYTES", LIMIT)
    assert read(tmp_path / "a.parquet", 45_000) == whole
    assert max(reads) <= 2 * LIMIT
    if kind != "maps":
        assert pa.chunked_array([own["uneven"] for _, _, own in whole]).to_pylist() == values


def test_long_rows_are_foreseen_after_rows_of_the_average_size(tmp_path, monkeypatch, reads):
    values = [[1] * 30] * 600 + [[]] * 5800 + [[n] * 900 for n in range(200)]
    pq.write_table(pa.table({"ids": pa.array(values, INTS)}), tmp_path / "a.parquet")
    whole = read(tmp_path / "a.parquet", 45_000)
    assert max(reads) > 5 * LIMIT
    reads.clear()
    monkeypatch.setattr(outlook, "READ_BYTES", LIMIT)
    assert read(tmp_path / "a.parquet", 45_000) == whole
    assert max(reads) <= 2 * LIMIT


def test_even_rows_are_decoded_once_but_for_a_trial(tmp_path, monkeypatch, reads):
    lengths = np.random.default_rng(0).integers(0, 60, 20_000).tolist()
    table = pa.table({"ids": [[1] * n for n in lengths], "text": [f"{n}" * n for n in lengths]})
    pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False)
    monkeypatch.setattr(outlook, "READ_BYTES", 1_000_000)
    read(tmp_path / "a.parquet", 45_000)
    assert sum(reads) < 1.02 * table.nbytes
