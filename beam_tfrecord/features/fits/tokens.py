"""Lists of tokens: how they are held, looked up, counted, and written as files."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.table import arrays
from beam_tfrecord.table.hashes import hash_values
from beam_tfrecord.table.memo import by_identity

_HEX = b"<hex>"
_COUNTS = pa.schema([("token", pa.large_binary()), ("count", pa.int64())])
_LEAST_PENDING = 1 << 16


class Tokens(NamedTuple):
    """Distinct tokens in two strings of bytes, so that millions are quick to pickle and compare."""

    data: bytes = b""
    offsets: bytes = bytes(8)  # Little-endian int64.

    @staticmethod
    def of(tokens: Iterable[bytes]) -> "Tokens":
        listed = list(tokens)
        offsets = arrays.offsets_of(list(map(len, listed)))
        return Tokens(b"".join(listed), offsets.astype("<i8").tobytes())

    @property
    def size(self) -> int:
        return len(self.offsets) // 8 - 1

    def to_arrow(self) -> pa.Array:
        return arrays.from_offsets(np.frombuffer(self.offsets, "<i8").astype(np.int64), self.data)

    def to_list(self) -> list[bytes]:
        return list(self.to_arrow().to_pylist())


class _Index(NamedTuple):
    tokens: pa.Array
    order: arrays.Indexes
    hashes: arrays.Numbers  # Of the tokens in `order`, rising.
    is_unique: bool


@by_identity(1024)
def _index(tokens: Tokens) -> _Index:
    array = tokens.to_arrow()
    hashes = hash_values([array], 0)
    order = np.argsort(hashes)
    return _Index(array, order, hashes[order], bool(np.diff(hashes[order]).all()))


def positions(tokens: Tokens, values: pa.Array) -> arrays.Indexes:
    """The position in `tokens` of each of the large binary `values`, or -1."""
    index = _index(tokens)
    if tokens.size <= len(values) or not index.is_unique:  # Arrow builds a table in each call.
        found = pc.index_in(values, value_set=index.tokens)
        places, matches = arrays.to_numpy(found).astype(np.int64), found.is_valid()
    else:
        nearest = index.hashes.searchsorted(hash_values([values], 0))
        places = index.order[np.minimum(nearest, tokens.size - 1)]
        same = pc.equal(index.tokens.take(arrays.from_numpy(places)), values)
        matches = pc.and_kleene(same, values.is_valid())
    return np.where(arrays.to_numpy(matches), places, -1)


class TokenCounts:
    """How often each token occurs, in memory that grows only with the distinct ones."""

    def __init__(self) -> None:
        self._parts = [(arrays.from_bytes([]), np.zeros(0, np.int64))]
        self._pending = 0
        self.are_integers = False

    def _add_part(self, tokens: pa.Array, counts: pa.Array, are_integers: bool) -> None:
        self._parts.append((tokens, arrays.to_numpy(counts)))
        self.are_integers |= are_integers
        self._pending += len(tokens) + 100  # A part takes room even if it is small.
        if self._pending > max(len(self._parts[0][0]), _LEAST_PENDING):
            self.total()

    def add(self, values: pa.Array) -> None:
        tokens, counts = pc.value_counts(values).flatten()
        self._add_part(arrays.as_binary(tokens), counts, pa.types.is_integer(values.type))

    def total(self) -> tuple[pa.Array, arrays.Indexes]:
        """The distinct tokens, and the count of each."""
        if len(self._parts) > 1:
            tokens, counts = zip(*self._parts, strict=True)
            encoded = pa.concat_arrays(tokens).dictionary_encode()
            sums = np.bincount(arrays.to_numpy(encoded.indices), np.concatenate(counts))
            self._parts, self._pending = [(encoded.dictionary, sums.astype(np.int64))], 0
        return self._parts[0]

    def to_batch(self) -> pa.RecordBatch:
        tokens, counts = self.total()
        return pa.RecordBatch.from_arrays([tokens, arrays.from_numpy(counts)], schema=_COUNTS)

    def to_bytes(self) -> bytes:
        return bytes(self.to_batch().serialize()) + bytes([self.are_integers])

    def merge(self, data: bytes) -> None:
        batch = pa.ipc.read_record_batch(pa.py_buffer(data)[:-1], _COUNTS)
        self._add_part(batch["token"], batch["count"], bool(data[-1]))


def to_file(tokens: Tokens) -> tuple[bytes, list[int]]:
    """A token a line, and the positions of those that no line can hold, which are in hex."""
    lines = tokens.to_list()
    in_hex = [at for at, token in enumerate(lines) if token.splitlines() != [token]]
    for at in in_hex:
        lines[at] = _HEX + lines[at].hex().encode()
    return b"\n".join([*lines, b""]), in_hex


def from_file(data: bytes, in_hex: Iterable[int]) -> Tokens:
    lines = data.split(b"\n")[:-1]
    for at in in_hex:
        lines[at] = bytes.fromhex(lines[at].removeprefix(_HEX).decode())
    return Tokens.of(lines)
