"""The driver that runs a plan in one thread, with no Beam."""

import collections
import contextlib
import functools
import tempfile
from collections.abc import Iterable
from typing import Any

from beam_tfrecord.run import driver, progress
from beam_tfrecord.run.lifecycle import Listener
from beam_tfrecord.run.model import Plan
from beam_tfrecord.run.passes import scan, steps


def _round(elements: list[Any], step: driver.Step) -> list[Any]:
    return [done for _, task in driver.deal(elements, step) for done in driver.work(task)]


def _exchange(elements: list[Any]) -> list[Any]:
    groups = collections.defaultdict(list)
    for _, task in driver.deal(elements, functools.partial(steps.scatter, carries=False)):
        for key, value in driver.send(task):
            groups[key].append(value)
    return [r for key, own in groups.items() for r in driver.receive(key, own, steps.sort_bucket)]


class SerialDriver:
    builds_only = False

    def check_paths(self, paths: Iterable[str]) -> None:
        pass

    def scratch(self) -> contextlib.AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(prefix="beam-tfrecord-")

    def run(self, plan: Plan, listener: Listener) -> None:
        with progress.attached(plan.site.staging, listener.progress):
            elements = _round([driver.Baton.of(plan.site, plan)], steps.start)
            if not plan.recipe.writes:
                driver.end(elements, scan.conclude)
                return
            if plan.recipe.fitted is None:
                elements = _round(_round(elements, steps.merge_tallies), steps.fit)
            if plan.recipe.sizes.buckets:
                elements = _exchange(elements)
            driver.end(_round(elements, steps.lay_out), steps.publish)
