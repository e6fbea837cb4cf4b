"""What the peers on Beam share: a process a core, files dealt out evenly, and no reshuffle."""

import os

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks import decode
from benchmarks.loopback import confine_grpc_servers


def run(source, output, to_records, compression="none"):
    """`to_records` is a transform from Arrow batches to serialized records."""
    confine_grpc_servers()
    options = PipelineOptions(
        [],
        runner="FnApiRunner",
        direct_running_mode="multi_processing",  # These peers hold the GIL.
        direct_num_workers=len(os.sched_getaffinity(0)),
    )
    suffix = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    with beam.Pipeline(options=options) as pipeline:
        _ = (
            pipeline
            | beam.Create(enumerate(decode.files(source)), reshuffle=False)
            | "Deal" >> beam.GroupByKey()  # Reshuffle's random keys could leave a core idle.
            | "Paths" >> beam.FlatMapTuple(lambda _, paths: paths)
            | "Read" >> beam.FlatMap(decode.batches)
            | "Encode" >> to_records
            | beam.io.WriteToTFRecord(f"{output}/data", file_name_suffix=suffix)
        )
