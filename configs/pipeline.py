"""A pipeline with a step of its own: python pipeline.py data/orders.csv OUT [Beam's flags]"""

import sys

import apache_beam as beam

import beam_tfrecord as bt


def with_total(batch):
    for order in batch.to_pylist():
        if order["quantity"] is not None:
            yield order | {"total": order["quantity"] * order["price"]}


source, output, *flags = sys.argv[1:]
with beam.Pipeline(argv=flags) as pipeline:
    (
        pipeline
        | bt.ReadFromTabularFiles(source)
        | beam.FlatMap(with_total)
        | bt.WriteToDataset(output, {"zip": "bytes", "total": "float", "returned": "int64"})
    )
