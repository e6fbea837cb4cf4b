"""Encodes a program's own rows as they come, with no dataset around them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from beam_tfrecord.codec.encode import encode
from beam_tfrecord.errors import JobError, printable, show, suggest
from beam_tfrecord.features import inference
from beam_tfrecord.features.build import build, portions
from beam_tfrecord.features.fitting import Fitted
from beam_tfrecord.features.inference import Types
from beam_tfrecord.features.selection import packed_entries
from beam_tfrecord.features.spec import Spec, resolve
from beam_tfrecord.job.feature import Feature
from beam_tfrecord.job.model import Csv, Input, Job
from beam_tfrecord.sources import rows
from beam_tfrecord.sources.parquet.leaves import Leaf
from beam_tfrecord.writing.conversion import PORTION_BYTES, oversize_faults, select
from beam_tfrecord.writing.rejects import good_rows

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


def _is_glob(entry: str) -> bool:
    return any(mark in entry for mark in "*?[")


def _named_columns(job: Job) -> tuple[list[str], bool]:
    """The columns that the job names, and whether it may take others too."""
    names, is_open = [], job.features is None or job.other_columns == "keep"
    for section in (job.features, job.feature_lists):
        for name, feature in (section or {}).items():
            for column in packed_entries(feature) or [feature.column or name]:
                is_pattern = _is_glob(column)
                names += [] if is_pattern else [column]
                is_open |= is_pattern
    if job.group:
        names += [*job.group.key, *(name for name, _ in job.group.order())]
    if job.split:
        names += [*(job.split.key or ()), *filter(None, [job.split.column])]
    return names, is_open


def field_filter(job: Job, everything: bool = False) -> Callable[[str], bool]:
    """Tells whether the job may read a field of a row, or something inside it."""
    names, is_open = _named_columns(job)
    fields = {name[:end] for name in names for end, mark in enumerate(f"{name}.") if mark == "."}
    return (lambda _: True) if is_open or everything else fields.__contains__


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
        for entry in filter(_is_glob, packed_entries(feature)):
            raise JobError(
                f"columns: the glob {show(entry)} has no fixed order in rows that are dicts",
                "list the columns by name",
            )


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
        self._specs: dict[pa.Schema, Spec] = {}
        self._warned: set[str] = set()

    def _warn(self, line: str) -> None:
        if line not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(line)
            logging.getLogger("beam_tfrecord").warning("%s", printable(line))

    def _spec(self, schema: pa.Schema, leaves: Sequence[Leaf]) -> Spec:
        if schema not in self._specs:
            columns = {leaf.name: leaf.type for leaf in leaves}
            shapes = {leaf.name: leaf.shape for leaf in leaves if leaf.shape}
            present = {
                name[:end] for name in columns for end, m in enumerate(f"{name}.") if m == "."
            }
            absent = {
                name: pa.null() for name in _named_columns(self._job)[0] if name not in present
            }
            for name in absent:
                self._warn(f"a batch of rows has no field {show(name)}{suggest(name, columns)}")
            self._specs[schema] = resolve(self._job, columns | absent, frozenset(), shapes)
        return self._specs[schema]

    def _encode(self, own: rows.Rows) -> Iterator[tuple[list[bytes], list[rows.Unfit]]]:
        if own.elements and isinstance(own.elements[0], Mapping):
            _refuse_packed_globs(self._job)
        whole, leaves = rows.as_source(own.batch)
        spec = self._spec(own.batch.schema, leaves)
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
            unfit = [
                rows.Unfit(own.element(int(places[row])), f"{where}{fault.explain(row)}")
                for row, fault in sorted(first.items(), key=lambda pair: pair[0])
                for where in [f"column {show(fault.column)}: " if fault.column else ""]
            ]
            yield select(framed, good_rows(batch.rows, faults)).payloads().to_pylist(), unfit

    def encode(self, elements: Sequence[Any]) -> Iterator[tuple[list[bytes], list[rows.Unfit]]]:
        """The serialized records and the bad rows, a batch at a time."""
        for item in rows.to_arrow(elements, field_filter(self._job)):
            if isinstance(item, rows.Unfit):
                yield [], [item]
            elif len(item.batch):
                yield from self._encode(item)
