"""Features whose columns a batch lacks. All their rows are alike, so one is made and remembered."""

import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.table import arrays
from beam_tfrecord.table.columns import TypedColumns


def one_row(table: TypedColumns) -> TypedColumns:
    """A table like this one, with one row and no column."""
    batch = dataclasses.replace(table.batch, columns={}, rows=1, untyped=frozenset())
    return TypedColumns(table.spec, table.types, batch)


class Row(NamedTuple):
    """One row of a feature. Those with the same `likeness` are equal.

    A feature that is only tallied has no `values`, since a default is not fitted on.
    """

    values: pa.Array | None
    likeness: Hashable = None

    @staticmethod
    def of(values: pa.Array | None) -> "Row":
        if values is None:
            return Row(None)
        return Row(values, (str(values.type), bytes(pa.record_batch([values], [""]).serialize())))


class Repeats:
    """Rows repeated to the length of a batch. Equal rows share one array."""

    def __init__(self, rows: int) -> None:
        self._picks = np.zeros(rows, np.int64)
        self._known: dict[Hashable, pa.Array] = {}

    def of(self, row: Row) -> pa.Array:
        if (known := self._known.get(row.likeness)) is None:
            known = self._known[row.likeness] = arrays.take(row.values, self._picks)
        return known
