"""Beam with a protobuf object a row. Arguments: INPUT OUTPUT."""

import sys

import apache_beam as beam
import pyarrow as pa

from benchmarks.peers import local_beam


def encode(batch):
    from tensorflow.core.example.example_pb2 import Example

    names = batch.schema.names
    is_text = [not pa.types.is_integer(kind) for kind in batch.schema.types]
    columns = [
        (column.cast(pa.binary()) if text else column).to_pylist()
        for column, text in zip(batch.columns, is_text, strict=True)
    ]
    for row in zip(*columns, strict=True):
        example = Example()
        features = example.features.feature  # Filled in place, which is the quickest way.
        for name, text, value in zip(names, is_text, row, strict=True):
            if value is not None:
                feature = features[name]
                (feature.bytes_list if text else feature.int64_list).value.append(value)
        yield example.SerializeToString()


if __name__ == "__main__":
    local_beam.run(sys.argv[1], sys.argv[2], beam.FlatMap(encode))
