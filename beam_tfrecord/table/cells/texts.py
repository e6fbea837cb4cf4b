"""Whole columns as text, with no Python object a row: as JSON, and as a message shows values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.codec import backend
from beam_tfrecord.errors import SHOWN_CHARACTERS, show
from beam_tfrecord.table import arrays, nested
from beam_tfrecord.table.cells import casts, json_twin

# In JSON a cell takes at most so many bytes, and so many more for each of its own.
_CELL_BYTES = 32
_BYTES_A_BYTE = 6


class TextColumn(NamedTuple):
    """A column, and what goes before each of its cells. They may be `ready`, as JSON or not."""

    before: str
    values: pa.Array
    ready: bool = False


def _scalar(text: str) -> pa.Scalar:
    return arrays.from_bytes([text.encode()])[0]


def _lists(lists: pa.Array) -> pa.Array:
    column = nested.take_apart(lists)
    texts = rows_of([TextColumn("", column.leaf)], "", len(column.leaf))
    for level in reversed(column.levels):
        inner = pa.LargeListArray.from_arrays(arrays.from_numpy(level.offsets), texts)
        joined = pc.binary_join(inner, _scalar(", "))
        texts = rows_of([TextColumn("[", joined, ready=True)], "]", len(joined))
        if level.valid is not None:
            texts = pc.if_else(arrays.from_numpy(level.valid), texts, _scalar("null"))
    return texts


def _for_kernel(field: TextColumn) -> tuple[pa.Array, int]:
    values = arrays.decoded(field.values)
    kind = values.type
    if arrays.is_list(kind):
        return _lists(values), json_twin.READY
    if pa.types.is_floating(kind):
        return arrays.as_binary(values.cast(pa.float64())), json_twin.FLOAT
    if pa.types.is_boolean(kind):
        return arrays.as_binary(values), json_twin.READY
    return casts.widen(values), json_twin.READY if field.ready else json_twin.TEXT


def rows_of(fields: Sequence[TextColumn], after: str, rows: int) -> pa.Array:
    """For each row its fields, as `json.dumps` writes them, and then `after`.

    Times, decimals and floats that are not finite become text. Bytes that are not UTF-8 become
    `{"base64": ...}`.
    """
    columns, styles, room = [], [], rows * len(after.encode())
    for field in fields:
        values, style = _for_kernel(field)
        columns.append(casts.layout(values))
        styles.append((field.before.encode(), style))
        room += rows * (len(styles[-1][0]) + _CELL_BYTES)
        room += values.nbytes * (1 if style == json_twin.READY else _BYTES_A_BYTE)
    out, offsets = pa.allocate_buffer(room), np.zeros(rows + 1, np.int64)
    size = backend.pick(json_twin).json_rows(
        columns, styles, after.encode(), rows, memoryview(out).cast("B"), offsets[1:]
    )
    return arrays.from_offsets(offsets, out[:size])


def _shown_texts(texts: pa.Array) -> pa.Array:
    whole = bytes(arrays.contents(texts)).decode("utf-8", "surrogateescape")
    odd = [] if whole.isprintable() else [c for c in set(whole) if not c.isprintable()]
    # Where one cell ends inside a character, the next could finish it.
    is_broken = any("\udc80" <= c <= "\udcff" for c in odd) or (
        not whole.isascii() and pc.any(pc.match_substring_regex(texts, r"^[\x80-\xbf]")).as_py()
    )
    if is_broken:
        distinct = texts.dictionary_encode()
        decoded = [t.decode("utf-8", "backslashreplace") for t in distinct.dictionary.to_pylist()]
        return arrays.from_bytes([show(text).encode() for text in decoded]).take(distinct.indices)
    texts, half = texts.view(pa.large_string()), SHOWN_CHARACTERS // 2
    if (long := arrays.to_numpy(pc.utf8_length(texts)) > SHOWN_CHARACTERS).any():
        ends = pc.utf8_slice_codeunits(texts, 0, half), pc.utf8_slice_codeunits(texts, -half)
        short = pc.binary_join_element_wise(*ends, _scalar("...").cast(texts.type))
        texts = pc.if_else(arrays.from_numpy(long), short, texts)
    for character in odd:
        texts = pc.replace_substring(texts, character, character.encode("unicode_escape"))
    return rows_of([TextColumn('"', texts, ready=True)], '"', len(texts))


def shown(values: pa.Array) -> pa.Array:
    """What `show` makes of each `arrays.value_at`, for values that are not null."""
    values = arrays.decoded(values)
    if pa.types.is_floating(values.type) and values.type != pa.float64():
        values = arrays.as_binary(values).cast(pa.large_string()).cast(pa.float64())
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        return pc.replace_substring(rows_of([TextColumn("", values)], "", len(values)), '"', "")
    return _shown_texts(arrays.as_binary(values))
