"""The kernel's table and hash of tokens in Python, with the same results."""

from collections.abc import Callable
from typing import Any

import farmhash
import numpy as np

from beam_tfrecord.table.cells.cell_twin import Column, cells_of

Counted = dict[bytes, list[int]]  # Each token's number and count.


def token_table() -> Any:
    """An empty table. One thread at a time may add to it; many may look tokens up."""
    return {}


def count_tokens(table: Counted, column: Column, rows: int, weights: Any) -> None:
    """Counts cells of text: once each, or by a byte or an int64 each. Nulls do not count."""
    amounts = [1] * rows if weights is None else np.asarray(weights).tolist()
    for token, amount in zip(cells_of(column, rows), amounts, strict=True):
        if isinstance(token, bytes) and amount:
            table.setdefault(token, [len(table), 0])[1] += amount


def find_tokens(table: Counted, column: Column, rows: int, first: int, out: Any) -> None:
    """Writes for each cell `first` plus its token's number, or plus -1 if it has none."""
    found = (table.get(t, [-1])[0] if isinstance(t, bytes) else -1 for t in cells_of(column, rows))
    np.frombuffer(out, np.int64, rows)[:] = [first + number for number in found]


def hash_tokens(column: Column, rows: int, buckets: int, out: Any) -> None:
    """Writes each cell's bucket, as `tf.strings.to_hash_bucket_fast`. A null's is arbitrary."""
    hashes = (farmhash.fingerprint64(token or b"") for token in cells_of(column, rows))
    np.frombuffer(out, np.int64, rows)[:] = [value % buckets for value in hashes]


def token_contents(table: Counted, allocate: Callable[[int], Any]) -> tuple[Any, Any, Any]:
    """The tokens in the order of their numbers, as int64 offsets and bytes; and their counts."""
    offsets = np.cumsum([0, *map(len, table)], dtype=np.int64)
    return offsets, b"".join(table), np.array([count for _, count in table.values()], np.int64)
