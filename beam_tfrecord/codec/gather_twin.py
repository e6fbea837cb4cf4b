"""The kernel's gather in Python, with the same results."""

from typing import Any

import numpy as np


def gather_spans(buffers: tuple[Any, ...], spans: Any, out: Any) -> None:
    """Fills `out` with spans of the buffers, end to end. It must overlap none of them.

    A span is three int64: its buffer's number, its start there, and its size.
    """
    parts = []
    for number, start, size in np.frombuffer(spans, np.int64).reshape(-1, 3).tolist():
        if min(number, start, size) < 0 or number >= len(buffers):
            raise ValueError("a span lies outside its buffer")
        source = np.frombuffer(buffers[number], np.uint8)
        if start + size > len(source):
            raise ValueError("a span lies outside its buffer")
        parts.append(source[start : start + size])
    room = np.frombuffer(out, np.uint8)
    if sum(map(len, parts)) != len(room):
        raise ValueError("the spans do not fill the output exactly")
    if parts:
        np.concatenate(parts, out=room)
