"""Stores a program's own rows as Parquet in staging, where they are an input like any other."""

import collections
import functools
import uuid
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest
from beam_tfrecord.dataset.manifest import RecordType
from beam_tfrecord.errors import DataError, show
from beam_tfrecord.inputs.parquet import footer
from beam_tfrecord.job.draft import Draft
from beam_tfrecord.job.model import Job
from beam_tfrecord.plan.planner import output_of
from beam_tfrecord.run.driver import Deal, Work
from beam_tfrecord.run.model import RECORD, Site
from beam_tfrecord.table import leaves
from beam_tfrecord.table.memory import frames, python_values, rows, schemas, unfit
from beam_tfrecord.table.memory.wanted import Wanted
from beam_tfrecord.table.sources import with_parents

_ROW_GROUP_BYTES = 8 << 20
_FILE_BYTES = 32 << 20
_RECORD_TYPES: dict[str, RecordType] = {"Example": "example", "SequenceExample": "sequence_example"}


class StagedRows(NamedTuple):
    """A file of rows, or of `ready` records.

    Attributes:
        fields: Those of the fullest row, in order.
        record_types: Of the ready records that came as messages. Bytes may be of either.
    """

    file: storage.Entry
    schema: pa.Schema
    ready: bool
    fields: Sequence[str] = ()
    record_types: frozenset[RecordType] = frozenset()


def stored_for(job: Job) -> manifest.Manifest | None:
    """The dataset that the job appends to."""
    return manifest.load(output_of(job)) if job.output.mode == "append" else None


def wanted_by(job: Job) -> Wanted:
    """An append reads what its dataset does, whose stored job names each column."""
    if old := stored_for(job):
        return Wanted(Draft().update(old.job | {"mode": "append"}).finish())
    return Wanted(job)


def _store(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, folder: str, number: int = 0
) -> storage.Entry:
    path = storage.join(folder, f"{number:06}-{uuid.uuid4().hex}{storage.FROM_MEMORY}")
    try:
        with (
            storage.create(path) as file,
            pq.ParquetWriter(
                file, schema, compression="lz4", use_dictionary=False, write_statistics=False
            ) as writer,
        ):
            for batch in batches:
                group = len(batch) * _ROW_GROUP_BYTES // max(batch.nbytes, 1)
                writer.write_batch(batch, row_group_size=max(group, 1))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        odd = next((field for field in schema if not schemas.is_storable(field.type)), None)
        if odd is None:
            raise DataError(f"the rows hold values that no feature can take: {error}") from None
        raise DataError(
            f"column {show(odd.name)} has the type {odd.type}, of which no feature can be made",
            f"to leave it out: exclude=[{odd.name!r}]",
        ) from None
    entry = storage.stat(path)
    assert entry is not None
    return entry


def store_table(job: Job, table: Any, folder: str) -> storage.Entry:
    """Takes an Arrow table or a DataFrame."""
    schema, batches = frames.batches(table, wanted_by(job))
    return _store(batches, schema, folder)


def _is_ready(element: Any) -> bool:
    return isinstance(element, bytes) or hasattr(element, "SerializeToString")


class Stager:
    """Collects elements into files, one for each schema that they have."""

    def __init__(self, folder: str, wanted: Wanted) -> None:
        self._folder = folder
        self._wanted = wanted
        self._held: dict[tuple[pa.Schema, bool], list[pa.RecordBatch]] = {}
        self._held_bytes = 0
        self._files = 0
        self._fields: Sequence[str] = ()
        self._classes: set[str] = set()

    def _hold(self, own: rows.RowBatch, ready: bool = False) -> None:
        row = rows.storable(pa.struct(own.batch.schema), self._wanted)
        batch = schemas.conformed(own.batch, row)
        self._held.setdefault((batch.schema, ready), []).append(batch)
        self._held_bytes += batch.nbytes
        self._fields = python_values.fullest([self._fields, own.fields])

    def add(self, elements: Sequence[Any]) -> Iterator[StagedRows | rows.Unfit]:
        """A row that Arrow cannot hold is staged as a bad row, and also given back as it came."""
        if ready := list(filter(_is_ready, elements)):
            records = [
                each if isinstance(each, bytes) else each.SerializeToString(deterministic=True)
                for each in ready
            ]
            self._classes |= {type(each).__name__ for each in ready}
            batch = pa.record_batch({RECORD: pa.array(records, pa.large_binary())})
            self._hold(rows.RowBatch(batch, ()), ready=True)
        for item in rows.to_arrow([e for e in elements if not _is_ready(e)], self._wanted):
            if isinstance(item, rows.Refused):
                self._hold(item.as_marked(self._wanted))
                yield item.as_unfit()
            elif len(item.batch):
                self._hold(item)
        if self._held_bytes >= _FILE_BYTES:
            yield from self.flush()

    def flush(self) -> list[StagedRows]:
        held, self._held, self._held_bytes = self._held, {}, 0
        types = frozenset(_RECORD_TYPES[name] for name in self._classes & _RECORD_TYPES.keys())
        staged = []
        for (schema, ready), batches in held.items():
            file = _store([pa.concat_batches(batches)], schema, self._folder, self._files)
            staged.append(StagedRows(file, schema, ready, self._fields, types))
            self._files += 1
        return staged


def _united(kinds: Iterable[pa.StructType], fields: Sequence[str]) -> pa.StructType:
    """A row with every field. The fullest struct gives the order of those inside it."""
    ranked = sorted(kinds, key=lambda kind: (len(schemas.leaves_of(kind)), str(kind)))
    whole = functools.reduce(schemas.completed, ranked)
    types = {field.name: field.type for field in whole if field.name != unfit.COLUMN}
    return pa.struct((name, types[name]) for name in schemas.in_order(types, fields))


def _with_named(whole: pa.StructType, wanted: Wanted, appends: bool) -> pa.StructType:
    """Adds the fields that the job names below one that was only ever missing.

    For an append, which has its columns already, also those that a struct lacks.
    """
    found = {leaf.name: leaf.type for leaf in schemas.leaves_of(whole)}
    known = {path for name in found for path in with_parents(name)}
    blank = {name for name, kind in found.items() if schemas.is_blank(kind)}
    for name in wanted.names:
        parents = known.intersection(with_parents(name))
        is_open = parents and (appends or parents & blank) and parents.isdisjoint(wanted.names)
        if is_open and name not in known:
            whole = schemas.with_path(whole, name.split("."))
    return whole


def _clashing(kinds: Iterable[pa.StructType], wanted: Wanted) -> set[str]:
    """The unread columns that nest otherwise in some rows than in others. No read one may."""
    depths: dict[str, dict[int, pa.DataType]] = collections.defaultdict(dict)
    for leaf in (leaf for kind in kinds for leaf in schemas.leaves_of(kind)):
        if not pa.types.is_null(leaf.type):
            depths[leaf.name].setdefault(leaves.list_depth(leaf.type), leaf.type)
    clashing = {name: found for name, found in depths.items() if len(found) > 1}
    for name, found in clashing.items():
        if wanted.reads(name, has_fields=False):
            raise DataError(
                f"column {show(name)} is {found[min(found)]} in some rows but "
                f"{found[max(found)]} in others; lists must be equally deep in every row"
            )
    return set(clashing)


class _Layout(NamedTuple):
    """The fields of all rows together, and the `unread` ones among them that are left blank."""

    whole: pa.StructType
    unread: Set[str]

    def of(self, schema: pa.Schema) -> pa.StructType:
        full = schemas.completed(pa.struct(schema), self.whole)
        return schemas.blanked(full, lambda path, _: path in self.unread)


def _columns(staged: StagedRows) -> Iterator[pa.ChunkedArray]:
    with storage.open_read(staged.file.path, staged.file.size) as file:
        plain = footer.without_arrow_types(footer.read_tail(file, staged.file))
        usual, loose = pq.ParquetFile(file), pq.ParquetFile(file, metadata=plain)
        for place, field in enumerate(staged.schema):
            # Arrow fails on a missing fixed-size list, so such columns are read as plain lists.
            if any(leaf.declared for leaf in leaves.of_type(field.name, field.type)):
                yield loose.reader.read_column(place).cast(field.type)
            else:
                yield usual.reader.read_column(place)


def _aligned(site: Site, layout: _Layout | None, staged: StagedRows) -> StagedRows:
    if staged.ready or not layout or layout.of(staged.schema) == pa.struct(staged.schema):
        return staged
    table = pa.table(list(_columns(staged)), names=staged.schema.names)
    row = layout.of(table.schema)
    batches = (schemas.conformed(batch, row) for batch in table.to_batches())
    number = int(storage.name(staged.file.path).partition("-")[0])
    return staged._replace(file=_store(batches, pa.schema(row), str(site.staging), number))


def align(job: Job, state: Any, staged: Sequence[StagedRows]) -> Deal:
    """A step that gives all files the same fields, so that no row depends on its neighbours."""
    layout = None
    if kinds := {pa.struct(one.schema) for one in staged if not one.ready}:
        wanted = wanted_by(job)
        whole = _united(kinds, python_values.fullest(one.fields for one in staged))
        whole = _with_named(whole, wanted, appends=stored_for(job) is not None)
        layout = _Layout(whole, _clashing((schemas.completed(k, whole) for k in kinds), wanted))
    return Deal(state, [Work(_aligned, one) for one in staged], layout)


def declared_for(job: Job, staged: Sequence[StagedRows]) -> Job:
    """The job, with `feature_lists` set if its ready records are SequenceExamples.

    One that has no lists is an Example too, so an append goes by its dataset.
    """
    types = {kind for one in staged for kind in one.record_types}
    if old := stored_for(job):
        are_sequences = old.record_type == "sequence_example" and types != {"example"}
    else:
        are_sequences = "sequence_example" in types
    if not are_sequences or not any(one.ready for one in staged):
        return job
    return job.model_copy(update={"feature_lists": job.feature_lists or {}})
