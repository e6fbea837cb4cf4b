"""Reads the header or footer of every file, and puts the files together as one table."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord import storage
from beam_tfrecord.errors import DataError, Hint, Note, count, show, show_some
from beam_tfrecord.inputs import files, names
from beam_tfrecord.inputs.csv import sniff
from beam_tfrecord.inputs.csv.sniffer import Sniffer
from beam_tfrecord.inputs.model import Found, SourceFile
from beam_tfrecord.inputs.parquet import footer
from beam_tfrecord.job.model import Input
from beam_tfrecord.storage import Entry
from beam_tfrecord.storage.scope import ThreadPool as ThreadPoolExecutor
from beam_tfrecord.table import leaves
from beam_tfrecord.table.batch import Batch
from beam_tfrecord.table.leaves import Leaf
from beam_tfrecord.table.memory import unfit

_REMOTE_THREADS = 32
_LOCAL_THREADS = 4
_MOST_NOTES = 20

_Result = TypeVar("_Result")


class _Layout(NamedTuple):
    """The columns that some files share, and the first such file."""

    file: SourceFile
    typed: tuple[Leaf, ...]


@dataclass(frozen=True)
class Table:
    """All input files as one table.

    Attributes:
        columns: Every column, in order of first appearance, with the type of one file that has it.
        untyped: The columns that are text still to be parsed, in some file.
        shapes: Of the fixed-size lists and tensors, which are delivered as one flat list.
        notes: What was detected, guessed, renamed or skipped.
    """

    files: tuple[SourceFile, ...]
    columns: dict[str, pa.DataType]
    untyped: frozenset[str]
    shapes: dict[str, tuple[int, ...]]
    notes: tuple[str, ...]
    layouts: tuple[_Layout, ...] = dataclasses.field(repr=False)

    def empty_batches(self, columns: Iterable[str]) -> list[Batch]:
        """A batch of no rows for each distinct schema."""
        wanted = set(columns)
        batches = []
        for file, typed in self.layouts:
            types = {leaf.name: leaf.type for leaf in typed}
            held = [name for name in file.columns if name in wanted]
            batch = Batch(
                columns={name: pa.nulls(0, types.get(name, pa.string())) for name in held},
                rows=0,
                path=file.entry.path,
                lines=np.empty(0, np.int64).copy,
                untyped=frozenset(held) - set(types),
                from_folders=frozenset(name for name, _ in file.folders if name in wanted),
                delimiter=file.dialect.syntax.delimiter if file.dialect else None,
            )
            batches.append(batch)
        return batches


def _fetch(entry: Entry, input: Input, limit_bytes: int) -> sniff.Head | bytes:
    """The head of a CSV file, or the tail of a Parquet file."""
    if not entry.size:
        return sniff.Head(b"", True, None, None, False, 0)
    with storage.open_read(entry.path, entry.size) as file:
        if input.format == "parquet":
            return footer.read_tail(file, entry)
        if not input.format and files.is_named_as_parquet(entry.path):
            try:
                return footer.read_tail(file, entry)
            except DataError as error:
                hint = Hint("if it is CSV:", "input.format", "csv")
                raise DataError(error.message, hint) from None
        first = file.read(sniff.HEAD_BYTES)
        if not input.format and footer.START.match(first):
            return footer.read_tail(file, entry)
        return sniff.read_head(file, first, entry, input.csv, limit_bytes)


def _in_order(
    pool: ThreadPoolExecutor, ahead: int, work: Callable[[Entry], _Result], entries: Sequence[Entry]
) -> Iterator[_Result]:
    """Does the work only a little ahead of the caller.

    The caller owns the pool: a generator that joined threads could deadlock when it is collected.
    """
    pending: deque[Future[_Result]] = deque()
    for entry in entries:
        pending.append(pool.submit(work, entry))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _Prober:
    """Takes in file after file, and keeps one copy of whatever they share."""

    def __init__(self, input: Input, paths: files.Paths, max_record_size: int) -> None:
        self._input = input
        self._paths = paths
        self._max_record_size = max_record_size
        self._sniffer = Sniffer(input.csv, max_record_size)
        self._schemas: deque[tuple[pa.Schema, footer.Schema]] = deque(maxlen=8)
        self.layouts: dict[object, _Layout] = {}
        self.noted: dict[str, list[str]] = {}

    def add(self, found: Found, fetched: sniff.Head | bytes) -> SourceFile:
        path = found.entry.path
        null_values = self._input.csv.null_values
        file = SourceFile(*found, (), 0, self._max_record_size, null_values)
        typed: tuple[Leaf, ...] = ()
        if isinstance(fetched, sniff.Head):
            dialect, has_rows, notes = self._sniffer.sniff(fetched, path)
            weight = max(1, fetched.size_bytes - dialect.start) if has_rows else 0
            file = dataclasses.replace(file, columns=dialect.names, weight=weight, dialect=dialect)
        else:
            with footer.explained(path):
                reader = footer.open_tail(fetched)
                typed, _, notes = self._schema(reader, path)
                groups = footer.row_groups(reader.metadata)
            weight = sum(group.weight for group in groups)
            columns = tuple(leaf.name for leaf in typed)
            file = dataclasses.replace(file, columns=columns, weight=weight, row_groups=groups)
        for note in notes:
            self.noted.setdefault(note, []).append(path)
        file = self._with_folders(file) if "=" in path and file.columns else file
        delimiter = file.dialect and file.dialect.syntax.delimiter
        key = (file.columns, id(typed), delimiter, len(file.folders), bool(file.weight))
        layout = self.layouts.setdefault(key, _Layout(file, typed))
        return dataclasses.replace(file, columns=layout.file.columns)

    def _schema(self, reader: pq.ParquetReader, path: str) -> footer.Schema:
        arrow = reader.schema_arrow
        for known, schema in self._schemas:
            if known.equals(arrow):
                return schema
        schema = footer.schema_of(reader, path)
        own = tuple(leaf for leaf in schema.leaves if leaf.name != unfit.COLUMN)
        schema = schema._replace(leaves=own)
        self._schemas.appendleft((arrow, schema))
        return schema

    def _with_folders(self, file: SourceFile) -> SourceFile:
        values = self._paths.folder_values(file.entry.path)
        for name in [name for name in values if name in file.columns]:
            del values[name]
            note = f"column {show(name)} is read from the file, not from its folder's name"
            self.noted.setdefault(note, []).append(file.entry.path)
        folders = tuple((k, None if v in file.null_values else v) for k, v in values.items())
        return dataclasses.replace(file, columns=(*file.columns, *values), folders=folders)


def _check_headers(sources: Sequence[SourceFile], input: Input) -> None:
    """Refuses files with a header beside files with none, whose columns would not line up."""
    first = {f.dialect.header: f for f in reversed(sources) if f.dialect and f.weight}
    if len(first) < 2 or input.csv.column_names:
        return
    headed, bare = (storage.display(first[header].entry.path) for header in (True, False))
    columns = first[True].columns[: len(first[True].columns) - len(first[True].folders)]
    raise DataError(
        f"{headed} seems to have a header, and {bare} none",
        Hint("if the columns are the same:", "input.csv.column_names", list(columns)),
        Hint("if every file has a header:", "input.csv.header", True),
        Hint("if none has:", "input.csv.header", False),
    )


def _check_strangers(sources: Sequence[SourceFile], paths: files.Paths) -> None:
    """Refuses a file such as notes.txt that has nothing in common with the tables beside it."""
    tables = {id(f.columns): f for f in sources if files.is_named_as_table(f.entry.path)}
    known = {name for file in tables.values() for name in file.columns}
    for file in sources if known else ():
        path = file.entry.path
        own = file.columns[: len(file.columns) - len(file.folders)]
        vouched = id(file.columns) in tables or paths.is_asked_for(path)
        if file.weight and not vouched and known.isdisjoint(own):
            example = storage.name(next(iter(tables.values())).entry.path)
            raise DataError(
                f"{storage.display(path)} has no column in common with the tables beside it",
                f"to leave it out, name the tables by a glob: *.{example.rpartition('.')[2]}",
                "to read it, name it as an input of its own",
            )


def _union(layouts: Iterable[_Layout]) -> tuple[dict[str, pa.DataType], dict[str, tuple[int, ...]]]:
    """The type of each column, and the shapes on which all files agree."""
    columns: dict[str, pa.DataType] = {}
    origins: dict[str, str] = {}
    shapes: dict[str, tuple[int, ...] | None] = {}
    for file, typed in layouts:
        by_name = {leaf.name: leaf for leaf in typed}
        for name in file.columns:
            leaf = by_name.get(name) or Leaf(name, pa.string())
            known = columns.setdefault(name, leaf.type)
            if pa.types.is_null(leaf.type) or (name in origins and not file.weight):
                continue
            if name not in origins:
                columns[name], shapes[name] = leaf.type, leaf.shape
                origins |= {name: file.entry.path} if file.weight else {}
            elif leaves.list_depth(known) != leaves.list_depth(leaf.type):
                raise DataError(
                    f"column {show(name)} is {known} in {storage.display(origins[name])} but "
                    f"{leaf.type} in {storage.display(file.entry.path)}; lists must be equally "
                    "deep in every file"
                )
            elif shapes[name] != leaf.shape:
                shapes[name] = None
    return columns, {name: shape for name, shape in shapes.items() if shape}


def _notes(noted: Mapping[str, list[str]]) -> list[str]:
    notes: list[str] = []
    for note, paths in list(noted.items())[:_MOST_NOTES]:
        others = f" and {count(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
        notes.append(Note(f"{storage.display(paths[0])}{others}: ", note))
    if len(noted) > _MOST_NOTES:
        notes.append(f"and {count(len(noted) - _MOST_NOTES, 'more note')} on single files")
    return notes


def probe(found: Sequence[Found], input: Input, max_record_size: int) -> Table:
    """Looks at the start or the end of each file. Those that are plainly no tables are left out."""
    paths = files.Paths(input)
    bystanders = {item.entry.path for item in found if paths.is_bystander(item.entry.path)}
    found = [item for item in found if item.entry.path not in bystanders]
    prober = _Prober(input, paths, max_record_size)
    entries = [item.entry for item in found]
    remote = any(storage.is_remote(entry.path) for entry in entries)
    threads = _REMOTE_THREADS if remote else _LOCAL_THREADS
    with ThreadPoolExecutor(threads) as pool:
        fetched = _in_order(pool, 2 * threads, lambda e: _fetch(e, input, max_record_size), entries)
        sources = tuple(map(prober.add, found, fetched))
    _check_strangers(sources, paths)
    _check_headers(sources, input)
    layouts = tuple(layout for layout in prober.layouts.values() if layout.file.columns)
    columns, shapes = _union(layouts)
    names.check_width(len(columns), sources[-1].entry.path if sources else "")
    untyped = frozenset(name for file, typed in layouts for name in file.columns[len(typed) :])
    notes = _notes(prober.noted)
    if from_folders := dict.fromkeys(name for file, _ in layouts for name, _ in file.folders):
        notes.append(f"columns taken from folder names: {show_some(from_folders)}")
    if bystanders:
        skipped = show_some(map(storage.display, sorted(bystanders)), 3)
        notes.append(f"skipped, as the name is not that of a table or starts with _: {skipped}")
    return Table(sources, columns, untyped, shapes, tuple(notes), layouts)
