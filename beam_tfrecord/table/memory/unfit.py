"""Rows from memory with a value that Arrow cannot hold, on their way through staging.

Each keeps its place among the staged rows, marked in a column of its own. Read back, it is a bad
row like any other: counted, held to the limit, and stored.
"""

import base64
import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_tfrecord.errors import BadRow, show
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.leaves import MOST_DEPTH

COLUMN = "\x1funfit"
_REASON = "the value does not fit Arrow"


def _text(value: Any) -> str:
    try:
        return str(value)
    except (ValueError, RecursionError):  # Python refuses to write out the very largest.
        return f"<{type(value).__name__}>"


def _for_json(value: Any, above: tuple[int, ...] = ()) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.number) else value
    if isinstance(value, Mapping | list | tuple):
        if id(value) in above or len(above) > MOST_DEPTH:
            return "..."
        above = (*above, id(value))
        if isinstance(value, Mapping):
            return {_text(key): _for_json(each, above) for key, each in value.items()}
        return [_for_json(each, above) for each in value]
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    is_small = isinstance(value, int) and value.bit_length() < 1000
    is_plain = value is None or is_small or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else _text(value)


def reason(value: Any, problem: str) -> str:
    shown = show(value) if isinstance(value, str) else show(_text(value))[1:-1]
    return f"{_REASON}: {shown}: {problem}"


def is_reason(text: str) -> bool:
    return text.startswith(_REASON)


def mark(row: Mapping[str, Any], column: str, why: str) -> str:
    """What `COLUMN` holds for a row."""
    return json.dumps([column, why, _for_json(row)])


def set_aside(batch: Batch) -> Batch:
    """The batch with its marked rows among those that are not in its columns."""
    if COLUMN not in batch.columns:
        return batch
    columns = dict(batch.columns)
    marks = columns.pop(COLUMN)
    if marks.null_count == len(marks):
        return dataclasses.replace(batch, columns=columns)
    good, lines = marks.is_null(), batch.lines()
    is_good = good.to_numpy(zero_copy_only=False)
    stored = map(json.loads, marks.drop_null().to_pylist())
    found = zip(lines[~is_good].tolist(), stored, strict=True)
    return dataclasses.replace(
        batch,
        columns={name: array.filter(good) for name, array in columns.items()},
        rows=marks.null_count,
        lines=lines[is_good].copy,
        unparsed=tuple(BadRow(None, line, at, why, row=row) for line, (at, why, row) in found),
    )
