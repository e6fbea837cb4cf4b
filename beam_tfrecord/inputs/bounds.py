"""The most rows that a segment can have, before and while it is read."""

import math

from beam_tfrecord.inputs.csv import blocks
from beam_tfrecord.inputs.model import Report, Segment

_NO_BOUND = 2**62


def most_rows(segment: Segment, report: Report | None = None, done: float = 0.0) -> int:
    """`done` is the share that is read. Of the rest, only rows that could be good are counted."""
    dialect = segment.dialect
    if not segment.weight:
        return 0
    if not dialect:
        return _NO_BOUND if segment.rows is None else segment.rows
    read = report.lines + 1 if report else 0  # Under another syntax each line might be a row.
    if report and report.complete:
        return read
    if not blocks.can_cut(dialect):
        return _NO_BOUND
    unread_bytes = (1 - done) * max((segment.end or segment.size) - segment.start, 0)
    # A delimiter or a line end follows each cell, but for the file's last.
    return read + math.ceil(unread_bytes / max(len(dialect.names), 1)) + 1
