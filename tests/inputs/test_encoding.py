"""Tables with few words that are not ASCII, on which a detector for prose goes wrong."""

import pytest

import beam_tfrecord as bt
from tests import judge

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
def test_another_encoding_stops_the_run(here, word, encoding, rows):
    write_cells(here, word, encoding, rows)
    with pytest.raises(bt.DataError, match="name its encoding"):
        bt.convert("in.csv", "out")
