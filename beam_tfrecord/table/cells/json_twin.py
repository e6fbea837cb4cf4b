"""The kernel's rows of JSON in Python, with the same results."""

import base64
import json
import math
import struct
from typing import Any

from beam_tfrecord.table.cells.cell_twin import Column, cells_of

# What a column of text holds: any bytes, JSON, or floats as Arrow writes them.
TEXT, READY, FLOAT = range(3)


def _as_json(cell: bytes | int | None, style: int) -> bytes:
    value: object = cell
    if isinstance(cell, bytes):
        if style == READY:
            return cell
        try:
            value = float(cell) if style == FLOAT and math.isfinite(float(cell)) else cell.decode()
        except UnicodeDecodeError:
            value = {"base64": base64.b64encode(cell).decode()}
    return json.dumps(value).encode()


def json_rows(
    columns: list[Column],
    fields: list[tuple[bytes, int]],
    after: bytes,
    rows: int,
    out: Any,
    ends: Any,
) -> int:
    """Writes rows of text and integers to `out` and their 64-bit ends to `ends`; gives their size.

    Each of `fields` has what goes before a column's cell, and its style. `after` ends a row.
    """
    readers, size = [cells_of(column, rows) for column in columns], 0
    for row in range(rows):
        pairs = zip(fields, readers, strict=True)
        text = b"".join(before + _as_json(next(own), style) for (before, style), own in pairs)
        start, size = size, size + len(text) + len(after)
        out[start:size] = text + after
        struct.pack_into("q", ends, 8 * row, size)
    return size
