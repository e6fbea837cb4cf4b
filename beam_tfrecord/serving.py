"""Encodes a program's own rows as they come, with no dataset around them."""

import collections
import fnmatch
import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from beam_tfrecord.codec.encode import encode
from beam_tfrecord.errors import JobError, printable, show, show_some, suggest
from beam_tfrecord.features.build import Fault, build, portions
from beam_tfrecord.features.infer import inference
from beam_tfrecord.features.infer.inference import Types
from beam_tfrecord.features.ops.fitting import Fitted
from beam_tfrecord.features.selection import Columns, packed_entries
from beam_tfrecord.features.spec import Spec, flatten, resolve
from beam_tfrecord.features.wanted import Wanted, is_glob, with_parents
from beam_tfrecord.job.feature import Feature
from beam_tfrecord.job.model import Csv, Input, Job
from beam_tfrecord.run.batches import PORTION_BYTES, oversize_faults, select
from beam_tfrecord.run.rejects import good_rows
from beam_tfrecord.table import arrays, lists, nested
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.cells import casts
from beam_tfrecord.table.cells import forms as f
from beam_tfrecord.table.cells.casts import Cast
from beam_tfrecord.table.leaves import MOST_DEPTH
from beam_tfrecord.table.memory import python_values, rows, schemas

_MOST_WARNINGS = 20
_TYPED_BY = (
    "type",
    "time",
    "read_file",
    "classes",
    "vocabulary",
    "hash_buckets",
    "boundaries",
    "raw",
)
_NOTHING = "\x1fnothing"

Item = TypeVar("Item")
Encoded = tuple[list[bytes], list[rows.Unfit]]


class _Bad(NamedTuple):
    place: int
    reason: str
    spelling: Hashable


def _check(name: str, feature: Feature) -> None:
    advice = "WriteToDataset sees all rows first, and can do without"
    if feature.is_fitted:
        raise JobError(
            f"the feature {show(name)} must be fitted, so it cannot be encoded at once", advice
        )
    if not (feature.log1p or any(getattr(feature, key) is not None for key in _TYPED_BY)):
        raise JobError(f"the feature {show(name)} needs a type: int64, float or bytes", advice)


def _refuse_packed_globs(job: Job) -> None:
    """The keys of dicts, and their order, can differ from one batch to the next."""
    for feature in job.all_features():
        for entry in filter(is_glob, packed_entries(feature)):
            raise JobError(
                f"columns: the glob {show(entry)} has no fixed order in rows that are dicts",
                "list the columns by name",
            )


def _refuse_defaults_of_parts(spec: Spec) -> None:
    """None does not tell that it stands for a struct or for lists of lists, and so which features
    its default is for."""
    for name, made in spec.features.items():
        if made.part is not None and flatten(made.feature.default):
            raise JobError(
                f"{made.title} is a list of lists, so a missing one would put its default under "
                f"another name than {show(name)}",
                "give it a shape, or use WriteToDataset, which sees all rows first",
            )


def _refuse_defaults_of_structs(job: Job, columns: Collection[str]) -> None:
    for name, feature in (job.features or {}).items():
        struct = feature.column or name
        inner = [column for column in columns if column.startswith(f"{struct}.")]
        if feature.default is not None and inner and struct not in columns:
            raise JobError(
                f"the feature {show(name)} is a struct, and a row that lacks it does not tell "
                "which fields its default is for",
                f"list them by name: {show_some(inner)}",
            )


def _without_idle_patterns(job: Job, columns: Iterable[str]) -> tuple[Job, list[str]]:
    """A pattern stands for the fields that the rows have, which may be none."""
    names, idle = Columns(columns, ()), []
    sections = {}
    for section in ("features", "feature_lists"):
        entries = getattr(job, section) or {}
        own = [
            name
            for name, feature in entries.items()
            if feature.column is None and feature.columns is None
            if names.is_pattern(name) and not fnmatch.filter(names.names, name)
        ]
        sections[section] = {name: entries[name] for name in entries if name not in own}
        idle += own
    return job.model_copy(update=sections), idle


def _paths(value: Any, depth: int = 0) -> Hashable:
    """The fields that a row has, nested."""
    fields = python_values.fields_of(value) if depth < MOST_DEPTH else None
    return fields and frozenset((name, _paths(each, depth + 1)) for name, each in fields.items())


def _spelt(batch: Batch, fault: Fault, row: int) -> Hashable:
    """Equal for the bad texts of a column that are of one kind: dates, numbers, lists, words."""
    column = batch.columns.get(fault.column or "")
    leaf = None if column is None else arrays.decoded(nested.take_apart(column.slice(row, 1)).leaf)
    if leaf is None or not arrays.is_bytes(leaf.type):
        return fault.column
    found = casts.parse(leaf, Cast(f.WANT_INT64)).found & f.VALUES
    has_value = leaf.null_count < len(leaf)
    return fault.column, found, has_value and lists.starts_with_bracket(leaf)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


class RowEncoder:
    """A job's features, for rows whose fields may differ from batch to batch."""

    def __init__(self, job: Job) -> None:
        if not job.all_features():
            raise JobError("no features are given")
        for section in (job.features, job.feature_lists):
            for name, feature in (section or {}).items():
                _check(name, feature)
        # Inferred from a batch, a text's value would depend on its neighbours.
        spelling = Csv(decimal=".", thousands="", date_order="ymd")
        self._job = job.model_copy(update={"input": Input(csv=spelling)})
        self._wanted = Wanted(job)
        # Such a pattern would make something of a field that only a row's neighbours have.
        self._minds_fields = any(map(is_glob, job.feature_lists or ())) or any(
            is_glob(name) and (feature.default is not None or feature.required)
            for name, feature in (job.features or {}).items()
        )
        self._specs: dict[tuple[pa.Schema, bool], tuple[pa.StructType, Spec]] = {}
        self._warned: set[str] = set()

    def _warn(self, line: str) -> None:
        if line not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(line)
            logging.getLogger("beam_tfrecord").warning("%s", printable(line))

    def _with_named(self, row: pa.StructType) -> pa.StructType:
        """The type of the rows, with a field of nulls for each that the job names and they lack."""
        found = {leaf.name: leaf.type for leaf in schemas.leaves_of(row)}
        present = {path for name in found for path in with_parents(name)}
        for name in (name for name in self._wanted.names if name not in present):
            above = found.keys() & with_parents(name)
            if not any(schemas.is_blank(found[path]) for path in above):
                self._warn(f"a batch of rows has no field {show(name)}{suggest(name, found)}")
            if not any(path in self._wanted.names for path in with_parents(name) if path != name):
                row = schemas.with_path(row, name.split("."))
        return row

    def _resolve(self, schema: pa.Schema, is_typed: bool) -> tuple[pa.StructType, Spec]:
        row = self._with_named(pa.struct(schema))
        leaves = schemas.leaves_of(row)
        columns = {leaf.name: leaf.type for leaf in leaves}
        present = {path for name in columns for path in with_parents(name)}
        job, idle = _without_idle_patterns(self._job, columns)
        for pattern in idle:
            self._warn(f"a batch of rows has no field that matches {show(pattern)}")
        absent = [name for name in self._wanted.names if name not in present]
        if not job.all_features():  # A feature that no row has gives empty records.
            job, absent = Job(features={_NOTHING: "bytes"}), [_NOTHING]
        shapes = {leaf.name: leaf.shape for leaf in leaves if leaf.shape}
        spec = resolve(job, columns | dict.fromkeys(absent, pa.null()), frozenset(), shapes)
        if not is_typed:
            _refuse_defaults_of_structs(job, columns)
            _refuse_defaults_of_parts(spec)
        return row, spec

    def _attempt(self, own: rows.Rows) -> Iterator[tuple[list[bytes], list[_Bad]]]:
        if own.elements and isinstance(own.elements[0], Mapping):
            _refuse_packed_globs(self._job)
        key = (own.batch.schema, own.elements is None)
        if key not in self._specs:
            self._specs[key] = self._resolve(*key)
        row_type, spec = self._specs[key]
        whole = rows.as_source(schemas.conformed(own.batch, row_type))
        for batch in portions(spec, whole, PORTION_BYTES):
            built = build(spec, Types(), Fitted(), batch)
            for line in inference.settle(spec, built.types, built.types).warnings:
                self._warn(line)
            framed = encode(
                batch.rows, built.features, built.feature_lists if self._job.feature_lists else None
            )
            faults = [*built.faults, *oversize_faults(framed, self._job.max_record_size)]
            first = {row: fault for fault in reversed(faults) for row in fault.rows.tolist()}
            places = batch.lines()
            bad = [
                _Bad(int(places[row]), f"{where}{fault.explain(row)}", _spelt(batch, fault, row))
                for row, fault in sorted(first.items(), key=lambda pair: pair[0])
                for where in [f"column {show(fault.column)}: " if fault.column else ""]
            ]
            yield select(framed, good_rows(batch.rows, faults)).payloads().to_pylist(), bad

    def _again(self, own: rows.Rows, bad: list[_Bad]) -> Iterator[Encoded]:
        """A row may be bad only beside others, as a date is among numbers. So each is tried
        again among its like."""

        def kind(one: _Bad) -> Hashable:
            element = own.elements and python_values.fields_of(own.elements[one.place])
            read = {n: v for n, v in (element or {}).items() if self._wanted.reads(str(n), True)}
            return one.spelling, python_values.likeness(read)

        for group in _grouped(bad, kind):
            places = [one.place for one in group]
            if len(group) == len(own.batch):
                yield [], [rows.Unfit(own.element(one.place), one.reason) for one in group]
            elif own.elements:
                yield from self._encode([own.elements[place] for place in places])
            else:
                yield from self._encode(
                    [pa.concat_batches([own.batch.slice(p, 1) for p in places])]
                )

    def _encode(self, elements: Sequence[Any]) -> Iterator[Encoded]:
        for item in rows.to_arrow(elements, self._wanted):
            if isinstance(item, rows.Refused):
                yield [], [item.as_unfit()]
                continue
            for records, bad in self._attempt(item) if len(item.batch) else ():
                yield records, []
                yield from self._again(item, bad)

    def encode(self, elements: Sequence[Any]) -> Iterator[Encoded]:
        """The serialized records and the bad rows, a batch at a time."""
        for group in _grouped(elements, _paths) if self._minds_fields else [elements]:
            yield from self._encode(group)
