"""The floor: import Beam, decode the input on all cores, and write and sync, encoding nothing.

python -m benchmarks.floor INPUT OUTPUT BYTES_A_ROW BYTES_A_SHARD
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import apache_beam  # noqa: F401

from benchmarks import decode

FILLER = memoryview(os.urandom(1 << 20))


def write_shard(path, batches, row_bytes, shard_bytes):
    """Writes for the next batches until the shard is full. Says whether there may be more."""
    with open(path, "wb", buffering=0) as shard:
        for batch in batches:
            left = round(batch.num_rows * row_bytes)
            while left:
                left -= shard.write(FILLER[:left])
            if shard.tell() >= shard_bytes:
                break
        os.fsync(shard.fileno())
        return shard.tell() >= shard_bytes


def main(source, output, row_bytes, shard_bytes):
    def convert(path):
        batches, number = decode.batches(path), 0
        stem = Path(output, Path(path).stem)
        while write_shard(f"{stem}-{number}.tfrecord", batches, *sizes):
            number += 1

    sizes = float(row_bytes), float(shard_bytes)
    os.makedirs(output)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(convert, decode.files(source)))


if __name__ == "__main__":
    main(*sys.argv[1:])
