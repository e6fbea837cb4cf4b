"""Turns a batch of source columns into features, and gathers its evidence in the same pass."""

import contextlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from beam_tfrecord.features import absent, values
from beam_tfrecord.features.faults import Fault
from beam_tfrecord.features.fits.stored import Fitted, fit_of
from beam_tfrecord.features.making import Making
from beam_tfrecord.features.ops.base import OpContext
from beam_tfrecord.features.plan import Plan, plan_of, read
from beam_tfrecord.features.portioning import portions
from beam_tfrecord.features.recipe import Recipe
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.table import arrays
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.cells import casts
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.columns import TypedColumns
from beam_tfrecord.table.evidence import Types
from beam_tfrecord.table.nested import Nested

__all__ = ["Built", "Fault", "build", "parse_cutoff", "portions"]


@dataclass(frozen=True)
class Built:
    """A batch as features. A bad row holds some valid value.

    Attributes:
        types: With this batch's evidence, under which it was converted.
        used: The readings that had an effect on it.
        keys: The key columns, in types that compare exactly.
        to_tally: By the name of each fit that is not there yet, the values that it is made of.
    """

    types: Types
    used: Mapping[str, Hashable]
    features: dict[str, pa.Array]
    feature_lists: dict[str, pa.Array]
    keys: dict[str, pa.Array]
    faults: list[Fault]
    to_tally: dict[str, Nested] = field(default_factory=dict)


def _plain(recipe: Recipe, table: TypedColumns) -> pa.Array | None:
    """A scalar that needs only its cast, if that goes well."""
    key, cast = recipe.resolved.sources[0], recipe.casts[0]
    if cast is None:
        return values.as_bytes(table.column(key).leaf)
    parsed = table.parse(key, False, cast)
    if parsed.found & f.MISFIT:
        return None
    return table.blank if recipe.kind == "empty" else parsed.values


def _as_key(recipe: Recipe, leaf: pa.Array) -> pa.Array:
    if recipe.kind in ("date", "timestamp"):
        return leaf.view(pa.timestamp(recipe.unit))
    if recipe.kind == "float":
        numbers, valid = arrays.to_numpy(leaf) + 0.0, arrays.validity(leaf)
        return arrays.from_numpy(numbers, ~np.isnan(numbers) & (True if valid is None else valid))
    return arrays.as_binary(leaf) if recipe.kind in ("empty", "text", "binary") else leaf


def _make(
    spec: Spec,
    recipe: Recipe,
    is_plain: bool,
    table: TypedColumns,
    fitted: Fitted | None,
) -> tuple[pa.Array | Nested, list[Fault]]:
    """A feature or a key; or, if it has no fit yet, the values that it is fitted on."""
    if is_plain and (array := _plain(recipe, table)) is not None:
        return array, []
    making, resolved = Making(spec, recipe, table), recipe.resolved
    parsed = making.items
    if resolved.section == "keys":
        return _as_key(recipe, parsed.leaf), making.faults
    making.arrange()
    is_tallying = fitted is None and bool(spec.fitted)
    context = OpContext(spec, recipe, fit_of(resolved, fitted), table.batch.path, is_tallying)
    if is_tallying and resolved.is_fitted:
        for op in resolved.ops_before(resolved.fitted_op):
            making.apply(op, context)  # For its bad rows. A fit sees the values without defaults.
            with np.errstate(all="ignore"):
                parsed = parsed.holding(op.apply(parsed.leaf, context).values)
        return parsed, making.faults
    for op in resolved.ops if resolved.has_values else ():
        making.apply(op, context)
    return making.finish(), making.faults


def _absent_row(
    spec: Spec, plan: Plan, number: int, table: TypedColumns, fitted: Fitted | None
) -> absent.Row | None:
    """None if the batch must make the feature itself."""
    _, recipe, is_plain = plan.recipes[number]
    if recipe.resolved.feature.taking("paths"):  # A path is relative to the batch's own file.
        return None
    made, faults = _make(spec, recipe, is_plain, absent.one_row(table), fitted)
    row = None if isinstance(made, Nested) else made
    is_no_row = row is not None and not len(row)  # A list that is read as a key gives its values.
    return None if faults or is_no_row else absent.Row.of(row)


def build(spec: Spec, types: Types, fitted: Fitted | None, batch: Batch) -> Built:
    """With no `fitted`, the features that need it only give values to tally."""
    if batch.within and not batch.within.start:  # Every slice is read as the whole would be.
        types = read(spec, types, batch.within.whole).types
    table = read(spec, types, batch)
    plan = plan_of(spec, table.types)
    if table.types is not types:
        table.prepare(plan.casts_in(batch))
    made: dict[str, dict[str, pa.Array]] = {"features": {}, "feature_lists": {}, "keys": {}}
    faults: list[Fault] = []
    to_tally: dict[str, Nested] = {}
    present, repeats = plan.features_in(batch), absent.Repeats(batch.rows)
    for number, (name, recipe, is_plain) in enumerate(plan.recipes):
        section = recipe.resolved.section
        if number not in present:
            known = plan.absent.get(number)
            if known is None or known[0] is not fitted:
                known = plan.absent[number] = (
                    fitted,
                    _absent_row(spec, plan, number, table, fitted),
                )
            if row := known[1]:
                if row.values is not None:
                    made[section][name] = repeats.of(row)
                continue
        feature, own_faults = _make(spec, recipe, is_plain, table, fitted)
        if isinstance(feature, Nested):
            to_tally[recipe.resolved.fit_name] = feature
        else:
            made[section][name] = feature
        faults += own_faults
    return Built(table.types, plan.used(table), **made, faults=faults, to_tally=to_tally)


def parse_cutoff(spec: Spec, column: str, text: str, like: pa.DataType) -> pa.Scalar:
    """A cut-off as a value to compare with a key of type `like`. ValueError if it is none."""
    if pa.types.is_timestamp(like):
        order = spec.csv.date_order
        cast = Cast(
            f.WANT_NANOS if like.unit == "ns" else f.WANT_MICROS,
            order=list(f.NOT_ORDER).index(order or "dmy"),
            refused=f.TIME | f.NOT_ORDER.get(order or "", 0),
        )
        count = values.parse_given_time(text, cast, spec.keys[column].feature.time, like.unit)
        if count is None:
            raise ValueError("the column holds times; write the cut-off like 2025-01-31 12:00")
        return arrays.from_numpy(np.array([count], np.int64)).view(like)[0]
    if arrays.is_bytes(like):
        raise ValueError("the column holds text")
    want = {pa.int64(): f.WANT_INT64, pa.uint64(): f.WANT_UINT64}.get(like, f.WANT_FLOAT64)
    cutoff = casts.parse_texts([text], Cast(want)).values
    if cutoff.null_count:
        real = casts.parse_texts([text], Cast(f.WANT_FLOAT64)).values[0].as_py()
        with contextlib.suppress(TypeError, OverflowError):  # Below 2.5 is below 3, for integers.
            cutoff = casts.parse_texts([str(-int(-real // 1))], Cast(want)).values
    if cutoff.null_count:
        raise ValueError("the column holds plain numbers")
    return cutoff[0]
