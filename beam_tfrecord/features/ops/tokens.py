"""Lists of tokens: how they are held, looked up, and written as files."""

import codecs
import collections
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord import storage
from beam_tfrecord.errors import JobError, show
from beam_tfrecord.table import arrays
from beam_tfrecord.table import hashes as keys
from beam_tfrecord.table.memo import by_identity

_HEX = b"<hex>"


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
    hashes = keys.hash_values([array], 0)
    order = np.argsort(hashes)
    return _Index(array, order, hashes[order], bool(np.diff(hashes[order]).all()))


def positions(tokens: Tokens, values: pa.Array) -> arrays.Indexes:
    """The position in `tokens` of each of the large binary `values`, or -1."""
    index = _index(tokens)
    if tokens.size <= len(values) or not index.is_unique:  # Arrow builds a table in each call.
        found = pc.index_in(values, value_set=index.tokens)
        places, matches = arrays.to_numpy(found).astype(np.int64), found.is_valid()
    else:
        nearest = index.hashes.searchsorted(keys.hash_values([values], 0))
        places = index.order[np.minimum(nearest, tokens.size - 1)]
        same = pc.equal(index.tokens.take(arrays.from_numpy(places)), values)
        matches = pc.and_kleene(same, values.is_valid())
    return np.where(arrays.to_numpy(matches), places, -1)


def on_distinct(leaf: pa.Array, number: Callable[[pa.Array], arrays.Indexes]) -> pa.Array:
    """Applies `number` to the text of each distinct value once. Nulls stay null."""
    if pa.types.is_dictionary(leaf.type) and len(leaf.dictionary) > len(leaf):
        leaf = arrays.decoded(leaf)
    encoded = leaf if pa.types.is_dictionary(leaf.type) else leaf.dictionary_encode()
    return arrays.from_numpy(number(arrays.as_binary(encoded.dictionary))).take(encoded.indices)


def read_vocabulary(path: str) -> Tokens:
    """A user's file with one token a line."""
    where = storage.display(path)
    try:
        data = storage.read_bytes(path)
    except OSError as error:
        raise JobError(f"cannot read the vocabulary {where}: {error.strerror or error}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise JobError(f"the vocabulary {where} is in UTF-16; save it as UTF-8")
    lines = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").splitlines()
    if not lines:
        raise JobError(f"the vocabulary {where} is empty")
    if b"" in lines:
        raise JobError(f"{where}, line {lines.index(b'') + 1}: a vocabulary has no empty lines")
    if len(set(lines)) < len(lines):
        token = collections.Counter(lines).most_common(1)[0][0]
        line = lines.index(token, lines.index(token) + 1) + 1
        raise JobError(f"{where}, line {line}: the token {show(token)} is listed twice")
    return Tokens.of(lines)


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
