"""Works out the encoding of a file: a UTF, or else Windows-1252.

`charset_normalizer` only suggests others. It judges prose, and on tables every threshold either
passes Russian or Chinese cells as Windows-1252 or refuses prices and French; it also mistakes the
byte order of short UTF-16 cells.
"""

import codecs
import functools
import re

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, Hint, JobError, Note, show

UTF8 = "utf-8"
WESTERN = "cp1252"

_UTFS = (UTF8, "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_USUAL = ("gb18030", "cp932", "cp949", "cp1251", "big5", "cp1250", "mac_roman", "cp850", WESTERN)
_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*+")
# What Western text hardly has: unassigned or rare signs, a capital with a caron or the like inside
# a word, a long run of accents, or a word of two different accents alone.
_NOT_WESTERN = re.compile(
    rb"[\x81-\x83\x86-\x88\x8b\x8d\x8f\x90\x98\x9b\x9d]|[a-z][\x8a\x8c\x8e\x9f]"
    rb"|[\xa1-\xff]{4}|^(?!(.)\1+$)[\xa1-\xff]{2,}$|[\xc0-\xff]{3}",
)


def from_start(head: bytes, pinned: str | None) -> str | None:
    """The encoding that a byte order mark, the job or the zero bytes of UTF-16 give."""
    if marked := next((name for name in _UTFS if head.startswith("\ufeff".encode(name))), None):
        return marked
    if pinned not in (None, "utf-16", "utf-32"):
        return UTF8 if pinned == "utf-8-sig" else pinned
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    order = "le" if odd >= even else "be"
    if pinned:
        return f"{pinned}-{order}"
    mostly_zeros = max(even, odd) > max(1, min(len(head), 4096) / 8, 8 * min(even, odd))
    return f"utf-16-{order}" if mostly_zeros else None


@functools.cache
def scans_as_is(encoding: str) -> bool:
    """Whether delimiters and line ends can be found in the bytes, with no decoding."""
    if encoding == UTF8:
        return True
    decoder = codecs.getincrementaldecoder(encoding)
    try:
        characters = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        raise JobError(f"input.csv.encoding: {show(encoding)} is not for files") from None
    return all(characters) and "".join(characters[:128]) == bytes(range(128)).decode()


def is_valid(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeError:
        return False
    return True


def evidence(text: bytes) -> list[bytes]:
    """The words of `text` that are not ASCII."""
    lines = () if text.isascii() else text.splitlines()
    return [word for line in lines if not line.isascii() for word in _WORD.findall(line)]


def guess(words: list[bytes], path: str) -> tuple[str, tuple[str, ...]]:
    """UTF-8 or Windows-1252 for a file with these non-ASCII words, and a note on a guess."""
    invalid = [word for word in words if not is_valid(word, UTF8)]
    # Other encodings are valid UTF-8 only by chance, in a short word here and there.
    if 4 * len(invalid) <= 3 * len(words):
        return UTF8, ()
    foreign = [word for word in invalid if _NOT_WESTERN.search(word)]
    if 5 * len(foreign) > len(invalid):
        raise _unknown(foreign, path)
    example = show(invalid[0].decode(WESTERN, "replace"))
    hint = Hint("if that is wrong, name the encoding, as in", "input.csv.encoding", "cp1250")
    return WESTERN, (Note(f"not UTF-8, so read as Windows-1252, which gives {example}; ", hint),)


def _unknown(words: list[bytes], path: str) -> DataError:
    import charset_normalizer  # Slow to import, and seldom needed.

    words = list(dict.fromkeys(words))[:500]
    likely = [match.encoding for match in charset_normalizer.from_bytes(b" ".join(words))]
    names = dict.fromkeys(codecs.lookup(name).name for name in (*likely[:1], *_USUAL))
    # A word can end within a character, where the last byte of that is an ASCII sign.
    readings = {
        name: b" ".join(words[:3]).decode(name, "replace")[:24]
        for name in names
        if not name.startswith("utf") and 2 * sum(is_valid(w, name) for w in words) >= len(words)
    }
    hints = [
        Hint(f"if it says {show(text)}:", "input.csv.encoding", name)
        for name, text in readings.items()
        if "\ufffd" not in text or not scans_as_is(name)
    ]
    return DataError(
        f"{storage.display(path)}: the text is neither UTF-8 nor Windows-1252; name its encoding",
        *hints,
    )
