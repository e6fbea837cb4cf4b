"""The C scanner against its twin and against Arrow, on random text."""

import random

import numpy as np
import pytest

from beam_tfrecord.codec import backend
from beam_tfrecord.inputs.csv import scan, twin
from beam_tfrecord.inputs.csv.dialect import Syntax
from tests.inputs.reading import read

pytestmark = pytest.mark.kernel

PIECES = [
    *',,,;""\'\\\n\n\r \t#ab\0é\x1a\ufeff',
    "\r\n",
    '","',
    "0123456789",
    "1,2,3,,4,56,7,8,90,1",
    "a,b",
]


def random_case(rng):
    syntax = Syntax(
        rng.choice(",,\t "),
        rng.choice(['"', '"', "'", ""]),
        rng.choice(["", "\\"]),
        rng.random() < 0.4,
    )
    return syntax, "".join(rng.choices(PIECES, k=rng.randrange(60))).encode()


def scanned(module, text, final, codes, width, comment, capacity):
    out = np.zeros((capacity, 4), np.uint32)
    exact = np.frombuffer(text, np.uint8).copy().data  # No spare byte, for the sanitizers' sake.
    count, open_line = module.csv_scan(exact, final, codes, width, comment, b"a,b", out)
    return out[: count + 1].tolist(), open_line


def tidied(module, text, codes):
    out = np.zeros(2 * len(text), np.uint8)
    return out[: module.csv_tidy(memoryview(text), codes, out)].tobytes()


def test_the_kernel_equals_its_twin():
    rng = random.Random(1)
    for _ in range(15_000):
        syntax, text = random_case(rng)
        arguments = (text, rng.random() < 0.5, syntax.codes, rng.randrange(4))
        arguments += (rng.choice([b"", b"#"]), rng.choice([1, 3, 100]))
        records, open_line = scanned(backend.KERNEL, *arguments)
        assert (records, open_line) == scanned(twin, *arguments), arguments
        tidied(backend.KERNEL, text, syntax.codes)  # Any text must be safe.
        if all(kind <= twin.BLANK for *_, kind in records):
            rows = text[: records[-1][0]]
            assert tidied(backend.KERNEL, rows, syntax.codes) == tidied(twin, rows, syntax.codes)


def test_a_record_found_early_is_the_same_when_more_text_follows():
    rng = random.Random(2)
    for _ in range(5_000):
        syntax, text = random_case(rng)
        whole, _ = scanned(backend.KERNEL, text, True, syntax.codes, 2, b"#", 100)
        start = text[: rng.randint(0, len(text))]
        early, _ = scanned(backend.KERNEL, start, False, syntax.codes, 2, b"#", 100)
        assert early[:-1] == whole[: len(early) - 1]
        assert early[-1][:2] == whole[len(early) - 1][:2]


def test_arrow_finds_the_cells_that_the_scanner_counted(write):
    rng = random.Random(3)
    for _ in range(80):
        syntax, _ = random_case(rng)
        records = []
        while len(records) < 15:
            text = random_case(rng)[1][: rng.randrange(30)].decode(errors="ignore").encode() + b"\n"
            found = scan.scan(text, True, scan.ScanRules(syntax, 2))
            if len(found.kinds) == 1 and found.kinds[0] <= twin.DOUBLED and found.open_line < 0:
                ended = scan.scan(text, False, scan.ScanRules(syntax)).size_bytes
                records += [text] if ended and not text.endswith(b"\r\n") else []
        path = write(b"first" + syntax.delimiter.encode() + b"second\n" + b"".join(records))
        result = read(path, 2, 150, header=True, skip_rows=0, encoding="utf-8", **syntax._asdict())
        cells = (scan.split(text[:-1], syntax) for text in records)
        assert result.rows == [[cell.decode() or None for cell in row] for row in cells]


def test_utf8_is_judged_as_python_does():
    rng = random.Random(4)
    edges = bytes.fromhex("7f808f909fa0bfc0c1c2dfe0e1edeff0f1f4f5ff")
    verdicts = set()
    for _ in range(30_000):
        middle = bytes(rng.choices(edges, k=rng.randrange(5)))
        text = b"a" * rng.randrange(40) + middle + rng.choice(["", "é", "x" * 20, "😀"]).encode()
        exact = np.frombuffer(text, np.uint8).copy().data
        verdicts.add(verdict := backend.KERNEL.csv_is_utf8(exact))
        assert verdict == twin.csv_is_utf8(exact), text
    assert verdicts == {True, False}


def test_the_kernel_refuses_an_output_that_is_too_small():
    codes = Syntax(",").codes
    with pytest.raises(ValueError, match="cannot hold"):
        backend.KERNEL.csv_scan(b"a\n", True, codes, 0, b"", b"", bytearray(15))
    with pytest.raises(ValueError, match="twice"):
        backend.KERNEL.csv_tidy(b"a\n", codes, bytearray(3))
