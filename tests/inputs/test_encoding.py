"""Tables with few words that are not ASCII, on which a detector for prose goes wrong."""

import pytest

import beam_tfrecord as bt
from tests import judge
from tests.inputs.reading import read

WESTERN = [
    "São Paulo",
    "é",
    "€5",
    "£3",
    "25°C",
    "½",
    "été à Noël",
    "ÉTÉ CRÉÉ",
    "©2020 Acme™",
    "ação",
    "€",
    "“hi”",
    "ÅÄÖ",
]
OTHERS = [
    ("北京市", "gbk"),
    ("表ソフト", "cp932"),
    ("서울", "cp949"),
    ("Москва", "cp1251"),
    ("Αθήνα", "cp1253"),
    ("שלום", "cp1255"),
    ("Łódź", "cp1250"),
    ("café", "mac_roman"),
]


def write_cells(here, word, encoding, rows):
    cells = [word if row % 7 == 0 else "Berlin" for row in range(rows)]
    lines = (f"{row},{cell},an ordinary remark\n" for row, cell in enumerate(cells))
    (here / "in.csv").write_bytes("".join(["id,city,note\n", *lines]).encode(encoding))
    return [cell.encode() for cell in cells]


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "cp1252") for word in WESTERN]
    + [("一 ééé 😀", utf) for utf in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")],
)
def test_the_utfs_and_windows_1252_need_no_setting(here, word, encoding, rows):
    cells = write_cells(here, word, encoding, rows)
    bt.convert("in.csv", "out")
    assert judge.column("out", "city") == cells


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(("word", "encoding"), OTHERS)
def test_another_encoding_is_noted_and_can_be_named(here, word, encoding, rows):
    write_cells(here, word, encoding, rows)
    path = str(here / "in.csv")
    notes = read(path).notes
    assert "read as Windows-1252, which gives" in notes
    assert "input.csv.encoding" in notes
    assert read(path, encoding=encoding).rows[0][1] == word


@pytest.mark.parametrize("word", WESTERN)
@pytest.mark.parametrize("before", [0, 70_000])
def test_one_western_cell_is_enough_wherever_it_is(write, word, before):
    path = write(("name\n" + "Rome\n" * before + f"{word}\n").encode("cp1252"))
    assert read(path, header=True).rows[-1] == [word]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("names", ["a", "ab", "id,n", "城市,人口", "%,€", "город,n"])
def test_wide_text_is_read_in_either_byte_order(write, names, mark, encoding):
    row = ["😀😊"] * len(names.split(","))
    path = write(f"{mark}{names}\n{','.join(row)}\n".encode(encoding))
    for pinned in ({}, {"encoding": encoding[:6]}, {"encoding": "cp1252" if mark else encoding}):
        assert read(path, header=True, **pinned).rows == [row]


@pytest.mark.parametrize("before", [0, 70_000])
def test_broken_bytes_in_utf8_are_a_bad_row(write, before):
    result = read(write(b"n,s\n" + b"1,ab\n" * before + b"2,Zo\xc3\xab\n3,Zo\xc3\n"))
    assert result.rows[-1] == ["2", "Zoë"]
    assert [row[:2] for row in result.bad] == [(before + 3, "the row is not valid utf-8")]


def test_the_note_shows_the_damage_when_utf8_is_broken_from_the_start(write):
    assert 'gives "ZoÃ«"' in read(write(b"n,s\n1,caf\xe9\n2,Zo\xc3\xab\n")).notes


def test_zero_bytes_in_a_cell_do_not_make_utf16(write):
    assert read(write(b"n,s\n1,ab\0\0\0\0\n2,\0\n")).rows == [["1", "ab\0\0\0\0"], ["2", "\0"]]


def test_a_column_of_bare_accents_is_western(write):
    assert read(write(("n,wind\n" + "1,Ö\n" * 300).encode("cp1252"))).rows == [["1", "Ö"]] * 300
