"""The records of a piece of CSV text, and how well a syntax fits them."""

import re
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from beam_tfrecord.codec import backend
from beam_tfrecord.inputs.csv import twin
from beam_tfrecord.inputs.csv.dialect import Syntax

MOST_RECORDS = 1 << 17
_NEVER = r"\b\B"

Numbers = npt.NDArray[np.uint32]


class ScanRules(NamedTuple):
    """What the scanner checks. A width of 0 is any width."""

    syntax: Syntax
    width: int = 0
    comment: bytes = b""
    header: bytes = b""


class SyntaxFit(NamedTuple):
    """Counts of records that speak for or against a syntax."""

    faults: int = 0
    quoted: int = 0
    doubled: int = 0

    def plus(self, other: "SyntaxFit") -> "SyntaxFit":
        return SyntaxFit(*(a + b for a, b in zip(self, other, strict=True)))


class CsvRecords(NamedTuple):
    """Whole records. `starts` and `lines` have one more entry, for what follows them.

    `open_line` is the line of a quote that is open where the text ends, or -1.
    """

    starts: Numbers
    lines: Numbers
    cells: Numbers
    kinds: Numbers
    open_line: int

    @property
    def size_bytes(self) -> int:
        return int(self.starts[-1])

    def first(self, count: int) -> "CsvRecords":
        if count >= len(self.kinds):
            return self
        starts, lines = self.starts[: count + 1], self.lines[: count + 1]
        return CsvRecords(starts, lines, self.cells[:count], self.kinds[:count], -1)

    def text(self, text: bytes | memoryview, index: int) -> bytes:
        """One record, without its line end."""
        return bytes(text[self.starts[index] : self.starts[index + 1]]).rstrip(b"\r\n")

    def tally(self) -> list[int]:
        """The number of records of each kind."""
        counts: list[int] = np.bincount(self.kinds, minlength=twin.OPEN_QUOTE + 1).tolist()
        return counts

    def fit(self) -> SyntaxFit:
        tally = self.tally()
        doubled = tally[twin.DOUBLED]
        return SyntaxFit(sum(tally[twin.WRONG_WIDTH :]), tally[twin.QUOTED] + doubled, doubled)


def scan(
    text: bytes | memoryview, final: bool, rules: ScanRules, most: int = MOST_RECORDS
) -> CsvRecords:
    """The whole records at the start of `text`. `final` says that the file ends with it."""
    out = np.empty((min(most, len(text)) + 2, 4), np.uint32)[: most + 1]
    count, open_line = backend.pick(twin).csv_scan(
        memoryview(text), final, rules.syntax.codes, rules.width, rules.comment, rules.header, out
    )
    starts, lines, cells, kinds = out[: count + 1].T
    return CsvRecords(starts, lines, cells[:-1], kinds[:-1], open_line)


def tidy(rows: memoryview, syntax: Syntax) -> memoryview:
    """Well-formed rows as `csv_split` must get them."""
    if not syntax.trim and not syntax.escape:
        return rows
    out = np.empty(2 * len(rows), np.uint8)
    return out.data[: backend.pick(twin).csv_tidy(rows, syntax.codes, out)]


def split(record: bytes, syntax: Syntax) -> list[bytes]:
    """The cells of one record. For headers and samples: it is slow."""
    codes = syntax.codes
    grammar = twin.grammar(codes)
    if not grammar.special.search(record):
        return [cell.strip(grammar.padding) for cell in record.split(syntax.delimiter.encode())]
    cells, at = [], 0
    while at <= len(record) and (cell := grammar.cell.match(record, at)):
        quoted = grammar.pair.sub(lambda pair: pair[0][-1:], cell["quoted"] or b"")
        bare = grammar.escaped.sub(lambda pair: pair[0][-1:], cell["bare"])
        cells.append(quoted + bare.rstrip(grammar.padding))
        at = cell.end() + 1
    return cells


def telltale(rival: Syntax, holder: Syntax) -> str:
    """What a record must have for `rival` to read it otherwise than `holder`, as an RE2 pattern."""
    delimiter, quote = re.escape(rival.delimiter), re.escape(rival.quote or holder.quote)
    if rival.escape != holder.escape:
        pattern = rf"{re.escape(rival.escape)}[{delimiter}{quote}\r\n]"
    elif rival.trim != holder.trim:
        pattern = (
            rf"(?:^|{delimiter}) +{quote}|{quote} +(?:{delimiter}|\r|\n?$)" if quote else _NEVER
        )
    else:
        pattern = rf"(?:^|{delimiter}) *{quote}"
    return pattern


def beats(rival: Syntax, its: SyntaxFit, holder: Syntax, held: SyntaxFit) -> bool:
    """Whether `rival` explains a text better than `holder`, the more usual syntax."""
    if 2 * its.faults >= held.faults:
        return False
    if rival.quote != holder.quote and rival.quote:
        return its.quoted > 0 and held.quoted == 0
    if rival.quote != holder.quote:
        # Free text has a cell that merely looks quoted now and then; a quoting writer has many.
        return 10 * its.faults < held.faults and held.quoted <= 3 * held.faults
    return rival.escape == holder.escape or its.doubled <= held.faults - its.faults
