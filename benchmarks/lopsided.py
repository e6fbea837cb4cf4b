"""Seeded inputs whose rows, once read, are far from their average size.

`python -m benchmarks.lopsided NAME SCALE FOLDER` makes one, with SCALE times the rows.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.codec.encode import encode

_RANDOM = np.random.default_rng(0)


def _one_row_group(folder, columns, **options):
    table = pa.table(columns)
    options |= {"row_group_size": len(table), "store_schema": True}
    pq.write_table(table, folder / "data.parquet", **options)


def sparse(folder, scale):
    """Records with one value among 1,000 features."""
    columns, rows = 1000, 200 * scale
    values = (pa.array(_RANDOM.integers(0, 1000, rows)) for _ in range(columns))
    records = pa.concat_arrays(
        [encode(rows, {f"c{n}": own}).records() for n, own in enumerate(values)]
    )
    mixed = records.take(_RANDOM.permutation(len(records)))
    (folder / "data.tfrecord").write_bytes(mixed.buffers()[2])


def _vectors(folder, scale, kind):
    present = pa.array(_RANDOM.random((300, 1024), np.float32).tolist(), kind)
    missing = [pa.nulls(1000, kind)] * (120 * scale)
    _one_row_group(folder, {"vector": pa.chunked_array([present, *missing, present])})


def vectors(folder, scale):
    _vectors(folder, scale, pa.list_(pa.float32()))


def fixed_vectors(folder, scale):
    _vectors(folder, scale, pa.list_(pa.float32(), 1024))


def csv_vectors(folder, scale):
    present = "".join(f'1,"{row}"\n' for row in _RANDOM.random((100, 1024)).round(3).tolist())
    (folder / "data.csv").write_text("id,vector\n" + present + "2,\n" * 120_000 * scale + present)


def late_lists(folder, scale):
    empty = pa.array([[]] * 500_000, pa.list_(pa.int64()))
    values = _RANDOM.integers(0, 100, 100 * 50_000)
    long = pa.ListArray.from_arrays(np.arange(101, dtype=np.int32) * 50_000, values)
    _one_row_group(folder, {"ids": pa.chunked_array([empty] * scale + [long] * (10 * scale))})


def late_texts(folder, scale):
    """In pages of a few strings. A page is read whole, and pyarrow's hold 1,024 at least."""
    short = pa.array(["short"] * 500_000)
    long = pa.array([f"{number:08}" * 50_000 for number in range(100)])
    column = pa.chunked_array([short] * scale + [long] * (10 * scale))
    _one_row_group(folder, {"text": column}, write_batch_size=4)


def one_group(folder, scale):
    rows = 1_000_000
    for number in range(3 * scale):
        columns = {
            "user": np.full(rows, 7),
            "time": _RANDOM.integers(0, 10**9, rows),
            "item": _RANDOM.integers(0, 10**5, rows),
            "price": _RANDOM.random(rows, np.float32),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet")


if __name__ == "__main__":
    name, scale, folder = sys.argv[1:]
    Path(folder).mkdir()
    globals()[name](Path(folder), int(scale))
