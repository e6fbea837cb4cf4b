"""A program's own rows (dicts, Rows, NamedTuples, dataclasses) as Arrow batches."""

import collections
import dataclasses
import datetime
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import DataError, show
from beam_tfrecord.sources.model import Batch
from beam_tfrecord.sources.parquet import leaves

_NONE = type(None)
_PLAIN = {_NONE, bool, int, float, str, bytes, list, tuple, dict}
_PANDAS_GAPS = ("NAType", "NaTType")
# Arrow would join other mixes too, but not exactly: it cuts a datetime down to a date.
_SAFE_MIXES = ({int, float, np.int64, np.float64}, {str, bytes}, {list, tuple})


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


def _kind(value: Any) -> Any:
    is_aware = isinstance(value, datetime.datetime) and value.tzinfo is not None
    return "aware" if is_aware else type(value)


def _check_mix(values: Sequence[Any]) -> None:
    kinds = set(map(type, values)) - {_NONE}
    if any(issubclass(kind, datetime.datetime) for kind in kinds):
        kinds = set(map(_kind, values)) - {_NONE}
    if len(kinds) > 1 and not any(kinds <= safe for safe in _SAFE_MIXES):
        raise _Mixed("its values are of different types")
    if kinds & {list, tuple}:
        _check_mix(list(itertools.chain.from_iterable(filter(None, values))))
    elif kinds == {dict}:
        for key in {key for value in filter(None, values) for key in value}:
            _check_mix([value.get(key) for value in filter(None, values)])


def _unwrapped(value: Any) -> Any:
    """What Arrow would misread of NumPy's and pandas' values, in a form that it reads."""
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if np.ma.isMaskedArray(value) else value.ravel()
    return None if type(value).__name__ in _PANDAS_GAPS else value


def _column(values: list[Any]) -> pa.Array:
    if set(map(type, values)) - _PLAIN:
        values = list(map(_unwrapped, values))
        if fine := next((value for value in values if getattr(value, "nanosecond", 0)), None):
            _check_mix(values)
            return pa.array(values, pa.timestamp("ns", "UTC" if fine.tzinfo else None))
    _check_mix(values)
    try:
        return pa.array(values)
    except OverflowError:
        if set(map(type, values)) - {int, _NONE}:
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
                parts[_kind(row.get(name))].append(place)
            half = len(rows) // 2
            halves = [list(range(half)), list(range(half, len(rows)))]
            for part in parts.values() if len(parts) > 1 else halves:
                yield from _batches([elements[p] for p in part], [rows[p] for p in part], names)
            return
    yield Rows(
        pa.record_batch(columns or {"": pa.nulls(len(rows))}).select(list(columns)), elements
    )


def _with_blanks(batch: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    columns = [*batch.columns, *[pa.nulls(len(batch))] * len(names)]
    return pa.record_batch(columns, names=[*batch.schema.names, *names]) if names else batch


def to_arrow(elements: Sequence[Any], is_wanted: Callable[[str], bool]) -> Iterator[Rows | Unfit]:
    """Fields that are not wanted may hold anything. Only their names are kept, to suggest."""
    plain = []
    for element in elements:
        if not isinstance(element, pa.RecordBatch | pa.Table):
            plain.append(element)
            continue
        names = element.schema.names
        kept = element.select([place for place, name in enumerate(names) if is_wanted(name)])
        for batch in kept.to_batches() if isinstance(kept, pa.Table) else [kept]:
            yield Rows(_with_blanks(batch, [name for name in names if not is_wanted(name)]))
    if plain:
        rows = [_fields(element) for element in plain]
        names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, rows)) for name in keys)
        others = [str(name) for name in names if not is_wanted(str(name))]
        for item in _batches(plain, rows, [name for name in names if is_wanted(str(name))]):
            if isinstance(item, Rows):
                item = item._replace(batch=_with_blanks(item.batch, others))
            yield item


def as_source(batch: pa.RecordBatch) -> tuple[Batch, list[leaves.Leaf]]:
    """The batch as a Parquet file of it would be read, and what its columns are."""
    found = [leaf for field in batch.schema for leaf in leaves.of_type(field.name, field.type)]
    values = (leaf for array in batch.columns for leaf in leaves.of_array(array))
    columns = {leaf.name: array for leaf, array in zip(found, values, strict=True)}
    return Batch(columns, len(batch), "the rows", lambda: np.arange(len(batch))), found
