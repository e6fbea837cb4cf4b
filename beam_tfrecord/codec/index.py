"""The index that DALI and the `tfrecord` package take: a line a record, with offset and size."""

import io

import numpy as np
import pyarrow as pa

from beam_tfrecord.codec.encode import Offsets, int64_array


def index_name(shard_file: str) -> str:
    return shard_file.removesuffix(".tfrecord") + ".tfindex"


def index_text(offsets: Offsets) -> bytes:
    """The lines for consecutive records, given their starts in the file and their end."""
    from pyarrow import csv  # Most runs write no index.

    columns = [int64_array(offsets[:-1]), int64_array(np.diff(offsets))]
    text = io.BytesIO()
    table = pa.Table.from_arrays(columns, ["offset", "size"])
    csv.write_csv(table, text, csv.WriteOptions(include_header=False, delimiter=" "))
    return text.getvalue()
