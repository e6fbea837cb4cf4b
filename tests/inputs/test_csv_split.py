"""The kernel and its twin divide sound rows into the cells that were written."""

import random

import pyarrow as pa
import pytest

from beam_tfrecord.codec import backend
from beam_tfrecord.codec.exported import columns_of
from beam_tfrecord.inputs.csv import scan, twin
from beam_tfrecord.inputs.csv.dialect import Syntax

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("either_backend")]

SYNTAXES = [
    Syntax(","),
    Syntax("\t", ""),
    Syntax(";", "'"),
    Syntax(",", '"', "\\"),
    Syntax("|", "", "\\"),
    Syntax(",", trim=True),
]


def split(text, rows, syntax, width, places):
    tidy = scan.tidy(memoryview(text.encode()), syntax)
    batch = backend.pick(twin).csv_split(tidy, rows, syntax.codes, width, places, (b"NA", b"a,"))
    columns = columns_of(batch, pa.schema([("", pa.string())] * len(places)))
    for column in columns:
        column.validate(full=True)
    return [column.to_pylist() for column in columns]


def written(cell, syntax, rng):
    marks = {*syntax.delimiter, *syntax.quote, *syntax.escape, "\r", "\n"}
    if syntax.escape:
        cell = "".join(syntax.escape * (c in marks) + c for c in cell)
        return f"{syntax.quote}{cell}{syntax.quote}" if rng.random() < 0.3 else cell
    may_be_bare = not (marks - {syntax.quote}) & set(cell) and cell[:1] != syntax.quote
    if not syntax.quote or (may_be_bare and rng.random() < 0.8):
        return cell
    return syntax.quote + cell.replace(syntax.quote, 2 * syntax.quote) + syntax.quote


@pytest.mark.parametrize("syntax", SYNTAXES, ids=str)
@pytest.mark.parametrize(("rows", "width"), [(1, 2), (3000, 3), (30, 700)])
def test_cells_come_back(syntax, rows, width):
    rng = random.Random(rows)
    pieces = ["a", "NA", "é", "\ufeff", "x" * 15, "y" * 70, '"', "'", "\\", ","]
    if syntax.quote or syntax.escape:
        pieces += [syntax.delimiter, "\n", "\r\n"]
    table = [
        ["".join(rng.choices(own, k=rng.randrange(3))) for _ in range(width)]
        for own in rng.choices([pieces, pieces[:6]], k=rows)
    ]
    lines = (syntax.delimiter.join(written(cell, syntax, rng) for cell in row) for row in table)
    text = "".join(rng.choice(["\n", "\r\n", "\r"]) + line for line in lines).lstrip("\r\n")
    places = tuple(range(1, width, 2)) if rows == 30 else tuple(range(width))
    expected = [[None if r[p] in ("", "NA", "a,") else r[p] for r in table] for p in places]
    assert split(text, rows, syntax, width, places) == expected
    assert split(text + "\n", rows, syntax, width, places) == expected


@pytest.mark.parametrize("text", ["a,b\n", "a,b\nc\n", "a,b\n" + "c," * 500, "a,b\n" * 3])
def test_other_rows_or_cells_are_refused(text):
    with pytest.raises(ValueError, match=r"other rows or cells|Expected 2 columns"):
        split(text, 2, Syntax(","), 2, (0, 1))
