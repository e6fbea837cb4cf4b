"""pandas with `tf.io.TFRecordWriter`, a process a core. Arguments: INPUT OUTPUT."""

import multiprocessing
import os
import sys
from pathlib import Path

import pandas as pd

from benchmarks import decode


def convert(path, output):
    import tensorflow as tf  # After the fork, which TensorFlow does not survive.

    frame = pd.read_parquet(path, dtype_backend="pyarrow")
    names = list(frame)
    is_text = [decode.is_text(name) for name in names]
    columns = [frame[name].to_numpy(object, na_value=None).tolist() for name in names]
    with tf.io.TFRecordWriter(f"{output}/{Path(path).stem}.tfrecord") as writer:
        for row in zip(*columns, strict=True):
            example = tf.train.Example()
            features = example.features.feature
            for name, text, value in zip(names, is_text, row, strict=True):
                if value is None:
                    continue
                if text:
                    features[name].bytes_list.value.append(value.encode())
                else:
                    features[name].int64_list.value.append(value)
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    source, output = sys.argv[1:]
    os.makedirs(output)
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(convert, [(path, output) for path in decode.files(source)], chunksize=1)
