"""The encoder's loops over scalars, at the edges of their tiles, words and sizes."""

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.codec import backend, record_twin

pytestmark = pytest.mark.kernel

ROWS = 790
GUARD = b"\xaa" * 64


def columns_of(rng, null_share):
    def pick(values, kind):
        cells = [values[index] for index in rng.integers(0, len(values), ROWS + 5)]
        return pa.array(cells, kind, mask=rng.random(ROWS + 5) < null_share)

    texts = ["", "a", "b" * 16, "c" * 17, "d" * 100, "e" * 120, "f" * 300]
    return [
        pick([0, 127, 128, 2**14 - 1], pa.int64()),
        pick([0, 2**14], pa.int64()),
        pick([1, 2**56 - 1, 2**56, -1], pa.int64()),
        pick([0.5, -1], pa.float32()),
        pick(texts, pa.large_binary()),
        pick(texts, pa.string()).dictionary_encode(),
        pick([""], pa.string()),
    ]


@pytest.mark.parametrize("null_share", [0, 0.5])
@pytest.mark.parametrize("key_bytes", [1, 12, 13, 29, 110, 117, 118])
def test_each_kind_of_last_column_gives_the_twins_bytes_and_no_more(key_bytes, null_share):
    columns = columns_of(np.random.default_rng(key_bytes), null_share)
    for first, last in zip(columns, columns[1:] + columns[:1], strict=True):
        pairs = [(b"a" * key_bytes, first[5:]), (b"b" * key_bytes, last[:ROWS])]
        held = bytearray()

        def allocate(size, held=held):
            held += bytes(size) + GUARD
            return memoryview(held)[:size]

        backend.KERNEL.encode_records(ROWS, pairs, None, allocate)
        expected, _ = record_twin.encode_records(ROWS, pairs, None, pa.allocate_buffer)
        assert held == bytes(expected) + GUARD
