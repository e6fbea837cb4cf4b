"""The decoder expects a record to have the keys of the one before. Any record may differ."""

import pytest

from tests.codec.test_decode import by_protobuf, decoded_rows, framed
from tests.codec.wire_forms import entry, example, floats, ints, texts

pytestmark = pytest.mark.kernel

KEYS = ["a", "b", "eight_by", "eight_bz", "a_long_key_1", "a_long_key_2", "z" * 30]
CHANGES = {
    "none": KEYS,
    "empty": [],
    "first is missing": KEYS[1:],
    "one word's last byte": KEYS[:2] + KEYS[3:],
    "a long key's last byte": KEYS[:4] + KEYS[5:],
    "last is missing": KEYS[:-1],
    "longer key": ["ab", *KEYS[1:]],
    "reversed": KEYS[::-1],
    "twice": KEYS + KEYS,
}


def record(keys, row, value=ints):
    return example(*(entry(key.encode(), value(100 * row + n)) for n, key in enumerate(keys)))


def check(payloads):
    assert decoded_rows(framed(*payloads)) == [by_protobuf(payload) for payload in payloads]


@pytest.mark.parametrize("value", [ints, floats, lambda number: texts(b"%d" % number)])
@pytest.mark.parametrize("odd_row", [0, 1, 3, 5])
@pytest.mark.parametrize("keys", CHANGES.values(), ids=CHANGES)
def test_one_record_has_other_keys(keys, odd_row, value):
    check([record(keys if row == odd_row else KEYS, row, value) for row in range(6)])


@pytest.mark.parametrize("value", [ints(), ints(1, 2), ints(-1), ints(2**56), b""])
@pytest.mark.parametrize("odd_row", [0, 1, 3, 5])
def test_a_second_map_replaces_one_value(value, odd_row):
    payloads = [record(KEYS, row) for row in range(6)]
    payloads[odd_row] += example(entry(b"a", value))
    check(payloads)
