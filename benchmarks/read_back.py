"""Reads the real job's train split in batches. Arguments: `batches` or `tf.data`, and FOLDER.

Prints the seconds that reading took, imports aside, and what it saw.
"""

import glob
import json
import sys
import time

BATCH_ROWS = 1024
NAMES = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]


def our_reader():
    from beam_tfrecord import Dataset

    return lambda folder: Dataset(folder).batches(BATCH_ROWS, split="train")


def tensorflow_reader():
    import tensorflow as tf

    spec = {n: tf.io.FixedLenFeature([], tf.float32 if n[0] == "I" else tf.int64) for n in NAMES}

    def read(folder):
        shards = sorted(glob.glob(f"{glob.escape(folder)}/train-*"))
        return (
            tf.data.TFRecordDataset(shards, "GZIP", 8 << 20, tf.data.AUTOTUNE)
            .batch(BATCH_ROWS)
            .map(lambda records: tf.io.parse_example(records, spec), tf.data.AUTOTUNE)
            .prefetch(tf.data.AUTOTUNE)
        )

    return read


def main(reader, folder):
    import numpy as np

    read = our_reader() if reader == "batches" else tensorflow_reader()
    for shard in glob.glob(f"{glob.escape(folder)}/train-*"):  # Both find it in the cache.
        with open(shard, "rb") as file:
            while file.read(1 << 20):
                pass
    rows = total = 0
    start = time.perf_counter()
    for batch in read(folder):
        rows += len(batch["label"])
        total += int(np.asarray(batch["C7"]).sum())
    print(json.dumps({"seconds": time.perf_counter() - start, "seen": [rows, total]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
