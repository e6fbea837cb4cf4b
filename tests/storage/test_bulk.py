import errno
import os
import random

import pytest

from beam_tfrecord.storage import bulk

DATA = random.Random(0).randbytes(7_000_003)


@pytest.fixture(params=["direct", "unsupported", "refused"])
def file_system(request, monkeypatch):
    """File systems take direct transfers, or say at once that they do not, or fail on the first."""
    if request.param == "unsupported":
        monkeypatch.setattr(bulk, "_set_direct", lambda *_: False)
    if request.param == "refused":
        state = {"direct": False}

        def refusing(real):
            def call(*arguments):
                if state["direct"]:
                    raise OSError(errno.EINVAL, "Invalid argument")
                return real(*arguments)

            return call

        monkeypatch.setattr(bulk, "_set_direct", lambda _, on: state.update(direct=on) or on)
        monkeypatch.setattr(bulk.os, "write", refusing(os.write))
        monkeypatch.setattr(bulk.os, "preadv", refusing(os.preadv))


@pytest.mark.parametrize("size", [0, 5, 2 << 20, (4 << 20) + 1, len(DATA)])
@pytest.mark.parametrize("step", [70_001, 3 << 20])
def test_what_is_written_is_in_the_file(tmp_path, file_system, size, step):
    with (tmp_path / "a").open("wb") as file, bulk.BulkWriter(file) as writer:
        for start in range(0, size, step):
            writer.write(memoryview(DATA)[start : min(start + step, size)])
    assert (tmp_path / "a").read_bytes() == DATA[:size]


@pytest.mark.parametrize("sizes", [[3 << 20, 1 << 20], [5, 2_500_001, 1_048_577, 7, 3_000_000]])
def test_memory_allocated_for_its_offset_is_written_without_a_copy(
    tmp_path, file_system, monkeypatch, sizes
):
    copied, copy, offset = [], bulk.BulkWriter._copy, 0
    monkeypatch.setattr(
        bulk.BulkWriter, "_copy", lambda self, data: copied.append(len(data)) or copy(self, data)
    )
    with (tmp_path / "a").open("wb") as file, bulk.BulkWriter(file) as writer:
        for size in sizes:
            memory = memoryview(bulk.allocate(size, offset)).cast("B")
            memory[:] = DATA[offset : offset + size]
            writer.write(memory)
            offset += size
    assert (tmp_path / "a").read_bytes() == DATA[:offset]
    assert max(copied) < 4096


def test_any_range_can_be_read(tmp_path, file_system):
    (tmp_path / "a").write_bytes(DATA)
    with (tmp_path / "a").open("rb") as file:
        reader = bulk.BulkReader(file, is_local=True)
        for start, size in [
            (0, 0),
            (1, 4095),
            (4096, 4096),
            (12_345, 3_000_000),
            (len(DATA) - 2, 9),
        ]:
            assert reader.read(start, size).to_pybytes() == DATA[start : start + size]


@pytest.mark.parametrize("writes", [1, 3])
def test_a_failure_in_the_background_reaches_the_caller(writes):
    with open("/dev/full", "wb") as file, pytest.raises(OSError, match="No space left"):  # noqa: SIM117
        with bulk.BulkWriter(file) as writer:
            for _ in range(writes):
                writer.write(DATA[: 2 << 20])
