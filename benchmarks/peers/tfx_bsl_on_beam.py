"""Beam with tfx_bsl's C++ encoder. Arguments: INPUT OUTPUT [gzip]."""

import sys

import apache_beam as beam
import numpy as np
import pyarrow as pa

from benchmarks.peers import local_beam


def as_lists(column, offsets):
    """The encoder takes list columns only. This makes one without copying the values."""
    if pa.types.is_list(column.type):
        return column
    if pa.types.is_string(column.type):
        column = column.view(pa.binary())
    return pa.ListArray.from_arrays(
        offsets, column, mask=column.is_null() if column.null_count else None
    )


class Encode(beam.DoFn):
    def setup(self):
        from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

        self.encoder = RecordBatchToExamplesEncoder()

    def process(self, batch):
        offsets = pa.array(np.arange(batch.num_rows + 1, dtype=np.int32))
        columns = [as_lists(column, offsets) for column in batch.columns]
        return self.encoder.encode(pa.record_batch(columns, batch.schema.names))


if __name__ == "__main__":
    local_beam.run(sys.argv[1], sys.argv[2], beam.ParDo(Encode()), *sys.argv[3:])
