"""All that `build` can work out before it sees a batch.

Each file can bring evidence on a few of very many columns. So a plan is made by revising the one
before it, and a batch consults it only about the columns that it has.
"""

import copy
import functools
import operator
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from beam_tfrecord.features.recipe import Recipe, cast_of, recipe_of
from beam_tfrecord.features.spec import Spec, flatten
from beam_tfrecord.job.feature import Feature
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.cells import casts
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.columns import TypedColumns, Watched
from beam_tfrecord.table.evidence import Types
from beam_tfrecord.table.memo import FOR_ALL_WORKERS, by_identity
from beam_tfrecord.table.readings import TEXTS, Reading, marks_of, verdict_of

_MOST_REMEMBERED = 16


class _Links:
    """What depends on what in a spec. A feature's number is its place in `everything`.

    Attributes:
        always: The sources whose reading matters even where their column has no values.
        latest: Has each thread's last `plan`.
    """

    def __init__(self, spec: Spec) -> None:
        self.everything = list(spec.everything())
        self.features_of: dict[str, list[int]] = {key: [] for key in spec.sources}
        self.sources_of: dict[str, list[str]] = {}
        self.always: dict[str, None] = {}
        self.meant_as_text = _meant_as_text(spec)
        self.latest = threading.local()
        for key, source in spec.sources.items():
            self.sources_of.setdefault(source.column, []).append(key)
        self.variable = {key for key, source in spec.sources.items() if source.uses != ("bytes",)}
        for number, (_, resolved) in enumerate(self.everything):
            for key in resolved.sources:
                self.features_of[key].append(number)
                is_filled = resolved.is_packed or resolved.feature.default is not None
                if is_filled and key in self.variable:
                    self.always[key] = None


def _meant_as_text(spec: Spec) -> frozenset[str]:
    """The inferred sources of which a feature takes tokens, or has a word as its default."""

    def is_text(feature: Feature) -> bool:
        texts = flatten(feature.default)
        return feature.takes_tokens or bool(
            texts and casts.parse_texts(texts, Cast(f.WANT_FLOAT64)).found & f.TEXT
        )

    inferred = (each for _, each in spec.everything() if each.parse == "any")
    return frozenset(key for each in inferred if is_text(each.feature) for key in each.sources)


@by_identity(FOR_ALL_WORKERS)
def _links_of(spec: Spec) -> _Links:
    return _Links(spec)


@dataclass(frozen=True)
class Plan:
    """A spec under some readings.

    Attributes:
        marks: Those of `marks_of` that are not 0.
        recipes: With each one's name, and whether its values are only cast.
        casts: For each source, those that apply to a whole column of scalars.
        absent: By a feature's number, what `build` has found it to be without its columns.
    """

    links: _Links
    types: Types
    marks: dict[str, int]
    readings: dict[str, Reading]
    recipes: list[tuple[str, Recipe, bool]]
    watched: dict[str, Watched]
    casts: dict[str, list[Cast]]
    absent: dict[int, Any]
    _used: dict[tuple[str, ...], dict[str, Reading]] = field(default_factory=dict)

    def sources_in(self, batch: Batch) -> list[str]:
        sources_of = self.links.sources_of
        return [key for column in batch.columns for key in sources_of.get(column, ())]

    def features_in(self, batch: Batch) -> set[int]:
        """The numbers of the features that have a column in the batch."""
        features_of = self.links.features_of
        return {number for key in self.sources_in(batch) for number in features_of[key]}

    def casts_in(self, batch: Batch) -> Iterator[tuple[str, Cast]]:
        return ((key, cast) for key in self.sources_in(batch) for cast in self.casts[key])

    def used(self, table: TypedColumns) -> dict[str, Reading]:
        """The readings that could still change, and that had an effect on a batch."""
        busy = tuple(
            key
            for key in self.sources_in(table.batch)
            if key in self.links.variable and table.has_values(table.spec.sources[key].column)
        )
        if (known := self._used.get(busy)) is None:
            known = {key: self.readings[key] for key in (*self.links.always, *busy)}
            if len(self._used) < _MOST_REMEMBERED:
                self._used[busy] = known
        return known


def _is_plain(spec: Spec, recipe: Recipe) -> bool:
    resolved = recipe.resolved
    has_options = not resolved.feature.model_fields_set <= {"type", "column"}
    if has_options or resolved.section == "keys" or resolved.has_steps or recipe.listed:
        return False
    return recipe.kind != "uint" and not spec.sources[resolved.sources[0]].depth


def _needs_evidence(spec: Spec, types: Types, key: str, reading: Reading) -> bool:
    """Text stays text, unless it is so only for numbers that look like addresses."""
    uses, forms = set(spec.sources[key].uses) - {"bytes", "strptime"}, types.of(key).forms
    may_be_numbers = forms & f.ADDRESS and not forms & f.WORDS
    return bool(uses - {"any"} if reading.kind in TEXTS and not may_be_numbers else uses)


def _union(marks: dict[str, int]) -> int:
    return functools.reduce(operator.or_, set(marks.values()), 0)


def _changed(spec: Spec, old: Types, new: Types) -> list[str]:
    """The sources whose evidence may differ."""
    if old.stored != new.stored:
        return list(spec.sources)
    before = old.columns
    keys = [key for key, evidence in new.columns.items() if evidence is not before.get(key)]
    return [key for key in (*keys, *(before.keys() - new.columns.keys())) if key in spec.sources]


def _revise(spec: Spec, plan: Plan, changed: list[str]) -> None:
    """Works out all that depends on the evidence for these sources."""
    links, types, table = plan.links, plan.types, _union(plan.marks)
    plan.readings.update({key: verdict_of(spec, types, key, table).reading for key in changed})
    casts: dict[str, dict[Cast, bool]] = {key: {} for key in changed}
    numbers = {number for key in changed for number in links.features_of[key]}
    for number in numbers:
        name, resolved = links.everything[number]
        recipe = recipe_of(spec, resolved, plan.readings)
        plan.recipes[number] = (name, recipe, _is_plain(spec, recipe))
        plan.absent.pop(number, None)
        casts.update({key: {} for key in resolved.sources})
    # Each source's casts in the order of its features, with whether they take it as scalars.
    for number in sorted({number for key in casts for number in links.features_of[key]}):
        recipe = plan.recipes[number][1]
        for key, cast in zip(recipe.resolved.sources, recipe.casts, strict=True):
            if cast and key in casts and recipe.resolved.parse not in ("epoch", "strptime"):
                is_scalar = not spec.sources[key].depth and not recipe.listed
                casts[key][cast] = is_scalar or casts[key].get(cast, False)
    for key, own in casts.items():
        reading = plan.readings[key]
        first = next(iter(own), None) or cast_of(reading, f.WANT_INT64, spec.csv.thousands)
        watching = first if _needs_evidence(spec, types, key, reading) else None
        plan.watched[key] = Watched(reading.listed, watching, key in links.meant_as_text)
        plan.casts[key] = [cast for cast, is_scalar in own.items() if is_scalar]


@by_identity(FOR_ALL_WORKERS)
def plan_of(spec: Spec, types: Types) -> Plan:
    links = _links_of(spec)
    old: Plan | None = getattr(links.latest, "plan", None)
    changed = _changed(spec, old.types, types) if old else list(spec.sources)
    marks = (old.marks if old else {}) | {key: marks_of(spec, types, key) for key in changed}
    marks = {key: own for key, own in marks.items() if own}
    if old and _union(marks) == _union(old.marks):
        parts = (old.readings, old.recipes, old.watched, old.casts, old.absent)
        plan = Plan(links, types, marks, *map(copy.copy, parts))  # type: ignore[arg-type]
    else:
        unknown: list[Any] = [None] * len(links.everything)
        plan, changed = Plan(links, types, marks, {}, unknown, {}, {}, {}), list(spec.sources)
    _revise(spec, plan, changed)
    links.latest.plan = plan
    return plan


def read(spec: Spec, types: Types, batch: Batch) -> TypedColumns:
    """The batch, with its evidence added to `types`."""
    plan, table = plan_of(spec, types), TypedColumns(spec, types, batch)
    table.prepare(plan.casts_in(batch))
    table.observe({key: plan.watched[key] for key in plan.sources_in(batch)})
    return table
