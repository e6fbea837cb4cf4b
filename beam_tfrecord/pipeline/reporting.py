"""What our transforms tell beside their output: display data, counters, lineage and bad rows."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.metrics import Metrics
from apache_beam.transforms.display import DisplayDataItem

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest
from beam_tfrecord.dataset.read.listing import Listing, open_listed, stamp_of
from beam_tfrecord.errors import BadRow, DataError, JobError, printable, show_some
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline import runners
from beam_tfrecord.pipeline.engines import Engine
from beam_tfrecord.run import rejected_lines
from beam_tfrecord.run.context import RunContext
from beam_tfrecord.table.memory import unfit

NAMESPACE = "beam_tfrecord"
_MOST_SOURCES = 100  # Past that, lineage names their folders.
_TAG = "bad_rows"


def count(**amounts: int) -> None:
    for name, amount in amounts.items():
        Metrics.counter(NAMESPACE, name).inc(amount)


def report_sources(paths: Iterable[str]) -> None:
    sources = set(paths)
    while (
        len(sources) > _MOST_SOURCES and (folders := set(map(storage.parent, sources))) != sources
    ):
        sources = folders
    for path in sources:
        FileSystems.report_source_lineage(printable(path))  # A name need not be UTF-8.


@dataclass(frozen=True)
class Reporter:
    """Reports a committed run from its manifest, so that work done twice is counted once."""

    with_bad_rows: bool

    def __call__(self, ctx: RunContext) -> Iterator[str | BadRow]:
        output = ctx.output
        listing = Listing(output, stamp_of(storage.join(output, manifest.MANIFEST)))
        stored = manifest.load(output)
        if stored and (run := stored.run_number(ctx.fingerprint)):
            rows = stored.runs[run - 1].rows
            shards = manifest.shards_of_run(stored, run)
            count(
                rows_read=rows.read,
                rows_written=rows.written,
                rows_rejected=rows.rejected,
                records_written=sum(shard.records for shard in shards),
                shards_written=len(shards),
                bytes_written=sum(shard.bytes for shard in shards),
            )
            report_sources(entry.path for entry in stored.inputs if entry.run == run)
            FileSystems.report_sink_lineage(output)
            for file in manifest.rejects_of_run(stored, run) if self.with_bad_rows else ():
                with io.BufferedReader(open_listed(listing, file)) as lines:
                    for bad in map(json.loads, lines):
                        if not unfit.is_reason(bad["reason"]):  # Else it was passed on as it came.
                            yield rejected_lines.as_bad_row(bad)
        yield output


def passed_on(bad: BadRow, diverts: bool) -> BadRow:
    """A bad row that may go among the good elements, since a handler will get it."""
    if not diverts:
        raise DataError(bad.message(), "to set such rows aside, use with_error_handler")
    return bad


def _route(element: Any) -> Iterator[Any]:
    if isinstance(element, BadRow):
        yield beam.pvalue.TaggedOutput(_TAG, (element.row, (DataError, element.message(), [])))
    else:
        yield element


class JobTransform(beam.PTransform):
    """A transform of a job. It can send bad rows to an error handler instead of failing."""

    _job: Job
    _handler: Any = None

    @property
    def _diverts(self) -> bool:
        return self._handler is not None

    def display_data(self) -> dict[str, Any]:
        job = self._job
        items = {
            "input": show_some(job.input.all_paths()),
            "output": printable(job.output.path or ""),
            "features": show_some(job.features or ()),
            "feature_lists": show_some(job.feature_lists or ()),
            "compression": job.output.path and job.output.compression,
            "num_shards": job.output.num_shards,
            "shard_size_bytes": job.output.shard_size,
        }
        return {
            key: DisplayDataItem(value, label=key.replace("_", " ").capitalize())
            for key, value in items.items()
            if value
        }

    def with_error_handler(self, error_handler: Any) -> Self:
        """Sends each bad row to the handler as Beam does: `(row, (DataError, message, []))`."""
        self._handler = error_handler
        return self

    def _prepare(self, pipeline: beam.Pipeline) -> Engine:
        engine = runners.prepare(pipeline)
        if self._diverts and not engine.tagged_outputs:
            raise JobError(
                f"{engine.name} would lose the bad rows that go to an error handler",
                "leave with_error_handler out; max_bad_rows stores them beside a dataset",
            )
        return engine

    def _tolerant(self, job: Job) -> Job:
        """With a handler there is no limit on bad rows, unless the job sets one."""
        return job if self._handler is None else job.for_error_handler()

    def _divert(self, mixed: beam.PCollection, label: str = "RouteBadRows") -> beam.PCollection:
        if self._handler is None:
            return mixed
        routed = mixed | label >> beam.FlatMap(_route).with_outputs(_TAG, main="good")
        self._handler.add_error_pcollection(routed[_TAG])
        return routed.good
