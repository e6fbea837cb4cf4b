"""The words for what can be wrong with CSV text."""

from typing import NamedTuple

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, Hint, count
from beam_tfrecord.inputs.csv import twin
from beam_tfrecord.inputs.csv.dialect import Dialect
from beam_tfrecord.inputs.csv.scan import CsvRecords
from beam_tfrecord.job.model import LARGEST_RECORD_BYTES

QUOTE_FAULTS = {
    twin.STRAY_QUOTE: "text follows the closing quote of a cell",
    twin.OPEN_QUOTE: "a quote is opened and not closed",
}
UNDECODABLE = twin.OPEN_QUOTE + 1  # A kind of record that only the reader tells.


class CsvFault(NamedTuple):
    """What ended a reading, at a line counted from 0 at the start of the segment."""

    line: int | None
    reason: str
    hints: tuple[str, ...] = ()


def error(path: str, first_line: int, fault: CsvFault) -> DataError:
    line = "" if fault.line is None else f", line {first_line + fault.line}"
    return DataError(f"{storage.display(path)}{line}: {fault.reason}", *fault.hints)


def no_quoting() -> str:
    return Hint("if quotes are part of the text:", "input.csv.quote", "")


def other_encoding(tried: str) -> str:
    other = "gbk" if tried == "cp1252" else "cp1252"
    return Hint("to name another encoding, such as:", "input.csv.encoding", other)


def _larger_limit(limit_bytes: int) -> tuple[str, ...]:
    larger = min(max(4 * limit_bytes, 64_000_000), LARGEST_RECORD_BYTES)
    hint = Hint("to allow longer rows:", "max_record_size", larger)
    return (hint,) if larger > limit_bytes else ()


def too_long(line: int, limit_bytes: int) -> CsvFault:
    reason = f"the row is longer than max_record_size, {count(limit_bytes, 'byte')}"
    return CsvFault(line, reason, _larger_limit(limit_bytes))


def unfinished(records: CsvRecords, past_limit: bool, limit_bytes: int) -> CsvFault:
    """Why no record follows `records`, although text does."""
    if records.open_line < 0:
        return too_long(int(records.lines[-1]), limit_bytes)
    if not past_limit:
        return CsvFault(records.open_line, "a quote is opened and never closed", (no_quoting(),))
    reason = (
        f"a quote is opened and not closed within max_record_size, {count(limit_bytes, 'byte')}"
    )
    return CsvFault(records.open_line, reason, (no_quoting(), *_larger_limit(limit_bytes)))


def can_skip(mark: str, dialect: Dialect) -> bool:
    """Whether `mark` could start comments: a job has one such mark, and the header must stay."""
    return not dialect.comment and not dialect.header_text.startswith(mark.encode())


def unparsed(kind: int, cells: int, text: str, dialect: Dialect) -> tuple[str, tuple[str, ...]]:
    """Why a row could not be divided into cells, and the hints."""
    if kind == UNDECODABLE:
        return f"the row is not valid {dialect.encoding}", (other_encoding(dialect.encoding),)
    if kind in QUOTE_FAULTS:
        return QUOTE_FAULTS[kind], (no_quoting(),)
    width = len(dialect.names)
    hints = []
    mark = next((mark for mark in ("#", "//", "```") if text.startswith(mark)), None)
    if mark and can_skip(mark, dialect):
        hints.append(Hint("to skip such lines:", "input.csv.comment", mark))
    if width == 1:
        hints.append(Hint("to read each line as one cell:", "input.csv.delimiter", chr(31)))
    reason = f"the row has {count(cells, 'cell')} where the table has {count(width, 'column')}"
    return reason, tuple(hints)
