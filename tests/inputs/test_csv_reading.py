"""Cuts, late discoveries, faults and limits."""

import bz2
import csv
import gzip
import io
import lzma
import pickle
import random

import pyarrow as pa
import pytest

from beam_tfrecord.errors import DataError, Error
from beam_tfrecord.inputs import segments
from beam_tfrecord.inputs.segments import SegmentReader
from tests.inputs.reading import cut, pasted, probe, read

FILLER = "n,s\n" + "1234567,abcdefghijklmnopqrstuvwxyz\n" * 3000  # Longer than what is sniffed.
AFTER_FILLER = 3002
COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def random_file(rng, pieces, bare_escapes=True):
    """The bytes of a random table in a random dialect, its rows, their lines, and that dialect."""
    width = rng.randint(2, 5)
    rows = [
        [str(index), *("".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(width - 1))]
        for index in range(rng.randint(10, 40))
    ]
    escaped = rng.random() < 0.3
    keys = {
        "delimiter": rng.choice(",;\t|"),
        "quote": rng.choice('""\''),
        "escape": "\\" if escaped else "",
        "encoding": rng.choice(["utf-8", "utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    }
    line_end, quoting = (
        rng.choice(["\n", "\r\n", "\r"]),
        rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    if escaped and not bare_escapes:  # Outside quotes, a backslash may as well be text.
        quoting = csv.QUOTE_ALL
    text, lines = "", []
    for row in [[f"c{index}" for index in range(width)], *rows]:
        out = io.StringIO()
        csv.writer(
            out,
            delimiter=keys["delimiter"],
            quotechar=keys["quote"],
            escapechar=keys["escape"] or None,
            doublequote=not escaped,
            quoting=quoting,
        ).writerow(row)
        lines.append(len(text.encode().splitlines()) + 1)
        text += out.getvalue()[:-2] + line_end
    rows = [[cell or None for cell in row] for row in rows]
    return text.encode(keys["encoding"]), rows, lines[1:], keys


def test_any_table_in_any_dialect_reads_the_same_wherever_it_is_cut(write, either_backend):
    rng = random.Random(5)
    pieces = [*"ab ,;|\t\"'\\\n\ré", "\r\n", "\n7,x\n", '5" nail']
    for _ in range(60):
        data, rows, lines, keys = random_file(rng, pieces)
        parts, batch_bytes = rng.choice([1, 2, 7, 60]), rng.choice([1, 50, 1 << 20])
        result = read(write(data), parts, batch_bytes, trim=False, **keys)
        assert (result.rows, result.lines, result.bad) == (rows, lines, []), data


def test_any_ordinary_dialect_is_detected(write):
    rng = random.Random(6)
    pieces = ["word", "two words", "a, b", "x;y", "line\nbreak", 'say "hi" ', "it's", "café"]
    for _ in range(200):
        data, rows, lines, _ = random_file(rng, pieces, bare_escapes=False)
        result = read(write(data), rng.choice([1, 5]))
        assert (result.rows, result.lines, result.bad) == (rows, lines, []), data


def test_random_text_gives_rows_or_a_clear_error_and_cuts_change_neither(write):
    rng = random.Random(7)
    pieces = [b",", b",", b";", b"\t", b'"', b"'", b"\\", b"\n", b"\n", b"\r", b" ", b"#", b"1"]
    pieces += [b"ab", b"\xe9", b"\xc3\xa9", b"\0", b"1,2\n", b"a,b\n", b"sep=", b"```"]

    def outcome(path, parts):
        try:
            result = read(path, parts, batch_bytes=rng.choice([8, 1000]))
        except Error as error:
            return str(error)
        return result.rows, result.lines, result.bad, result.counts

    for _ in range(400):
        data = b"".join(rng.choices(pieces, k=rng.randrange(40)))
        path = write(data)
        assert outcome(path, 1) == outcome(path, 4), data


def test_cuts_in_quoted_prose_are_guessed_right_at_once(write):
    rng = random.Random(8)
    words = ["so,", "good", "bad.\n", '""quoted""', "and", "\n\n"]
    lines = (f'{n},"{" ".join(rng.choices(words, k=150))}",5\n' for n in range(400))
    result = read(write("id,text,stars\n" + "".join(lines)), parts=100)
    assert (len(result.rows), result.passes) == (400, 1)


def test_a_cell_that_looks_like_rows_costs_one_more_pass(write):
    cell = "1,x\n" * 1000
    result = read(write(f'n,s\n1,a\n2,"{cell}"\n3,b\n'), parts=9)
    assert result.rows == [["1", "a"], ["2", cell], ["3", "b"]]
    assert (result.lines, result.passes) == ([2, 3, 1004], 2)


@pytest.mark.parametrize(
    ("late", "cell", "detected"),
    [
        (b'9,"a,\nb"\n', "a,\nb", {}),
        (b"9,caf\xc3\xa9\n", "café", {"encoding": "utf-8"}),
        (b"9,caf\xe9\n", "café", {"encoding": "cp1252"}),
        (b'9,"a \\"b\\" c"\n', 'a "b" c', {"escape": "\\"}),
        (b'9,"5\\""\n', '5"', {"escape": "\\"}),
        (b"9,'a,b'\n", "a,b", {"quote": "'"}),
        (b'9, "a,b"\n', "a,b", {"trim": True}),
        (b'9,"\\"\xe9\\""\n', '"é"', {"escape": "\\", "encoding": "cp1252"}),
    ],
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_the_first_quote_escape_or_accent_may_come_late(write, late, cell, detected, compress):
    filler = FILLER.encode() + FILLER[4:].encode() * 5
    result = read(write(compress(filler + late + b"10,z\n")), parts=4, batch_bytes=100_000)
    assert (result.rows[-2:], len(result.rows), result.bad) == (
        [["9", cell], ["10", "z"]],
        18002,
        [],
    )
    assert detected.items() <= result.detected.items()
    assert bool(result.notes) == (result.passes == 2)


def test_a_stray_byte_in_utf8_is_a_bad_row(write):
    result = read(write(FILLER.encode() + "1,é\n2,ü\n".encode() + b"3,\xff\n4,z\n"), parts=3)
    assert result.rows[-3:] == [["1", "é"], ["2", "ü"], ["4", "z"]]
    assert result.bad == [(AFTER_FILLER + 2, "the row is not valid utf-8", "3,\\xff")]


@pytest.mark.parametrize("parts", [1, 3, 50])
def test_bad_rows_have_their_true_lines_and_spare_their_neighbours(write, parts):
    result = read(write(FILLER + '1,"a\nb"\n2\n3,"x"y\n4,"open\n5,e\n6,"f"\n# end\n'), parts)
    assert result.rows[3000:] == [["1", "a\nb"], ["5", "e"], ["6", "f"]]
    assert [(line - AFTER_FILLER, reason, text) for line, reason, text in result.bad] == [
        (2, "the row has 1 cell where the table has 2 columns", "2"),
        (3, "text follows the closing quote of a cell", '3,"x"y'),
        (4, "a quote is opened and not closed", '4,"open'),
        (7, "the row has 1 cell where the table has 2 columns", "# end"),
    ]
    assert pasted(result.hints[-1]) == {"comment": "#"}


@pytest.mark.parametrize("parts", [1, 6])
@pytest.mark.parametrize(("limit", "words"), [(10**6, "never closed"), (5000, "not closed within")])
def test_an_unclosed_quote_is_an_error_at_its_line(write, parts, limit, words):
    path = write(FILLER + '1,"open\n' + FILLER[4:])
    with pytest.raises(DataError, match=f"line {AFTER_FILLER}: a quote is opened and {words}") as e:
        read(path, parts, batch_bytes=1000, limit=limit)
    assert read(path, **pasted(e.value.hints[0])).rows[3000] == ["1", '"open']


@pytest.mark.parametrize("batch_bytes", [100, 1 << 20])
def test_a_row_past_the_limit_is_refused(write, batch_bytes):
    with pytest.raises(DataError, match=f"line {AFTER_FILLER}: the row is longer than max_record"):
        read(write(FILLER + "1," + "x" * 2000 + "\n2,y\n"), 2, batch_bytes, limit=1000)


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compression_is_told_by_content_and_truncation_is_an_error(write, name):
    compress = COMPRESSORS[name]
    rows = [[str(n), f"{n * 7919:x}" * 20] for n in range(10_000)]
    text = "".join(f"{n},{s}\n" for n, s in [("n", "s"), *rows]).encode()
    data = compress(text[:700_001]) + compress(text[700_001:])
    assert read(write(data), parts=4).rows == rows
    assert probe(write(data)).files[0].weight == pytest.approx(len(text), rel=0.7)
    for size in (len(data) - 3, 30):
        with pytest.raises(DataError, match=f"the {name} data is truncated"):
            read(write(data[:size]))


def test_five_megabyte_cells(write):
    cell = 'line, "one"\n' * 420_000
    quoted = cell.replace('"', '""')
    result = read(write(f'n,s\n1,"{quoted}"\n2,"{quoted}"\n3,x\n'), parts=4)
    assert result.rows == [["1", cell], ["2", cell], ["3", "x"]]


def test_twenty_thousand_columns_but_not_more_than_the_limit(write):
    rows = [[f"{kind}{n}" for n in range(20_000)] for kind in ("c", "1", "2")]
    result = read(write("\n".join(map(",".join, rows))))
    assert [result.names, *result.rows] == rows
    with pytest.raises(DataError, match="100,001 columns are more than the limit"):
        probe(write("a," * 100_000 + "a\n"))


def test_only_wanted_columns_come_in_batches_of_about_the_size_asked_for(write):
    (segment,) = cut(probe(write(FILLER)).files[0], 1)
    batches = list(SegmentReader(segment, ["s", "absent"], 35_000, threads=True))
    assert [(list(batch.columns), batch.rows) for batch in batches] == [(["s"], 1000)] * 3
    assert [batch.done for batch in batches] == pytest.approx([1 / 3, 2 / 3, 1])
    assert sum(batch.rows for batch in SegmentReader(segment, [], 35_000)) == 3000
    assert pickle.loads(pickle.dumps(segment)) == segment


def test_a_sample_stands_for_its_share(write):
    batch, share = segments.sample(probe(write(FILLER)).files[0], ["n"], 3500)
    assert (batch.rows, share) == (100, pytest.approx(1 / 30))
    assert segments.sample(probe(write("a,b\n")).files[0], ["a"], 3500) is None


def test_a_late_accent_does_not_spoil_the_sample(write):
    (file,) = probe(write(FILLER.encode() + b"1,caf\xe9\n")).files
    batch, share = segments.sample(file, ["n"], 1 << 20)
    assert batch.rows == pytest.approx(3001 * share, abs=1)


def test_lines_are_known_up_to_the_first_unfinished_reading(write):
    segments = cut(probe(write(FILLER)).files[0], 3)
    first, second = (SegmentReader(segment, ["n"], 1000) for segment in segments[:2])
    list(first)
    next(iter(second))
    second.close()
    reconciled = segments[0].format.reconcile(segments, [first.report, second.report, None])
    assert (list(reconciled.segments), reconciled.first_lines) == (segments, (2, 1002, None))


def test_a_file_that_changes_fails_the_reading(write):
    (segment,) = cut(probe(write("a,b\n1,2\n")).files[0], 1)
    write("a,b\n1,2\n3,4\n")
    with pytest.raises(DataError, match="changed during the run"):
        list(SegmentReader(segment, ["a"], 1000))
