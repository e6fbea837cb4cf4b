"""A program's own rows (dicts, Rows, NamedTuples, dataclasses) as Arrow batches."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import DataError, show
from beam_tfrecord.sources.model import Batch
from beam_tfrecord.sources.parquet import leaves

_NONE = type(None)
# Arrow would join other mixes too, but not exactly: it cuts a datetime down to a date.
_SAFE_MIXES = ({int, float}, {str, bytes}, {list, tuple})


class Rows(NamedTuple):
    """A batch, with the elements that it was made of; None if it came as a batch."""

    batch: pa.RecordBatch
    elements: Sequence[Any] | None = None

    def element(self, row: int) -> Any:
        return self.elements[row] if self.elements else self.batch.slice(row, 1).to_pylist()[0]


class Unfit(NamedTuple):
    """A bad row on its way to a program."""

    element: Any
    reason: str


class _Mixed(Exception):
    pass


def _fields(element: Any) -> Mapping[str, Any]:
    if isinstance(element, Mapping):
        return element
    if hasattr(element, "_asdict"):
        return element._asdict()  # type: ignore[no-any-return]
    if dataclasses.is_dataclass(element):
        return {field.name: getattr(element, field.name) for field in dataclasses.fields(element)}
    raise DataError(
        "expected a dict, Row, NamedTuple or Arrow batch, "
        f"not the {type(element).__name__} {show(element)}"
    )


def size_of(element: Any) -> int:
    """Roughly the bytes of an element, to fill batches by."""
    if isinstance(element, pa.RecordBatch | pa.Table):
        return int(element.nbytes) + 1
    if isinstance(element, bytes):
        return len(element) + 64
    if hasattr(element, "ByteSize"):
        return int(element.ByteSize()) + 64
    sizes = (
        value.nbytes
        if isinstance(value, np.ndarray)
        else len(value)
        if isinstance(value, str | bytes)
        else 8 * len(value)
        if isinstance(value, list | tuple)
        else 0
        for value in _fields(element).values()
    )
    return 64 + sum(size + 32 for size in sizes)


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {_NONE}
    if len(kinds) > 1 and kinds not in _SAFE_MIXES:
        raise _Mixed("its values are of different types")
    if kinds == {np.ndarray}:
        values = [value if value is None else value.ravel() for value in values]
    try:
        return pa.array(values)
    except OverflowError:
        if kinds != {int}:
            raise
        return pa.array([value if value is None else str(value) for value in values])


def _batches(
    elements: Sequence[Any], rows: Sequence[Mapping[str, Any]], names: Sequence[str]
) -> Iterator[Rows | Unfit]:
    columns = {}
    for name in names:
        try:
            columns[str(name)] = _column([row.get(name) for row in rows])
        except (_Mixed, pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            if len(rows) == 1:
                yield Unfit(elements[0], f"column {show(name)}: {show(rows[0][name])}: {error}")
                return
            # Rows whose values are of one type convert together; failing that, halves may.
            parts = collections.defaultdict(list)
            for place, row in enumerate(rows):
                parts[type(row.get(name))].append(place)
            half = len(rows) // 2
            halves = [list(range(half)), list(range(half, len(rows)))]
            for part in parts.values() if len(parts) > 1 else halves:
                yield from _batches([elements[p] for p in part], [rows[p] for p in part], names)
            return
    yield Rows(pa.record_batch(columns or {"": pa.nulls(len(rows))}), elements)


def to_arrow(elements: Sequence[Any], is_wanted: Callable[[str], bool]) -> Iterator[Rows | Unfit]:
    """Only the wanted fields are converted, so the others may hold anything."""
    plain = []
    for element in elements:
        if isinstance(element, pa.RecordBatch | pa.Table):
            kept = element.select(
                [n for n, name in enumerate(element.schema.names) if is_wanted(name)]
            )
            yield from map(Rows, kept.to_batches() if isinstance(kept, pa.Table) else [kept])
        else:
            plain.append(element)
    if plain:
        rows = [_fields(element) for element in plain]
        names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, rows)) for name in keys)
        yield from _batches(plain, rows, [name for name in names if is_wanted(str(name))])


def as_source(batch: pa.RecordBatch) -> tuple[Batch, dict[str, tuple[int, ...]]]:
    """The batch as a Parquet file of it would be read, and the shapes of its tensors."""
    columns, shapes = {}, {}
    for field, array in zip(batch.schema, batch.columns, strict=True):
        for leaf, values in zip(
            leaves.of_type(field.name, field.type), leaves.of_array(array), strict=True
        ):
            columns[leaf.name] = values
            if leaf.shape:
                shapes[leaf.name] = leaf.shape
    return Batch(columns, len(batch), "", lambda: np.arange(len(batch))), shapes
