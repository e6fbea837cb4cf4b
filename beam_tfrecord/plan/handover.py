"""Stores a program's own rows as Parquet in staging, where they are an input like any other."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest
from beam_tfrecord.errors import DataError, JobError, show
from beam_tfrecord.job.model import Job
from beam_tfrecord.plan.planner import Handed, output_of, plan_conversion
from beam_tfrecord.sources import rows
from beam_tfrecord.writing import base as bases
from beam_tfrecord.writing import commit, journal, run_folders, steps
from beam_tfrecord.writing.digest import digest
from beam_tfrecord.writing.model import RECORD, Plan, Site
from beam_tfrecord.writing.relay import Deal, NothingLeft
from beam_tfrecord.writing.row_encoder import field_filter

_ROW_GROUP_BYTES = 8 << 20
_FILE_BYTES = 32 << 20


def _stage(batches: Iterable[pa.RecordBatch], schema: pa.Schema, folder: str) -> storage.Entry:
    path = storage.join(folder, f"rows-{uuid.uuid4().hex}.parquet")
    try:
        with (
            storage.create(path) as file,
            pq.ParquetWriter(
                file, schema, compression="lz4", use_dictionary=False, write_statistics=False
            ) as writer,
        ):
            for batch in batches:
                group = len(batch) * _ROW_GROUP_BYTES // max(batch.nbytes, 1)
                writer.write_batch(batch, row_group_size=max(group, 1))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(f"the rows hold values that no feature can take: {error}") from None
    entry = storage.stat(path)
    assert entry is not None
    return entry


def _from_data_frame(frame: Any) -> pa.Table:
    numbers_the_rows = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame if numbers_the_rows else frame.reset_index(allow_duplicates=True)
    columns = []
    for name, values in frame.items():
        if hasattr(values, "cat") and values.cat.categories.dtype.name.startswith("interval"):
            values = values.cat.rename_categories(str)
        try:
            columns.append(pa.array(values, from_pandas=True))
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise DataError(
                f"column {show(name)} of the DataFrame does not fit Arrow: {error}",
                "its values must be of one type, and its arrays flat",
            ) from None
    return pa.table(columns, names=list(map(str, frame.columns)))


def _to_arrow(table: Any) -> pa.RecordBatchReader:
    if type(table).__module__.startswith("pandas") and hasattr(table, "columns"):
        table = _from_data_frame(table)
    if hasattr(table, "__arrow_c_stream__"):
        with contextlib.suppress(pa.ArrowInvalid):  # A single column has a stream too.
            return pa.RecordBatchReader.from_stream(table)
    raise JobError(
        f"the input is a {type(table).__name__}: expected paths, an Arrow table or a DataFrame"
    )


def stage_table(table: Any, staging: str) -> Handed:
    """Takes an Arrow table, or a DataFrame with its index unless that only numbers the rows."""
    reader = _to_arrow(table)
    return Handed(
        staging, run_folders.fingerprint_of(staging), [_stage(reader, reader.schema, staging)]
    )


class Order(NamedTuple):
    """A job whose rows a pipeline has yet to bring.

    Attributes:
        unfinished: The fingerprint of a commit that was pending when the order was given.
        is_reusable: Whether each launch of the pipeline is a run of its own. On an engine that
            may compute the rows again after the commit, they must count as the same run.
    """

    job: Job
    site: Site
    unfinished: str | None
    is_reusable: bool


class StagedRows(NamedTuple):
    file: storage.Entry
    ready: bool


def order_for(job: Job, is_reusable: bool) -> Order:
    """Refuses now what the output folder would refuse once all rows are in. Changes nothing."""
    output = output_of(job)
    pending, there = journal.read(output), bases.for_run(output, job.output.mode)
    if there.manifest and job.output.mode == "create":
        raise JobError(
            f"{storage.display(output)} already holds a dataset",
            'pass mode="overwrite" or mode="append"',
        )
    staging = run_folders.new(output)
    site = Site(output, staging, run_folders.fingerprint_of(staging), there.version)
    return Order(job, site, pending.journal.fingerprint if pending else None, is_reusable)


def _is_ready(element: Any) -> bool:
    return isinstance(element, bytes) or hasattr(element, "SerializeToString")


class Stager:
    """Collects elements into files, one for each schema that they have."""

    def __init__(self, order: Order) -> None:
        self._folder = str(order.site.staging)
        # An append may take its features from the dataset.
        self._is_wanted = field_filter(order.job, everything=order.job.output.mode == "append")
        self._held: dict[tuple[pa.Schema, bool], list[pa.RecordBatch]] = {}
        self._held_bytes = 0

    def _hold(self, batch: pa.RecordBatch, ready: bool) -> None:
        self._held.setdefault((batch.schema, ready), []).append(batch)
        self._held_bytes += batch.nbytes

    def add(self, elements: Sequence[Any]) -> Iterator[StagedRows | rows.Unfit]:
        records = [
            element if isinstance(element, bytes) else element.SerializeToString(deterministic=True)
            for element in filter(_is_ready, elements)
        ]
        if records:
            self._hold(pa.record_batch({RECORD: pa.array(records, pa.large_binary())}), ready=True)
        for item in rows.to_arrow([e for e in elements if not _is_ready(e)], self._is_wanted):
            if isinstance(item, rows.Unfit):
                yield item
            elif len(item.batch):
                self._hold(item.batch, ready=False)
        if self._held_bytes >= _FILE_BYTES:
            yield from self.flush()

    def flush(self) -> list[StagedRows]:
        held, self._held, self._held_bytes = self._held, {}, 0
        return [
            StagedRows(_stage([pa.concat_batches(batches)], schema, self._folder), ready)
            for (schema, ready), batches in held.items()
        ]


def start(order: Order, staged: Sequence[StagedRows]) -> Deal:
    """The first step of a run whose rows came through the pipeline."""
    kinds = {one.ready for one in staged}
    if len(kinds) > 1:
        raise DataError("the collection mixes rows and ready records; encode the rows first")
    files = sorted(one.file for one in staged)
    job, site, output = order.job, order.site, output_of(order.job)
    if order.is_reusable:
        site = dataclasses.replace(site, fingerprint=digest(site.fingerprint, files))
    journal.recover(output, replacing=job.output.mode == "overwrite")
    if commit.has_happened(site):
        raise NothingLeft
    stored = manifest.load(output) if order.unfinished and job.output.mode == "append" else None
    if stored and stored.run_number(str(order.unfinished)):
        raise commit.may_be_in_already(output)
    plan = plan_conversion(job, Handed(str(site.staging), site.fingerprint, files, True in kinds))
    assert isinstance(plan, Plan)
    plan.remarks.log()
    return steps.start(plan, ())._replace(site=plan.site)
