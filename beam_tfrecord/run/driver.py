"""Carries a run through a pipeline that is one straight line.

    deal ─► tasks ─► work ─► results ─► deal ─► ...

Each deal is one call, which gets all results. The state travels beside the tasks as a baton, so
the next deal happens even if there is no task. Nothing needs a side input, a second output or a
collection used twice, which not every engine gets right.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from beam_tfrecord.dataset import commit
from beam_tfrecord.dataset.manifest import STAGING
from beam_tfrecord.run import progress
from beam_tfrecord.run.model import Site
from beam_tfrecord.storage.staged import Parcel

INLINE_BYTES = 200_000
_BATON_KEY = ""


class Work(NamedTuple):
    """A call to make on some worker: `function(site, context, argument)`."""

    function: Callable[[Site, Any, Any], Any]
    argument: Any


class Deal(NamedTuple):
    """The state for the next step, the work to do before it, and what all that work shares.

    A step that makes the plan also gives the run's new `site`.
    """

    state: Any
    work: Sequence[Work] = ()
    context: Any = None
    site: Site | None = None


Step = Callable[[Any, Sequence[Any]], Deal]


class Baton(NamedTuple):
    site: Site
    state: Parcel[Any]

    @classmethod
    def of(cls, site: Site, state: Any) -> "Baton":
        return cls(site, Parcel.of(state, site.staging, INLINE_BYTES))


class Task(NamedTuple):
    site: Site
    context: Parcel[Any] | None
    number: int
    work: Work


class Result(NamedTuple):
    number: int
    value: Any


class Committed(NamedTuple):
    """Takes the place of anything that an engine computes again after the commit has begun."""

    site: Site


class NothingLeft(Exception):
    """A step found that the dataset is as the run would leave it."""


class _Share(NamedTuple):
    site: Site
    context: Parcel[Any] | None
    value: Any


def _guarded(site: Site, produce: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    with progress.of(site.staging).working():
        try:
            yield from produce()
        except NothingLeft:
            yield Committed(site)
        except FileNotFoundError as error:
            if not site.output or STAGING not in str(error.filename):
                raise
            if not commit.has_happened(site):
                raise commit.not_committed(site) from None
            yield Committed(site)


def _unpack(context: Parcel[Any] | None) -> Any:
    return context.open() if context else None


def _gathered(elements: Iterable[Any]) -> tuple[Baton | Committed, list[Any]]:
    """The baton, or word of the commit, and the results in the order of their tasks."""
    results: list[Result] = []
    others: list[Any] = []
    for element in elements:
        (results if isinstance(element, Result) else others).append(element)
    results.sort(key=lambda result: result.number)
    head = next((other for other in others if isinstance(other, Committed)), others[0])
    return head, [result.value for result in results]


def deal(elements: Iterable[Any], step: Step) -> Iterator[tuple[int, Any]]:
    """Takes a step. Each task has a key of its own, so that a GroupByKey spreads them."""
    if not (elements := list(elements)):
        return iter(())
    head, results = _gathered(elements)

    def produce(site: Site, state: Parcel[Any]) -> Iterator[Any]:
        dealt = step(state.open(), results)
        site = dealt.site or site
        shared = None if dealt.context is None else Parcel.of(dealt.context, site.staging, 0)
        yield from (Task(site, shared, number, work) for number, work in enumerate(dealt.work))
        yield Baton.of(site, dealt.state)

    if isinstance(head, Committed):
        return enumerate([head])
    return enumerate(_guarded(head.site, lambda: produce(*head)))


def work(element: Any) -> Iterable[Any]:
    if not isinstance(element, Task):
        return [element]
    site, context, number, (function, argument) = element
    return _guarded(site, lambda: [Result(number, function(site, _unpack(context), argument))])


def stream(element: Any) -> Iterable[Any]:
    """Does a task whose function yields the elements of the next collection itself."""
    if not isinstance(element, Task):
        return []
    site, context, _, (function, argument) = element
    return _guarded(site, lambda: function(site, _unpack(context), argument))


def send(element: Any) -> Iterator[tuple[str, Any]]:
    """Does a task whose function yields keys and values, for a GroupByKey and then `receive`."""
    if not isinstance(element, Task):
        yield _BATON_KEY, element
    for pair in stream(element):
        if isinstance(pair, Committed):
            yield _BATON_KEY, pair
        else:
            yield pair[0], _Share(element.site, element.context, pair[1])


def receive(
    key: str, shares: Iterable[Any], function: Callable[[Site, Any, str, Iterable[Any]], Any]
) -> Iterable[Any]:
    if key == _BATON_KEY:
        return list(shares)
    rest = iter(shares)
    site, context, _ = first = next(rest)
    values = (share.value for share in itertools.chain([first], rest))
    return _guarded(site, lambda: [Result(0, function(site, _unpack(context), key, values))])


def end(elements: Iterable[Any], step: Callable[[Site, Any, Sequence[Any]], None]) -> Site:
    """Takes the last step."""
    head, results = _gathered(elements)

    def produce(site: Site, state: Parcel[Any]) -> list[Committed]:
        step(site, state.open(), results)
        return []

    if isinstance(head, Committed) or list(_guarded(head.site, lambda: produce(*head))):
        commit.tidy(head.site)
    return head.site
