"""Decoded columns as Arrow arrays, with the types and shapes that the source had."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from beam_tfrecord.codec.decode import Array, Decoded, Texts
from beam_tfrecord.codec.encode import Offsets
from beam_tfrecord.dataset.read.fields import Field, column_of, filled_cells, spread
from beam_tfrecord.errors import DataError, show
from beam_tfrecord.features.description import FeatureInfo
from beam_tfrecord.table.arrays import bitmap, from_numpy

Restore = Callable[[Array | Texts, FeatureInfo], pa.Array]

PER_DAY = {"day": 1, "s": 86_400, "ms": 86_400_000, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def _times(values: Array, info: FeatureInfo) -> pa.Array:
    unit = info.unit or "us"
    if info.meaning == "date" or (info.meaning == "timestamp" and unit == "day"):
        return from_numpy(values // PER_DAY[unit]).cast(pa.int32()).view(pa.date32())
    if unit == "day":
        values, unit = values * PER_DAY["s"], "s"
    array = from_numpy(values)
    if info.meaning == "time" and unit in ("s", "ms"):
        return array.cast(pa.int32()).view(pa.time32(unit))
    if info.meaning == "time":
        return array.view(pa.time64(unit))
    return array.view(
        pa.duration(unit) if info.meaning == "duration" else pa.timestamp(unit, info.zone)
    )


def restore(values: Array | Texts, info: FeatureInfo) -> pa.Array:
    """Flat values as what they stand for."""
    if isinstance(values, Texts):
        return values.to_arrow().cast(pa.string() if info.meaning == "text" else pa.binary())
    if info.type != "int64" or info.meaning in (None, "uint64"):
        return from_numpy(values)
    if info.meaning != "bool":
        return _times(values, info)
    if (values >> 1).any():
        raise pa.ArrowInvalid("a value is neither 0 nor 1")
    return from_numpy(values).cast(pa.bool_())


def _validity(filled: Offsets, total: int) -> pa.Buffer | None:
    if len(filled) == total:
        return None
    valid = np.zeros(total, bool)
    valid[filled] = True
    return bitmap(valid)


def _lists(values: pa.Array, offsets: Offsets, validity: pa.Buffer | None) -> pa.Array:
    buffers = [validity, from_numpy(offsets).cast(pa.int32()).buffers()[1]]
    return pa.Array.from_buffers(
        pa.list_(values.type), len(offsets) - 1, buffers, children=[values]
    )


def _shaped(values: pa.Array, shape: Sequence[int], filled: Offsets, total: int) -> pa.Array:
    for size in reversed(shape):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    if len(filled) == total:
        return values
    places = np.zeros(total, np.int64)
    places[filled] = np.arange(len(filled))
    buffers = [_validity(filled, total), pa.py_buffer(places)]
    return values.take(pa.Array.from_buffers(pa.int64(), total, buffers))


def to_column(field: Field, decoded: Decoded, leaves: Restore = restore) -> pa.Array:
    """A row for each record, null where it lacks the feature."""
    column, records = column_of(field, decoded), decoded.records
    try:
        cells = leaves(column.values, field.info)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"{show(field.name)} cannot be read as {field.info.meaning}: {error}"
        ) from None
    if field.info.shape is not None:
        cells = _shaped(cells, field.info.shape, *filled_cells(column, records))
    elif field.is_list:
        cells = _lists(cells, column.cells, None)
    if field.info.shape is not None and not field.is_list:
        return cells
    offsets = column.cells if column.steps is None else column.steps
    return _lists(cells, spread(offsets, column.rows, records), _validity(column.rows, records))


def to_batch(
    fields: Sequence[Field], decoded: Decoded, leaves: Restore = restore
) -> pa.RecordBatch:
    if not fields:  # A batch with no columns still has its rows.
        rows = pa.Array.from_buffers(pa.struct([]), decoded.records, [None], children=[])
        return pa.RecordBatch.from_struct_array(rows)
    columns = [to_column(field, decoded, leaves) for field in fields]
    return pa.RecordBatch.from_arrays(columns, [field.name for field in fields])


def schema_of(fields: Sequence[Field]) -> pa.Schema:
    return to_batch(fields, Decoded(0, False, {}, {})).schema
