"""Gathering records from many buffers, in the kernel and in its twin."""

import random

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.codec.encode import frame
from beam_tfrecord.codec.gather import Picked, Scattered

pytestmark = [pytest.mark.kernel, pytest.mark.usefixtures("either_backend")]


@pytest.mark.parametrize("seed", range(5))
def test_records_of_many_buffers_come_in_the_order_asked_for(seed):
    rng, parts, records = random.Random(seed), [], []
    for _ in range(rng.randint(1, 9)):
        sizes = rng.choices([0, 1, 63, 64, 600, 5000], k=rng.randrange(1, 40))
        framed = frame(pa.array([rng.randbytes(size) for size in sizes]))
        rows = rng.sample(range(len(sizes)), rng.randint(0, len(sizes)))
        parts.append(Picked.of(framed, np.array(rows, np.intp)))
        records += [framed.records()[row].as_py() for row in rows]
    order = rng.sample(range(len(records)), len(records))
    shuffled = Scattered.of(parts).take(np.array(order, np.intp))
    for start, stop in [(0, len(order)), (len(order) // 3, len(order) // 2), (0, 0)]:
        out = bytearray(shuffled.offsets[stop] - shuffled.offsets[start])
        shuffled.copy_to(out, start, stop)
        assert out == b"".join(records[row] for row in order[start:stop])


def gathered(spans, size):
    out = bytearray(size)
    Scattered((b"abcd", b"", b"xy"), np.array(spans, np.int64)).copy_to(out)
    return out


def test_spans_may_be_empty_or_repeated():
    assert gathered([(2, 0, 2), (1, 0, 0), (0, 4, 0), (0, 1, 3), (2, 1, 1)], 6) == b"xybcdy"


@pytest.mark.parametrize(
    "span",
    [
        (3, 0, 1),
        (-1, 0, 1),
        (0, -1, 1),
        (0, 4, 1),
        (0, 5, 0),
        (0, 2, -1),
        (0, 2**63 - 1, 2**63 - 1),
    ],
)
def test_a_span_outside_its_buffer_is_refused(span):
    with pytest.raises(ValueError, match="outside its buffer"):
        gathered([span], 1)


@pytest.mark.parametrize("size", [0, 3, 5])
def test_an_output_of_another_size_is_refused(size):
    with pytest.raises(ValueError, match="fill the output"):
        gathered([(0, 0, 2), (2, 0, 2)], size)
