"""Plans a job inside its pipeline, where a commit that is pending may be finished first."""

from collections.abc import Sequence
from typing import Any

from beam_tfrecord.dataset import journal
from beam_tfrecord.job.model import Job
from beam_tfrecord.plan.planner import NothingToDo, output_of, plan_conversion
from beam_tfrecord.run.driver import Deal, NothingLeft
from beam_tfrecord.run.passes import steps


def start(job: Job, _: Sequence[Any]) -> Deal:
    journal.recover(output_of(job), replacing=job.output.mode == "overwrite")
    plan = plan_conversion(job)
    plan.remarks.log()
    if isinstance(plan, NothingToDo):
        raise NothingLeft
    return steps.start(plan, ())._replace(site=plan.site)
