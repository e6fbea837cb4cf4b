"""In a bucket a file can change, or go, in the middle of a read."""

import pytest

import beam_tfrecord as bt
from beam_tfrecord.dataset.read import files, parts
from tests.dataset.read.test_replaced import REPLACED, publish, stage, unstage, write
from tests.storage.buckets import test_commit

# The usual emulator of GCS gives no version with a range.
bucket, strict_gcs = test_commit.bucket, test_commit.strict_gcs

OLD, NEW = range(20_000, 30_000), range(40_000, 50_000)  # Several fetches, and the same size.


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 14)
    return write(tmp_path / "old", OLD, shards=1)


def rows_of(path):
    (part,) = parts.parts(path, None)
    return (row["id"] for row in parts.read_dicts(part))


def test_an_overwrite_stops_readers_before_and_inside_a_shard(bucket, tmp_path, old):
    out = bucket / "out"
    publish(old, out)
    waiting, reading = bt.Dataset(out), rows_of(out)
    seen = [next(reading)]
    publish(write(tmp_path / "new", NEW, shards=1), out)
    with pytest.raises(bt.DataError, match=REPLACED):
        next(waiting.batches(1, worker=(0, 9)))
    with pytest.raises(bt.DataError, match=REPLACED):
        seen.extend(reading)
    assert seen == list(OLD[: len(seen)])


def test_a_reader_goes_on_when_its_staged_file_goes(bucket, old):
    out = bucket / "out"
    stage(old, out)
    reading = rows_of(out)
    first = next(reading)
    unstage(old, out)
    assert [first, *reading] == list(OLD)
