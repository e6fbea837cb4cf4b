"""Makes one feature of a batch: parse, fill, compute, pack."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.errors import count, show
from beam_tfrecord.features import faults, values
from beam_tfrecord.features.faults import Fault, Hints, Why
from beam_tfrecord.features.ops.base import Op, OpContext
from beam_tfrecord.features.recipe import Recipe
from beam_tfrecord.features.spec import VALUES, Spec, flatten
from beam_tfrecord.table import arrays, nested
from beam_tfrecord.table.arrays import Indexes, Mask
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.columns import TypedColumns
from beam_tfrecord.table.evidence import Evidence, Witness
from beam_tfrecord.table.nested import Level, Nested
from beam_tfrecord.table.readings import NUMBERS, TEXTS, TIMES

_UNSETTLED = f.MAYBE | f.ORDERED  # Later rows can change the values of these.


class Making:
    """One feature of one batch on its way. An item is a row, or a step of a row.

    Attributes:
        items: The values so far.
        faults: The bad rows so far, each under its first fault.
    """

    def __init__(self, spec: Spec, recipe: Recipe, table: TypedColumns) -> None:
        self._spec = spec
        self._recipe, self._table = recipe, table
        self._resolved, self._feature = recipe.resolved, recipe.resolved.feature
        self._steps: Level | None = None
        self._is_bad: Mask | None = None
        self.faults: list[Fault] = []
        self.items = self._parse_all()

    def _open_spellings(self, key: str) -> int:
        """The forms whose reading neither the job nor an earlier run has fixed."""
        csv, stored = self._spec.csv, self._table.types.stored.get(key)
        marks = 0 if csv.decimal or (stored and stored.decimal) else f.MARKS | f.ADDRESS
        return marks | (0 if csv.date_order or (stored and stored.date_order) else f.ORDERS)

    def _blame(self, rows: Indexes, at: Indexes, source: int, why: Why, firm: bool) -> None:
        if self._is_bad is None:
            self._is_bad = np.zeros(self._table.batch.rows, bool)
        if (fresh := ~self._is_bad[rows]).any():
            self._is_bad[rows] = True
            resolved, stored = self._resolved, self._table.types.stored
            is_inferred = resolved.parse in ("any", "number")
            firm = firm and not (is_inferred and any(k not in stored for k in resolved.sources))
            column = resolved.columns[source]
            self.faults.append(faults.fault_at(rows[fresh], at[fresh], column, firm, why))

    def _reject(self, bad: Mask | None, why: Why, depth: int | None = None) -> None:
        """Notes the bad entries of the leaf, or of the level at `depth`."""
        if bad is None or not bad.any():
            return
        at = np.flatnonzero(bad)
        rows = self.items.rows_of(at, depth)
        rows = rows if self._steps is None else self._steps.parents(rows)
        firm = not any(
            self._table.types.of(key).forms & _UNSETTLED & self._open_spellings(key)
            for key in self._resolved.sources
        )
        which = at % len(self._resolved.columns) if depth is None else np.zeros_like(at)
        for source in np.unique(which).tolist():
            self._blame(rows[which == source], at[which == source], source, why, firm)

    def _parse(self, source: int, cast: Cast | None) -> Nested:
        recipe, table, time = self._recipe, self._table, self._feature.time
        key = self._resolved.sources[source]
        cells = table.column(key, recipe.listed, cast is not None)
        if cast is None:
            return cells.holding(values.as_bytes(cells.leaf))
        if time and time.format:
            parsed = values.parse_formatted(cells.leaf, time.format, cast)
        else:
            parsed = table.parse(key, recipe.listed, cast, bool(time and time.zone))
            if parsed.found & f.MISFIT:
                parsed = table.parse(key, recipe.listed, cast, forms=True)
        if parsed.found & f.MISFIT:
            at, forms = np.flatnonzero(parsed.where(f.MISFIT)), parsed.forms
            assert forms is not None
            in_csv = (
                key in table.batch.untyped
                and not cells.levels
                and key not in table.batch.from_folders
            )
            facts = (cast.refused, in_csv, key in table.types.stored)

            def explain(at: int) -> tuple[str, Hints]:
                value = arrays.value_at(cells.leaf, at)
                return faults.misfit(self._spec, recipe, value, int(forms[at]), *facts)

            unsettled = (_UNSETTLED | cast.refused) & self._open_spellings(key)
            firm = not (forms[at] & np.uint32(unsettled)).any()
            self._blame(cells.rows_of(at), at, source, Why(explain, forms, cells.leaf), firm)
        if recipe.kind == "empty":
            return cells.holding(pa.nulls(len(cells.leaf), pa.large_binary()))
        if recipe.kind not in TIMES:
            return cells.holding(parsed.values)
        instants = values.finish_times(parsed, cast, time, recipe.unit)
        self._note_clock_changes(source, cells, instants)
        return cells.holding(instants.values)

    def _note_clock_changes(self, source: int, cells: Nested, instants: values.Instants) -> None:
        zone = self._feature.time.zone if self._feature.time else None
        if instants.skipped is not None and len(at := np.flatnonzero(instants.skipped)):

            def explain(at: int) -> tuple[str, Hints]:
                return f"{show(arrays.value_at(cells.leaf, at))} is a time that {zone} skipped", ()

            self._blame(cells.rows_of(at), at, source, Why(explain, values=cells.leaf), False)
        if instants.repeated is not None and instants.repeated.any():
            value = arrays.value_at(cells.leaf, int(instants.repeated.argmax()))
            witness = Witness(f.REPEATED_HOUR, value, self._table.batch.path)
            evidence = Evidence(f.REPEATED_HOUR, witnesses=(witness,))
            self._table.remark({self._resolved.sources[source]: evidence})

    def _packed_leaf(self, source: int, cast: Cast | None) -> pa.Array:
        if cast and self._recipe.kind in NUMBERS:
            parsed = self._table.parse(self._resolved.sources[source], False, cast)
            if not parsed.found & f.MISFIT:
                return parsed.values
        return self._parse(source, cast).leaf

    def _parse_all(self) -> Nested:
        if not self._resolved.is_packed:
            return self._parse(0, self._recipe.casts[0])
        leaves = [self._packed_leaf(*each) for each in enumerate(self._recipe.casts)]
        if self._recipe.kind in TEXTS:
            leaves = list(map(arrays.as_binary, leaves))
        offsets = np.arange(self._table.batch.rows + 1) * len(leaves)
        return Nested(nested.interleave(leaves), (Level(offsets),))

    def _drop_blank_packs(self) -> None:
        """A row in which all packed columns are missing is missing as a whole."""
        valid = arrays.validity(self.items.leaf)
        if valid is None:
            return
        some = np.asarray(valid.reshape(self._table.batch.rows, -1).any(axis=1))
        if some.all():
            return
        leaf = self.items.leaf.filter(arrays.from_numpy(self.items.leaf_mask(some)))
        self.items = Nested(
            leaf, (Level(arrays.offsets_of(self.items.levels[0].lengths * some), some),)
        )

    def _into_steps(self) -> None:
        """From here on an item is a step."""
        if not self.items.levels:
            self.items = nested.singletons(self.items)
        self._require()
        outer, shape = self.items.levels[0], self._resolved.shape
        if len(self.items.levels) > 1 or not shape:
            self._steps, self.items = outer, self.items.inner()
            return
        size, lengths = math.prod(shape), outer.lengths
        uneven = lengths % size != 0

        def explain(row: int) -> tuple[str, Hints]:
            return (
                f"its {count(int(lengths[row]), 'value')} are no steps of shape {list(shape)}",
                (),
            )

        self._reject(uneven, Why(explain, lengths), 0)
        leaf = self.items.leaf.filter(arrays.from_numpy(self.items.leaf_mask(~uneven)))
        self._steps = Level(arrays.offsets_of(lengths * ~uneven // size), outer.valid)
        self.items = Nested(leaf, (Level(np.arange(0, len(leaf) + 1, size)),))

    def _default_hint(self) -> Hints:
        value: object = "" if self._recipe.kind in TEXTS else 0
        for op in self._resolved.ops:
            if (value := op.default_to_suggest(value)) is None:
                return ()
        return self._resolved.hint("to fill it in:", default=value, required=None)

    def _require(self) -> None:
        if self._feature.required and (valid := self.items.valid) is not None:
            reason = "the value is missing, and the feature is required"
            self._reject(~valid, Why(lambda _: (reason, self._default_hint())), 0)

    def _fill(self) -> None:
        default, shape, items = self._feature.default, self._resolved.shape, self.items
        filler, leaf = values.given(self._recipe, flatten(default)), items.leaf
        is_list, depth = isinstance(default, tuple), len(items.levels)
        if filler.null_count:  # `check` refuses this, unless the column's type widens.
            return
        if self._recipe.kind in TEXTS:
            leaf = arrays.as_binary(leaf)
        if not is_list or self._resolved.is_packed or (not depth and len(filler) == 1):
            if pa.types.is_floating(leaf.type):
                nan = np.isnan(arrays.to_numpy(leaf))
                leaf = arrays.with_nulls(leaf, nan) if nan.any() else leaf
            if leaf.null_count and len(filler) == 1:
                leaf = pc.fill_null(leaf, filler[0])
            elif leaf.null_count:
                leaf = pc.coalesce(
                    leaf, filler.take(arrays.from_numpy(np.arange(len(leaf)) % len(filler)))
                )
        if shape is not None and len(shape) == depth:
            sizes = list(shape)
        else:
            last = len(filler) if shape is None else math.prod(shape)
            sizes = [min(last, 1)] * (depth - 1) + [last] if depth else []
        first = 1 if self._resolved.is_parallel and shape is None and not is_list else 0
        self.items = nested.fill_lists(items.holding(leaf), sizes, filler, first)

    def _check_inside(self) -> None:
        """Nothing inside a list can be missing."""

        def explain(_: int) -> tuple[str, Hints]:
            what = "the value" if self._resolved.is_packed else "an element of the list"
            where = f", and {self._resolved.title} packs it" if self._resolved.is_packed else ""
            return f"{what} is missing{where}", self._default_hint()

        for depth, level in enumerate(self.items.levels):
            if depth and level.valid is not None:
                self._reject(~level.valid, Why(explain), depth)
        if self._is_in_list and (valid := arrays.validity(self.items.leaf)) is not None:
            self._reject(~valid, Why(explain))

    @property
    def _is_in_list(self) -> bool:
        return bool(self.items.levels) or self._steps is not None

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        is_level_by_level = len(shape) == len(self.items.levels)
        if not is_level_by_level:
            self.items = self.items.flattened()
        for depth, size in enumerate(shape if is_level_by_level else [math.prod(shape)]):
            level = self.items.levels[depth]
            lengths = level.lengths

            def explain(at: int, lengths: Indexes = lengths, size: int = size) -> tuple[str, Hints]:
                found = count(int(lengths[at]), "value")
                return f"the list has {found} where the shape {list(shape)} needs {size:,}", ()

            self._reject(
                (lengths != size) & (True if level.valid is None else level.valid),
                Why(explain, lengths),
                depth,
            )
        self.items = self.items.flattened()

    def arrange(self) -> None:
        """Fills in the default, and checks what is required and the shape."""
        if self._resolved.is_packed and self._feature.default is None:
            self._drop_blank_packs()
        if self._resolved.has_steps:
            self._into_steps()
        if self._feature.default is not None:
            self._fill()
        self._require()
        self._check_inside()
        if self._resolved.shape is not None and self.items.levels:
            self._check_shape(self._resolved.shape)

    def apply(self, op: Op[Any], context: OpContext) -> None:
        before = self.items.leaf
        with np.errstate(all="ignore"):
            after, bad, reason, hints = op.apply(before, context)

        def explain(at: int) -> tuple[str, Hints]:
            why = reason if isinstance(reason, str) else reason(at)
            return f"{show(arrays.value_at(before, at))} {why}", hints(at)

        self._reject(
            bad, Why(explain, 0, before) if isinstance(reason, str) else Why(explain, None)
        )
        self.items = self.items.holding(after)

    def _part(self, part: int) -> Nested:
        """One feature of a list of lists: its values, or the lengths of the lists at a level."""
        if part == VALUES:
            return self.items.flattened()
        lengths = arrays.from_numpy(self.items.levels[part + 1].lengths)
        return Nested(lengths, self.items.levels[: part + 1]).flattened()

    def finish(self) -> pa.Array:
        """As the encoder takes it."""
        items = self.items if self._resolved.part is None else self._part(self._resolved.part)
        if self._is_in_list and items.leaf.null_count:  # Only in bad rows.
            items = items.holding(arrays.without_nulls(items.leaf))
        array = self._resolved.ops[-1].pack(items, self._steps is not None)
        return array if self._steps is None else self._steps.wrap(array)
