"""All that `build` can work out before it sees a batch."""

from dataclasses import dataclass, field

from beam_tfrecord.features import forms as f
from beam_tfrecord.features.cells import Cast
from beam_tfrecord.features.evidence import Types
from beam_tfrecord.features.memo import FOR_ALL_WORKERS, by_identity
from beam_tfrecord.features.reading import TEXTS, Reading, verdicts
from beam_tfrecord.features.recipe import Recipe, cast_of, recipe_of
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.features.table import Table
from beam_tfrecord.sources.model import Batch

_MOST_REMEMBERED = 16


@dataclass(frozen=True)
class Plan:
    """A spec under some readings.

    Attributes:
        recipes: With each one's name, and whether its values are only cast.
        watched: For each source, whether it is listed, and the cast that gives its evidence.
        casts: Those that apply to a whole column of scalars.
        variable: The sources whose reading could still change, with their column; or with None if
            the reading matters even where the column has no values.
    """

    readings: dict[str, Reading]
    recipes: list[tuple[str, Recipe, bool]]
    watched: dict[str, tuple[bool, Cast | None]]
    casts: list[tuple[str, Cast]]
    variable: list[tuple[str, str | None]]
    _used: dict[tuple[str, ...], dict[str, Reading]] = field(default_factory=dict)

    def used(self, table: Table) -> dict[str, Reading]:
        """The readings that had an effect on a batch."""
        idle = tuple(
            key
            for key, column in self.variable
            if column is not None and not table.has_values(column)
        )
        if (known := self._used.get(idle)) is None:
            skipped = set(idle)
            known = {key: self.readings[key] for key, _ in self.variable if key not in skipped}
            if len(self._used) < _MOST_REMEMBERED:
                self._used[idle] = known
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


@by_identity(FOR_ALL_WORKERS)
def plan_of(spec: Spec, types: Types) -> Plan:
    readings = {key: verdict.reading for key, verdict in verdicts(spec, types).items()}
    recipes = [(name, recipe_of(spec, each, readings)) for name, each in spec.everything()]
    casts: dict[tuple[str, Cast], None] = {}
    first: dict[str, Cast] = {}
    always = set[str]()
    for _, recipe in recipes:
        resolved = recipe.resolved
        if resolved.is_packed or resolved.feature.default is not None:
            always.update(resolved.sources)
        for key, cast in zip(resolved.sources, recipe.casts, strict=True):
            if cast and resolved.parse not in ("epoch", "strptime"):
                first.setdefault(key, cast)
                if not spec.sources[key].depth and not recipe.listed:
                    casts[key, cast] = None
    watched: dict[str, tuple[bool, Cast | None]] = {}
    for key, reading in readings.items():
        cast = first.get(key) or cast_of(reading, f.WANT_INT64, spec.csv.thousands)
        watched[key] = (
            reading.listed,
            cast if _needs_evidence(spec, types, key, reading) else None,
        )
    return Plan(
        readings,
        [(name, recipe, _is_plain(spec, recipe)) for name, recipe in recipes],
        watched,
        list(casts),
        [
            (key, None if key in always else source.column)
            for key, source in spec.sources.items()
            if source.uses != ("bytes",)
        ],
    )


def read(spec: Spec, types: Types, batch: Batch) -> Table:
    """The batch, with its evidence added to `types`."""
    plan, table = plan_of(spec, types), Table(spec, types, batch)
    table.prepare(plan.casts)
    table.observe(plan.watched)
    return table
