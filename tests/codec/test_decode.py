import itertools
import random

import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings

from beam_tfrecord import protos
from beam_tfrecord.codec import backend, decode_twin
from beam_tfrecord.codec.decode import BadRecord, Texts, decode
from beam_tfrecord.codec.encode import encode, frame
from tests.codec.test_encode import arrays, batches
from tests.codec.wire_forms import FORMS, UNKNOWN, entry, example, field, floats, ints, steps, texts

pytestmark = pytest.mark.kernel


def framed(*payloads):
    return frame(pa.array(payloads, pa.binary()))


def split(items, offsets):
    return [items[start:end] for start, end in itertools.pairwise(offsets)]


def decoded_rows(records):
    decoded = decode(records)
    rows = [({}, {}) for _ in range(decoded.records)]
    for section, columns in enumerate((decoded.features, decoded.feature_lists)):
        for name, column in columns.items():
            values = column.values.to_objects() if column.kind == "bytes" else column.values
            cells = split(values.tolist(), column.cells)
            cells = cells if column.steps is None else split(cells, column.steps)
            for row, cell in zip(column.rows, cells, strict=True):
                rows[row][section][name] = cell
    return rows


def by_protobuf(payload):
    def values(feature):
        kind = feature.WhichOneof("kind")
        return list(getattr(feature, kind).value) if kind else []

    message = protos.SequenceExample.FromString(payload)
    features, lists = message.context.feature, message.feature_lists.feature_list
    return (
        {
            key: values(features[key])
            for key in sorted(features)
            if features[key].WhichOneof("kind")
        },
        {key: [values(step) for step in lists[key].feature] for key in sorted(lists)},
    )


def agreed_tracks(records):
    *native, native_tracks = backend.KERNEL.decode_tracks(*records, memoryview(bytearray(200)))
    *python, python_tracks = decode_twin.decode_tracks(*records, memoryview(bytearray()))
    assert (native, sorted(native_tracks)) == (python, sorted(python_tracks)), records.payloads()
    return native


@pytest.mark.parametrize("name", FORMS)
def test_wire_forms_mean_what_they_do_to_protobuf(either_backend, name):
    payload, *meaning = FORMS[name]
    assert by_protobuf(payload) == tuple(meaning)
    assert decoded_rows(framed(payload, b"", payload)) == [tuple(meaning), ({}, {}), tuple(meaning)]


def test_an_entry_with_an_unknown_field_is_kept(either_backend):
    payload = example(field(1, field(1, b"x"), UNKNOWN, field(2, ints(1))))
    assert decoded_rows(framed(payload)) == [({"x": [1]}, {})]


@settings(max_examples=80)
@given(batches())
def test_encoded_batches_decode_as_in_protobuf(batch):
    rows, features, lists = batch
    records = encode(rows, arrays(features), arrays(lists))
    assert agreed_tracks(records) == [rows, rows > 0 and lists is not None]
    expected = [by_protobuf(payload) for payload in records.payloads().to_pylist()]
    assert repr(decoded_rows(records)) == repr(expected)  # As text, since NaN is not NaN.


def mutations(times):
    chance = random.Random(0)
    seeds = [payload for payload, _, _ in FORMS.values() if payload]
    for _ in range(times):
        payload = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(payload) + 1)
            byte = bytes([chance.choice([chance.randrange(256), chance.randrange(32)])])
            payload[at : at + chance.choice([0, 1, 1, 1, 2])] = byte * chance.choice(
                [0, 1, 1, 1, 6]
            )
        yield bytes(payload)


def test_the_kernel_takes_and_refuses_the_mutations_that_protobuf_does():
    valid = sum(agreed_tracks(framed(payload))[0] for payload in mutations(20_000))
    assert 1000 < valid < 19_000


def test_short_entries_are_read_alike_after_a_record_with_their_keys():
    """Those take a path of their own, but only for a known key and away from the input's end."""
    entries = [
        *(entry(b"i%d" % bits, ints(2**bits - 1)) for bits in (0, 7, 8, 28, 29, 56, 57, 64)),
        *(entry(b"t" * size, texts(b"x" * size)) for size in (0, 1, 8, 9, 16, 17, 59, 60)),
        entry(b"f", floats(1.5)),
    ]
    chance, filler, valid = random.Random(0), example(entry(b"z", texts(bytes(40)))), 0
    assert agreed_tracks(framed(*[example(*entries)] * 40, filler)) == [41, False]
    for _ in range(6000):
        first, second = chance.choice(entries), chance.choice(entries)
        changed = bytearray(first + second)
        for _ in range(chance.randint(0, 2)):
            at = chance.randrange(len(changed))
            near = (changed[at] + chance.choice([-8, -1, 1, 8, 16, 128])) % 256
            changed[at] = chance.choice([near, near, chance.randrange(256)])
        usual = example(first, second)
        valid += agreed_tracks(framed(usual, usual, example(changed), usual, filler))[0] == 5
    assert 2000 < valid < 5500


@pytest.mark.parametrize(
    "payload",
    [
        b"\x0a\x05ab",
        b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        b"\x00\x00",
        b"\x0c",
        b"\x4b" * 5000 + b"\x4c" * 5000,
        example(entry(b"x", field(2, field(1, b"abc")))),
        example(entry(b"x", field(3, field(1, b"\x80")))),
        example(entry(b"x", field(3, field(1, b"\x80" * 10 + b"\x01")))),
    ],
    ids=lambda payload: payload[:12].hex(),
)
def test_a_broken_message_is_named(either_backend, payload):
    with pytest.raises(DecodeError):
        protos.Example.FromString(payload)
    with pytest.raises(BadRecord, match="neither an Example nor") as caught:
        decode(framed(b"", payload))
    assert caught.value.row == 1


def test_two_kinds_under_one_key_are_refused(either_backend):
    with pytest.raises(BadRecord, match='"x" as float, but elsewhere it is int64') as caught:
        decode(framed(b"", example(entry(b"x", ints(1))), example(entry(b"x", floats(1)))))
    assert caught.value.row == 2
    with pytest.raises(BadRecord, match='"x" as int64, but elsewhere it is float'):
        decode(framed(field(2, entry(b"x", steps(floats(1), ints(1))))))


def test_a_key_must_be_text(either_backend):
    with pytest.raises(BadRecord, match="not UTF-8"):
        decode(framed(example(entry(b"\xff", ints(1)))))


@pytest.mark.parametrize("offsets", [[], [0, 17], [-16, 0], [0, 15], [16, 0]])
def test_the_kernel_refuses_offsets_that_do_not_fit(offsets):
    with pytest.raises(ValueError, match="do not fit"):
        backend.KERNEL.decode_tracks(bytes(16), np.array(offsets, np.int64), bytearray())


def test_bytes_objects_keep_their_zeros(either_backend):
    values = Texts(bytearray(b"a\0\0b"), np.array([0, 2, 2, 4]))
    assert values.to_objects().tolist() == [b"a\0", b"", b"\0b"]
