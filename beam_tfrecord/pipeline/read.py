"""`ReadFromTabularFiles` and `ReadFromDataset`: sources for a user's own steps."""

import dataclasses
import functools
import os
import uuid
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.transforms.display import DisplayDataItem

from beam_tfrecord import storage
from beam_tfrecord.dataset import parts
from beam_tfrecord.errors import JobError, show, suggest
from beam_tfrecord.features import typed
from beam_tfrecord.job.draft import Draft
from beam_tfrecord.pipeline import reporting, runners, stages
from beam_tfrecord.pipeline.bad_rows import HandlesBadRows, passed_on
from beam_tfrecord.pipeline.convert import paths_of
from beam_tfrecord.plan.planner import plan_scan
from beam_tfrecord.sources.rows import Unfit
from beam_tfrecord.writing import relay, scan, steps

_SETTINGS = ("format", "csv", "exclude", "max_record_size")


def _read_rows(diverts: bool, group: tuple[int, Any]) -> Iterator[pa.RecordBatch | Unfit]:
    for task in group[1]:
        if isinstance(task, relay.Task):
            reporting.report_sources(segment.path for segment in task.work.argument[0].segments)
        for item in relay.stream(task):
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

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        engine = self._prepare(begin.pipeline)
        runners.check_paths(engine, paths_of(self._job))
        temp = begin.pipeline.options.view_as(GoogleCloudOptions).temp_location
        staging = storage.join(temp, f"beam-tfrecord-{uuid.uuid4().hex}") if temp else None
        plan = plan_scan(self._job, staging)
        recipe = dataclasses.replace(plan.recipe, spec=typed.of_columns(plan.recipe.spec))
        plan = dataclasses.replace(plan, recipe=recipe)
        gathered = stages.read(stages.begin(begin, plan), steps.start, stages.redos_for(plan))
        dealt = stages.deal(gathered, "SettleTypes", scan.emit)
        read = functools.partial(_read_rows, self._handler is not None)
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
            "path": DisplayDataItem(self._path, label="Path"),
            "split": DisplayDataItem(self._split, label="Split").drop_if_none(),
        }

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        runners.check_paths(runners.prepare(begin.pipeline), [self._path])
        shards = begin | "Shards" >> beam.Create(
            parts.parts(self._path, self._split)
        ).with_output_types(Any)
        return stages.call(shards, "ReadRecords", _read_part)
