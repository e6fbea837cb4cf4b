"""`ConvertToTFRecord`: a whole job as one transform."""

import os
from typing import Any

import apache_beam as beam

from beam_tfrecord.errors import JobError
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline import reporting, runners, stages
from beam_tfrecord.pipeline.bad_rows import HandlesBadRows
from beam_tfrecord.plan.planner import NothingToDo, output_of, plan_conversion
from beam_tfrecord.writing import commit, steps
from beam_tfrecord.writing.model import Plan


def paths_of(job: Job) -> list[str]:
    """The paths that workers must reach."""
    roots = [feature.read_file.root for feature in job.all_features() if feature.read_file]
    inputs = [path for paths in job.input.paths_by_split().values() for path in paths]
    return [*inputs, *filter(None, [job.output.path, *roots])]


@beam.typehints.with_output_types(str)
class ConvertToTFRecord(HandlesBadRows):
    """Converts the job's input to its output, and gives the dataset's path once it is committed.

    The input is listed and sampled when the transform is applied.
    """

    def __init__(self, job: Job | str | os.PathLike[str]) -> None:
        super().__init__()
        if not isinstance(job, Job | str | os.PathLike):
            raise JobError(f"expected a Job or the path of a job file, not a {type(job).__name__}")
        self._job = job if isinstance(job, Job) else Job.load(job)
        self._output = output_of(self._job)
        self._plan: Plan | None = None

    @classmethod
    def _planned(cls, plan: Plan) -> "ConvertToTFRecord":
        transform = cls(plan.job)
        transform._plan = plan
        return transform

    def display_data(self) -> dict[str, Any]:
        return reporting.display_data(self._job)

    def _make_plan(self, engine: runners.Engine) -> Plan | NothingToDo:
        runners.check_paths(engine, paths_of(self._job))
        if not engine.builds_only:
            commit.recover(self._output)
        return plan_conversion(self._tolerant(self._job))

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        engine = self._prepare(begin.pipeline)
        plan = self._plan or self._make_plan(engine)
        if isinstance(plan, NothingToDo):
            return self._divert(begin | "UpToDate" >> beam.Create([self._output]))
        gathered = stages.read(stages.begin(begin, plan), steps.start, stages.redos_for(plan))
        report = reporting.Reporter(with_bad_rows=self._handler is not None)
        return self._divert(stages.write(gathered, plan.job, plan.recipe.fitted is None, report))
