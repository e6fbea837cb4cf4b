"""Prints the number of records in a folder of shards, and a hash of all their values.

The hash ignores the order of records and of keys, and takes a Feature with no kind, which is how
tfx_bsl writes a missing value, as absent. It uses none of our code. Set PYTHONHASHSEED.
"""

import gzip
import multiprocessing
import os
import sys
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory

Field = descriptor_pb2.FieldDescriptorProto


def _record_class():
    """An Example or a SequenceExample, parsed only as far as the bytes of each map entry."""
    file = descriptor_pb2.FileDescriptorProto(name="shallow.proto")
    entries = file.message_type.add(name="Entries")
    entries.field.add(name="entries", number=1, type=Field.TYPE_BYTES, label=Field.LABEL_REPEATED)
    record = file.message_type.add(name="Record")
    for number, name in enumerate(("features", "lists"), 1):
        record.field.add(name=name, number=number, type=Field.TYPE_MESSAGE, type_name="Entries")
    return message_factory.GetMessages([file])["Record"]


Record = _record_class()


def records(path):
    with gzip.open(path) if path.suffix == ".gz" else open(path, "rb", 1 << 20) as file:
        while header := file.read(12):
            yield Record.FromString(file.read(int.from_bytes(header[:8], "little") + 4)[:-4])


def fingerprint(path):
    count = total = 0
    missing = None
    for record in records(path):
        features = frozenset(record.features.entries)
        if missing is None:  # A writer that marks missing values has every key in every record.
            missing = {entry[: 2 + entry[1]] + b"\x12\x00" for entry in features}
        total += hash((features - missing, frozenset(record.lists.entries)))
        count += 1
    return count, total


if __name__ == "__main__":
    shards = [path for path in Path(sys.argv[1]).iterdir() if path.suffix in (".tfrecord", ".gz")]
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        counts, totals = zip(*pool.map(fingerprint, shards, chunksize=1), strict=True)
    print(f"{sum(counts):,} records, {sum(totals) % 2**64:016x}")
