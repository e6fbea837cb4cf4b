"""The passes that give all rows from memory the same fields."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, show
from beam_tfrecord.inputs.parquet import footer
from beam_tfrecord.run.context import RunContext
from beam_tfrecord.run.passes.base import Pass, Tasks
from beam_tfrecord.run.stager import AwaitedRows, StagedRows, store, stored_for, wanted_by
from beam_tfrecord.table import leaves
from beam_tfrecord.table.memory import python_values, schemas, unfit
from beam_tfrecord.table.sources import Wanted, with_parents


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


class _AllFields(NamedTuple):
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


class CollectRows(Pass):
    """Takes the files that a pipeline's bundles have staged."""

    has_tasks = False

    def combine(
        self, ctx: RunContext, state: AwaitedRows, results: Sequence[StagedRows]
    ) -> AwaitedRows:
        return state._replace(staged=results)


class AlignRows(CollectRows):
    """Stores again the files that lack fields, so that no row depends on its neighbours."""

    has_tasks = True

    def tasks(self, ctx: RunContext, state: AwaitedRows) -> Tasks:
        job, staged = state.job, state.staged
        layout = None
        if kinds := {pa.struct(one.schema) for one in staged if not one.ready}:
            wanted = wanted_by(job)
            whole = _united(kinds, python_values.fullest(one.fields for one in staged))
            whole = _with_named(whole, wanted, appends=stored_for(job) is not None)
            layout = _AllFields(
                whole, _clashing((schemas.completed(k, whole) for k in kinds), wanted)
            )
        return Tasks(staged, layout)

    def work(self, ctx: RunContext, layout: _AllFields | None, staged: StagedRows) -> StagedRows:
        if staged.ready or not layout or layout.of(staged.schema) == pa.struct(staged.schema):
            return staged
        table = pa.table(list(_columns(staged)), names=staged.schema.names)
        row = layout.of(table.schema)
        batches = (schemas.conformed(batch, row) for batch in table.to_batches())
        number = int(storage.name(staged.file.path).partition("-")[0])
        return staged._replace(file=store(batches, pa.schema(row), ctx.staging, number))
