"""Plans a run on a program's own rows, once they are staged."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from beam_tfrecord import storage
from beam_tfrecord.dataset import base as bases
from beam_tfrecord.dataset import commit, journal, manifest, run_folders
from beam_tfrecord.errors import DataError, JobError
from beam_tfrecord.job.digest import digest
from beam_tfrecord.job.model import Job
from beam_tfrecord.plan import stager
from beam_tfrecord.plan.planner import Handed, output_of, plan_conversion
from beam_tfrecord.run.driver import Deal, NothingLeft
from beam_tfrecord.run.model import Plan, Site
from beam_tfrecord.run.passes import steps


def stage_table(job: Job, table: Any, staging: str) -> Handed:
    """Takes an Arrow table, or a DataFrame with its index unless that only numbers the rows."""
    return Handed(
        staging, run_folders.fingerprint_of(staging), [stager.store_table(job, table, staging)]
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


def start(order: Order, staged: Sequence[stager.StagedRows]) -> Deal:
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
    job = stager.declared_for(job, staged)
    plan = plan_conversion(job, Handed(str(site.staging), site.fingerprint, files, True in kinds))
    assert isinstance(plan, Plan)
    plan.remarks.log()
    return steps.start(plan, ())._replace(site=plan.site)
