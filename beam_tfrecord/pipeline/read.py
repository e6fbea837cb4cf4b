"""`ReadFromTabularFiles` and `ReadFromDataset`: sources for a user's own steps."""

import dataclasses
import functools
import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.transforms.display import DisplayDataItem

from beam_tfrecord import storage
from beam_tfrecord.dataset.read import parts
from beam_tfrecord.errors import JobError, printable, show, suggest
from beam_tfrecord.features import typed
from beam_tfrecord.job.draft import Draft
from beam_tfrecord.pipeline import reporting, runners, stages
from beam_tfrecord.pipeline.bad_rows import HandlesBadRows, passed_on
from beam_tfrecord.plan.planner import plan_scan
from beam_tfrecord.run import driver
from beam_tfrecord.run.lifecycle import paths_of
from beam_tfrecord.run.model import Plan
from beam_tfrecord.run.passes import scan, steps
from beam_tfrecord.run.passes.settle import Progress
from beam_tfrecord.table.memory.rows import Unfit

_SETTINGS = ("format", "csv", "exclude", "max_record_size")


def _scratch_for(plan: Plan, pipeline: beam.Pipeline, engine: runners.Engine) -> str | None:
    """A folder for a plan that is too large for the job graph. Dask sends no graph to a service,
    and may compute a step again after the folder is gone."""
    temp = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if not temp or engine.in_process or engine.is_dask:
        return None
    if len(pickle.dumps(plan, pickle.HIGHEST_PROTOCOL)) <= driver.INLINE_BYTES:
        return None
    return storage.join(temp, f"beam-tfrecord-{uuid.uuid4().hex}")


def _emit(progress: Progress, receipts: Sequence[Any]) -> driver.Deal:
    """The last tasks carry all that they need, so that the folder can go while they run."""
    site = progress.plan.site
    dealt = scan.emit(progress, receipts)
    return dealt._replace(state=site.staging, site=dataclasses.replace(site, staging=None))


def _read_rows(
    diverts: bool, cleans: bool, group: tuple[int, Any]
) -> Iterator[pa.RecordBatch | Unfit]:
    for task in group[1]:
        if isinstance(task, driver.Baton) and cleans and (folder := task.state.open()):
            storage.delete_tree(folder)
        if isinstance(task, driver.Task):
            reporting.report_sources(segment.path for segment in task.work.argument[0].segments)
        for item in driver.stream(task):
            if isinstance(item, Unfit):
                reporting.count(rows_read=1, rows_rejected=1)
                yield passed_on(item, diverts)
            else:
                reporting.count(rows_read=len(item))
                yield item


@beam.typehints.with_output_types(pa.RecordBatch)
class ReadFromTabularFiles(HandlesBadRows):
    """CSV and Parquet files as Arrow record batches, all of one schema.

    A batch cannot be taken back, so the files are read twice: first to settle the types.

    Args:
        paths: A file, a folder or a glob, or a list of those.
        **settings: `format`, `csv`, `exclude` and `max_record_size`, as in a job file.
    """

    def __init__(self, paths: Any, **settings: Any) -> None:
        super().__init__()
        for key in settings.keys() - set(_SETTINGS):
            raise JobError(f"unknown setting {show(key)}{suggest(key, _SETTINGS)}")
        self._job = Draft().update({"paths": paths, **settings}).finish()

    def display_data(self) -> dict[str, Any]:
        return reporting.display_data(self._job)

    @runners.with_own_stores
    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        engine = self._prepare(begin.pipeline)
        runners.check_paths(engine, paths_of(self._job))
        plan = plan_scan(self._job, None)
        recipe = dataclasses.replace(plan.recipe, spec=typed.of_columns(plan.recipe.spec))
        site = dataclasses.replace(plan.site, staging=_scratch_for(plan, begin.pipeline, engine))
        plan = dataclasses.replace(plan, recipe=recipe, site=site)
        gathered = stages.read(stages.begin(begin, plan), steps.start, stages.redos_for(plan))
        dealt = stages.deal(gathered, "SettleTypes", _emit)
        # Each launch of a template reads the plan again.
        read = functools.partial(_read_rows, self._handler is not None, not engine.builds_only)
        return self._divert(stages.call(dealt, "ReadRows", read))


def _read_part(part: parts.Part) -> Iterator[dict[str, Any]]:
    reporting.report_sources([part.path])
    records = 0
    for record in parts.read_dicts(part):
        records += 1
        yield record
    reporting.count(records_read=records, shards_read=1)


@beam.typehints.with_output_types(dict[str, Any])
class ReadFromDataset(beam.PTransform):
    """The records of a dataset, or of any TFRecord files, as dicts; None is a missing value.

    Args:
        path: A dataset's folder, or a file, folder or glob of TFRecord.
        split: Default: all.
    """

    def __init__(self, path: str | os.PathLike[str], split: str | None = None) -> None:
        super().__init__()
        self._path = storage.absolute(os.fspath(path))
        self._split = split

    def display_data(self) -> dict[str, Any]:
        return {
            "path": DisplayDataItem(printable(self._path), label="Path"),
            "split": DisplayDataItem(self._split, label="Split").drop_if_none(),
        }

    @runners.with_own_stores
    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        runners.check_paths(runners.prepare(begin.pipeline), [self._path])
        shards = begin | "Shards" >> beam.Create(
            parts.parts(self._path, self._split)
        ).with_output_types(Any)
        return stages.call(shards, "ReadRecords", _read_part)
