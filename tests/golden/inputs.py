"""Made-up inputs that are the same bytes on any machine, with any version of any library.

An input is text, bytes, or a function that gives either. Sizes decide where work is cut, so what a
library encodes (Parquet, compressed files) is built once and then kept in `stored/`.
"""

import bz2
import datetime
import decimal
import functools
import gzip
import lzma
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

STORED = Path(__file__).with_name("stored")


def stored(name, build):
    def load():
        if not (STORED / name).exists():
            (STORED / name).write_bytes(build())
        return (STORED / name).read_bytes()

    return load


def parquet(name, table, **options):
    def build():
        sink = pa.BufferOutputStream()
        pq.write_table(table(), sink, compression="zstd", compression_level=19, **options)
        return sink.getvalue().to_pybytes()

    return stored(f"{name}.parquet", build)


def draws(seed, size, below):
    """Integers from SplitMix64, since no library promises to keep its random streams."""
    x = (np.arange(size, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((x ^ (x >> np.uint64(31))) % np.uint64(below)).tolist()


def csv(columns):
    cells = (["" if cell is None else str(cell) for cell in column] for column in columns.values())
    return "\n".join([",".join(columns), *map(",".join, zip(*cells, strict=True)), ""])


def event_columns(size, seed=0):
    return {
        "id": list(range(seed * size, (seed + 1) * size)),
        "user": [f"u{n}" for n in draws(seed + 10, size, size // 8)],
        "day": [f"2025-{n % 12 + 1:02}-{n % 28 + 1:02}" for n in draws(seed + 20, size, 9999)],
        "price": [None if n % 11 == 0 else n / 100 for n in draws(seed + 30, size, 10**6)],
        "item": [n * n // 2000 for n in draws(seed + 40, size, 1000)],
        "part": [("train", "train", "test")[n] for n in draws(seed + 50, size, 3)],
    }


def events(size, seed=0, last=""):
    return functools.cache(lambda: csv(event_columns(size, seed)) + last)


@functools.cache
def spoiled_events():
    """60,000 events, of which every 9,000th has no number for an item or too few cells."""
    columns = event_columns(60_000)
    columns["item"][4_000::18_000] = ["n.a"] * 4
    lines = csv(columns).splitlines(keepends=True)
    lines[13_000::18_000] = ["1,2\n"] * 3
    return "".join(lines)


@functools.cache
def click_columns(size=40_000):
    """An advertising log. Each column repeats with its own period, so that it is small to store."""

    def column(seed, value):
        once = [value(n) for n in draws(seed, 211 + 6 * seed, 1000)]
        return (once * (size // len(once) + 1))[:size]

    counts = {
        f"i{k}": column(k, lambda n, k=k: n**3 // 7**k if n % 7 else None) for k in range(1, 7)
    }
    tokens = {f"c{k}": column(k + 13, lambda n, k=k: f"x{n * n // (k * 900) * 2654435761 % 2**32:08x}" if n % 9 else None) for k in range(1, 13)}  # fmt: skip
    return {"label": column(0, lambda n: int(n < 250)), **counts, **tokens}


def typed_table():
    moment = datetime.datetime(2024, 2, 29, 23, 59, 58, 123456)
    return pa.table(
        {
            "int8": pa.array([-128, 0, None], pa.int8()),
            "uint64": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "double": [0.1, float("nan"), float("-inf")],
            "whole": [2.0**40 + 1, None, 3.0],
            "flag": [True, False, None],
            "text": ["Zoë", "", None],
            "blob": [b"\xff\x00", b"", None],
            "coded": pa.array(["b", None, "b"]).dictionary_encode(),
            "money": [decimal.Decimal("1.25"), None, decimal.Decimal("-0.01")],
            "at": pa.array([moment, None, moment], pa.timestamp("us", "Europe/Berlin")),
            "nanos": pa.array([1_700_000_000_123_456_789, -1, None], pa.timestamp("ns")),
            "day": [moment.date(), datetime.date(1969, 12, 31), None],
            "clock": [moment.time(), None, datetime.time()],
            "took": [datetime.timedelta(seconds=1.5), None, datetime.timedelta()],
            "nothing": [None, None, None],
        }
    )


def nested_table():
    return pa.table(
        {
            "id": [1, 2, 3],
            "tags": [["a", "b"], [], None],
            "address": [{"city": "Oslo", "zip": 150}, None, {"city": None, "zip": 7}],
            "lines": [[{"sku": "x", "n": 1}, {"sku": "y", "n": 2}], [], None],
            "scores": pa.array([[("a", 0.5)], [], None], pa.map_(pa.string(), pa.float64())),
            "grid": [[[1, 2], [3]], [[]], None],
            "vector": pa.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.5]], pa.list_(pa.float32(), 2)),
        }
    )


PEOPLE = 'name,age,height,member,joined,zip\nZoë,31,1.68,true,2024-01-31,01234\n"Lee, Jo",,1.8,false,2023-12-01,99501\nAl,0,NA,,,00501\n'
OPTIONS = (
    "n,x,word,tags,vector,at,p1,p2,p3,p4\n"
    '3,0.5,cat,a|b,"[0.1, 0.2]",31.01.2024 09:30,0,1,2,3\n'
    ',-0.25,dog,,"[1, 2]",27.10.2024 02:30,255,0,0,7\n'
    '40,,cat,b|c|b,"[3e2, -4]",,9,8,7,6\n'
    '18,1e3,,c,"[0, 0]",01.07.1999 00:00,1,1,1,1\n'
)
GZIP = stored("people.csv.gz", lambda: gzip.compress(PEOPLE.encode(), mtime=0))
BZ2 = stored("people.csv.bz2", lambda: bz2.compress(PEOPLE.encode()))
XZ = stored("people.csv.xz", lambda: lzma.compress(PEOPLE.encode()))
ZSTD = stored("people.csv.zst", lambda: pa.compress(PEOPLE.encode(), "zstd", asbytes=True))
TYPED = parquet("typed", typed_table)
NESTED = parquet("nested", nested_table)
EVENTS = parquet("events", lambda: pa.table(event_columns(400, seed=3)), row_group_size=90)
CLICKS = parquet("clicks", lambda: pa.table(click_columns()), row_group_size=17_000)
