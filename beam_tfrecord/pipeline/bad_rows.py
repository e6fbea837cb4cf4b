"""Beam's `with_error_handler` for our transforms."""

from collections.abc import Iterator
from typing import Any, Self

import apache_beam as beam

from beam_tfrecord.errors import BadRow, DataError, JobError
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline import runners

_TAG = "bad_rows"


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


class HandlesBadRows(beam.PTransform):
    """A transform that can send bad rows to an error handler instead of failing."""

    _handler: Any = None

    def with_error_handler(self, error_handler: Any) -> Self:
        """Sends each bad row to the handler as Beam does: `(row, (DataError, message, []))`."""
        self._handler = error_handler
        return self

    def _prepare(self, pipeline: beam.Pipeline) -> runners.Engine:
        engine = runners.prepare(pipeline)
        if self._handler is not None and not engine.tagged_outputs:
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
