"""Valid messages that no usual writer makes, and what they mean. Also the fuzzer's seeds."""

import struct
import sys
from pathlib import Path


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, *parts):
    content = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(content)) + content


def ints(*values):
    return field(3, field(1, *map(varint, values)))


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))


def texts(*values):
    return field(1, *(field(1, value) for value in values))


def entry(key, *values):
    return field(1, field(1, key), *(field(2, value) for value in values))


def example(*entries):
    return field(1, *entries)


def steps(*features):
    return b"".join(field(1, feature) for feature in features)


GROUP = b"\x4b\x08\x01\x53\x54\x4c"
UNKNOWN = b"\x78\x05" + b"\x71" + bytes(8) + b"\x6d" + bytes(4) + field(300, b"\xff") + GROUP

# Name: payload, features, feature lists.
FORMS = {
    "empty": (b"", {}, {}),
    "plain": (
        example(entry(b"b", ints(0, -1)), entry(b"a", floats(1.5)), entry(b"c", texts(b"", b"x"))),
        {"a": [1.5], "b": [0, -1], "c": [b"", b"x"]},
        {},
    ),
    "many keys": (
        example(*(entry(b"%d" % n, ints(n)) for n in range(40))),
        {str(n): [n] for n in range(40)},
        {},
    ),
    "unpacked ints": (
        example(entry(b"x", field(3, b"\x08\x01", field(1, b"\x02\x03"), b"\x08\x84\x01"))),
        {"x": [1, 2, 3, 132]},
        {},
    ),
    "unpacked floats": (
        example(entry(b"x", field(2, b"\x0d" + struct.pack("<f", 2), field(1, bytes(4))))),
        {"x": [2.0, 0.0]},
        {},
    ),
    "no kind": (example(entry(b"x", b""), entry(b"y")), {}, {}),
    "typed empty": (example(entry(b"x", field(3))), {"x": []}, {}),
    "last kind wins": (example(entry(b"x", ints(1) + texts(b"a") + ints(2))), {"x": [2]}, {}),
    "one kind merges": (example(entry(b"x", ints(1) + ints(2), ints(3))), {"x": [1, 2, 3]}, {}),
    "last key wins": (
        example(entry(b"x", texts(b"a")), entry(b"y", ints(1)))
        + example(entry(b"x", floats(2)), entry(b"y")),
        {"x": [2.0]},
        {},
    ),
    "value before key": (
        example(field(1, field(1, b"no"), field(2, ints(7)), field(1, b"x"))),
        {"x": [7]},
        {},
    ),
    "no key": (example(field(1, field(2, ints(7)))), {"": [7]}, {}),
    "long varints": (
        b"\x8a\x00\x8d\x80\x00" + entry(b"x", field(3, field(1, b"\x81\x00"))),
        {"x": [1]},
        {},
    ),
    "unknown fields": (
        UNKNOWN + example(UNKNOWN, entry(b"x", UNKNOWN + field(3, UNKNOWN, field(1, b"\x05")))),
        {"x": [5]},
        {},
    ),
    "known fields of another wire type": (
        b"\x08\x01" + example(b"\x08\x01", entry(b"x", texts(b"a") + b"\x18\x01")),
        {"x": [b"a"]},
        {},
    ),
    "feature lists": (
        example(entry(b"x", ints(1)))
        + field(2, entry(b"x", steps(floats(1, 2), b"", floats(3))), entry(b"none", b"")),
        {"x": [1]},
        {"x": [[1.0, 2.0], [], [3.0]], "none": []},
    ),
    "feature lists merge and replace": (
        field(2, entry(b"x", steps(texts(b"a"), ints(1))))
        + field(2, entry(b"x", steps(texts(b"b")), steps(texts(b"c")))),
        {},
        {"x": [[b"b"], [b"c"]]},
    ),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, (payload, _, _) in FORMS.items():
        (folder / name).write_bytes(payload)
