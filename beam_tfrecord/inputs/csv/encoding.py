"""Asks `charset_normalizer` for the encoding of a file: a UTF, or else Windows-1252."""

import codecs
import functools
import math
import re

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, Hint, JobError, Note, show
from beam_tfrecord.inputs.csv.twin import LINE_END
from beam_tfrecord.inputs.protocol import HEAD_BYTES

UTF8 = "utf-8"
WESTERN = "cp1252"

_DETECTED = [UTF8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", WESTERN]
_USUAL = ("gb18030", "cp932", "cp949", "big5", "cp1251", "cp1250", "mac_roman", "cp850")
_ASCII = bytes(range(128))


def _detect(sample: bytes) -> dict[str, bool]:
    """The encodings that make a table of `sample`, best first, and whether a mark names each."""
    import charset_normalizer  # Slow to import, and not needed for UTF-8.

    # Its measure of mess is made for prose: good Western columns score worse than garbled Russian.
    # So the measure only ranks, with no threshold.
    matches = charset_normalizer.from_bytes(
        sample, threshold=math.inf, cp_isolation=_DETECTED, preemptive_behaviour=False
    )
    # Nearly any few bytes are Chinese in UTF-16, but with no line end or delimiter.
    tables = [match for match in matches if match.bom or set(str(match)) & set("\r\n,;\t|")]
    return {codecs.lookup(match.encoding).name: match.bom for match in tables}


def from_start(head: bytes, pinned: str | None) -> str | None:
    """The encoding that a byte order mark, the job or a first line in UTF-16 or UTF-32 gives."""
    if head.startswith(codecs.BOM_UTF8):
        return UTF8
    line = head[: end.end()] if (end := LINE_END.search(head)) else head
    # The library refuses a sample that ends inside a character, or between two surrogates.
    cuts = (cut for cut in range(len(line), len(head)) if cut % 4 == 0)
    sample = head[: next((cut for cut in cuts if max(head[cut - 2 : cut]) < 0xD8), None)]
    found = {} if b"\0" not in sample and is_valid(line, UTF8) else _detect(sample)
    best = next(iter(found), UTF8)
    if best not in (UTF8, WESTERN) and (found[best] or best.startswith(pinned or "")):
        pinned = best
    if pinned in ("utf-16", "utf-32"):
        return f"{pinned}-{'be' if head.startswith((codecs.BOM_BE, codecs.BOM_UTF32_BE)) else 'le'}"
    return UTF8 if pinned == "utf-8-sig" else pinned


def guess(text: bytes, path: str) -> tuple[str, tuple[str, ...]]:
    """UTF-8 or Windows-1252, by the first line that is not ASCII, and a note on a guess."""
    rest = text.lstrip(_ASCII)
    line = LINE_END.split(rest, 1)[0]
    if is_valid(line, UTF8):
        return UTF8, ()
    first = len(text) - len(rest)
    sample = text[max(0, first - 512) : first + HEAD_BYTES]
    if WESTERN not in _detect(sample):
        names = (*_USUAL, WESTERN, UTF8)
        readings = {name: show(line.decode(name, "replace")[:24]) for name in names}
        raise DataError(
            f"{storage.display(path)}: the text is neither UTF-8 nor Windows-1252; "
            "name its encoding",
            *(Hint(f"if it says {s}:", "input.csv.encoding", name) for name, s in readings.items()),
        )
    # The word with the most accents is the likeliest to show a wrong guess.
    words = re.findall(rb"[A-Za-z\x80-\xff]+", sample)
    example = show(max(words, key=lambda word: len(word.translate(None, _ASCII))).decode(WESTERN))
    hint = Hint("if that is wrong, name the encoding, as in", "input.csv.encoding", "cp1250")
    return WESTERN, (Note(f"not UTF-8, so read as Windows-1252, which gives {example}; ", hint),)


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
    return all(characters) and "".join(characters[:128]) == _ASCII.decode()


def is_valid(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeError:
        return False
    return True
