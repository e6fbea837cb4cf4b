"""The floor: what any converter must spend. It parses, fits, shuffles and encodes nothing.

    python -m benchmarks.floor INPUT OUTPUT SAMPLE BYTES_A_ROW

It imports Beam as we do, decodes the input with pyarrow on all cores, dictionaries kept, and writes
BYTES_A_ROW for each row as we write: past the page cache, with a checksum, and synced. The bytes
are those of the shard SAMPLE, over and over. If that is gzip, they are deflated as ours are.
"""

import gzip
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import crc32c
import pyarrow.parquet
from isal import isal_zlib

from beam_tfrecord import pipeline
from beam_tfrecord.storage import bulk
from benchmarks import decode

BLOCK_BYTES = 1 << 21


def decoded_rows(path):
    """The rows of each part of a file, once it is decoded in the cheapest way that we know."""
    if not path.endswith(".parquet"):
        yield from (batch.num_rows for batch in decode.batches(path))
        return
    texts = list(filter(decode.is_text, pyarrow.parquet.read_schema(path).names))
    file = pyarrow.parquet.ParquetFile(path, read_dictionary=texts)
    for group in range(file.num_row_groups):
        for name in file.schema_arrow.names:
            rows = file.read_row_group(group, [name], use_threads=False).num_rows
        yield rows


def main(source, output, sample, row_bytes):
    pipeline.import_local_beam()
    is_deflated = sample.endswith(".gz")
    with gzip.open(sample) if is_deflated else open(sample, "rb") as file:
        records = file.read(BLOCK_BYTES)
    block = memoryview(bulk.allocate(BLOCK_BYTES)).cast("B")
    block[:] = (records * (BLOCK_BYTES // len(records) + 1))[:BLOCK_BYTES]

    def stored():
        if not is_deflated:
            return block
        isal_zlib.crc32(block)
        return isal_zlib.compress(block, 2, -15)

    def convert(path):
        with open(Path(output, f"{Path(path).stem}.tfrecord"), "wb") as shard:
            with bulk.BulkWriter(shard) as writer:
                owed = 0
                for rows in decoded_rows(path):
                    owed += rows * float(row_bytes)
                    while owed > BLOCK_BYTES / 2:
                        writer.write(data := stored())
                        crc32c.crc32c(data)
                        owed -= BLOCK_BYTES
            shard.flush()
            os.fsync(shard.fileno())

    os.makedirs(output)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(convert, decode.files(source)))


if __name__ == "__main__":
    main(*sys.argv[1:])
