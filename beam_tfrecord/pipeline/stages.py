"""The relay of `run/driver.py` as Beam stages."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from beam_tfrecord import storage
from beam_tfrecord.features.ops.base import is_fitted
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline import runners
from beam_tfrecord.run import driver
from beam_tfrecord.run.model import Plan
from beam_tfrecord.run.passes import steps

_MOST_LANES = 256


class Call(beam.DoFn):
    """Calls a plain function on a worker whose storage has the pipeline's options."""

    def __init__(self, pipeline: beam.Pipeline, function: Callable[[Any], Iterable[Any]]) -> None:
        self._function = function
        in_process = runners.prepare(pipeline).in_process
        choose = runners.launcher_storage_options if in_process else runners.storage_options
        self._options = choose(pipeline.options)

    def process(self, element: Any) -> Any:
        return storage.iterate(self._options, self._function, element)


def call(
    source: beam.PCollection, label: str, function: Callable[[Any], Iterable[Any]]
) -> beam.PCollection:
    return source | label >> beam.ParDo(Call(source.pipeline, function)).with_output_types(Any)


def _keyed(
    source: beam.PCollection, label: str, function: Callable[[Any], Any], key: type
) -> beam.PCollection:
    pairs = beam.ParDo(Call(source.pipeline, function)).with_output_types(tuple[key, Any])  # type: ignore[valid-type]
    return source | label >> pairs | f"{label}/Group" >> beam.GroupByKey()


def _under_one_key(
    function: Callable[[Any], Iterable[Any]], element: Any
) -> Iterator[tuple[int, Any]]:
    return ((0, result) for result in function(element))


def _each(
    function: Callable[[Any], Iterable[Any]], group: tuple[Any, Iterable[Any]]
) -> Iterator[Any]:
    return (result for element in group[1] for result in function(element))


def _on_values(
    function: Callable[..., Iterable[Any]], step: Any, group: tuple[Any, Any]
) -> Iterable[Any]:
    return function(group[1], step)


def _sort(group: tuple[str, Iterable[Any]]) -> Iterable[Any]:
    return driver.receive(*group, steps.sort_bucket)


def _end(step: Any, report: Callable[..., Iterable[Any]], group: tuple[int, Any]) -> Iterable[Any]:
    return report(driver.end(group[1], step))


def gather(
    source: beam.PCollection, label: str, function: Callable[[Any], Iterable[Any]]
) -> beam.PCollection:
    """All that `function` makes of the elements, as one group."""
    return _keyed(source, label, functools.partial(_under_one_key, function), int)


def deal(gathered: beam.PCollection, label: str, step: driver.Step) -> beam.PCollection:
    """Takes a step, and spreads its tasks over the workers."""
    return _keyed(gathered, label, functools.partial(_on_values, driver.deal, step), int)


def round_of(
    gathered: beam.PCollection, labels: tuple[str, str], step: driver.Step
) -> beam.PCollection:
    return gather(deal(gathered, labels[0], step), labels[1], functools.partial(_each, driver.work))


def begin(begin: beam.pvalue.PBegin, plan: Plan) -> beam.PCollection:
    """The plan as a gathered baton."""
    engine = runners.prepare(begin.pipeline)
    baton = driver.Baton.of(plan.site, plan)
    # Dask keeps as many partitions as Create has elements, so the empty groups give it lanes.
    lanes = min(len(plan.units), _MOST_LANES) if engine.is_dask else 1
    groups = [(0, [baton]), *((lane, []) for lane in range(1, lanes))]
    return begin | "Plan" >> beam.Create(groups, reshuffle=False).with_output_types(Any)


def read(gathered: beam.PCollection, first: driver.Step, redos: int) -> beam.PCollection:
    """A pass over the units, and the rounds that do stale ones again."""
    gathered = round_of(gathered, ("DealUnits", "ReadUnits"), first)
    for number in range(1, redos + 1):
        gathered = round_of(gathered, (f"Settle{number}", f"Redo{number}"), steps.redo)
    return gathered


def redos_for(plan: Plan) -> int:
    """One for the types, and one before it if a cut or a dialect can turn out wrong.

    A single unit gains nothing from other workers: the step that ends the pass redoes it.
    """
    if len(plan.units) <= 1:
        return 0
    return 1 + any(segment.dialect for unit in plan.units for segment in unit.segments)


def write(
    gathered: beam.PCollection, plan: Plan, report: Callable[..., Iterable[Any]]
) -> beam.PCollection:
    """From the end of `read` to the commit. `report` makes the output of the run's site."""
    return _write(gathered, plan.recipe.fitted is None, bool(plan.recipe.sizes.buckets), report)


def write_unplanned(
    gathered: beam.PCollection, job: Job, report: Callable[..., Iterable[Any]]
) -> beam.PCollection:
    """As `write`, with every pass that the plan may need. An append has the dataset's settings."""
    fits = any(map(is_fitted, job.all_features()))
    exchanges = bool(job.group) or job.output.shuffle or job.output.mode == "append"
    return _write(gathered, fits, exchanges, report)


def _write(
    gathered: beam.PCollection, fits: bool, exchanges: bool, report: Callable[..., Iterable[Any]]
) -> beam.PCollection:
    if fits:
        gathered = round_of(gathered, ("SettleSurvey", "MergeTallies"), steps.merge_tallies)
        gathered = round_of(gathered, ("Fit", "WriteUnits"), steps.fit)
    if exchanges:
        carries = runners.prepare(gathered.pipeline).real_shuffle
        dealt = deal(gathered, "SettleUnits", functools.partial(steps.scatter, carries=carries))
        buckets = _keyed(dealt, "Exchange", functools.partial(_each, driver.send), str)
        gathered = gather(buckets, "SortBuckets", _sort)
    gathered = round_of(gathered, ("LayOut", "Assemble"), steps.lay_out)
    return end(gathered, "Commit", steps.publish, report)


def end(
    gathered: beam.PCollection, label: str, step: Any, report: Callable[..., Iterable[Any]]
) -> beam.PCollection:
    return call(gathered, label, functools.partial(_end, step, report))
