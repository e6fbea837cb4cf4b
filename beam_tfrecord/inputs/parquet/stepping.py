"""Reads row groups a step at a time, and gives each step in parts of about a batch's bytes.

Where steps and parts end shows in the output, so it does not depend on how they are read. A step
is usually decoded whole and then divided. Where it might be too large for that, a scout goes
through it a few rows at a time, keeping only their sizes, and each part is decoded by itself.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_tfrecord.inputs.parquet import outlook, sizes
from beam_tfrecord.inputs.parquet.decoding import DecodedRows, Decoder, OpenFile
from beam_tfrecord.table.leaves import Leaf

_HELD_READS = 256  # The scout measures so many reads together...
_HELD_BYTES = 1 << 20  # ...or this much.

# Its parts, to be read before the next; the bytes of a row.
Step = tuple[Iterator[DecodedRows], float]


def _part(rows: DecodedRows, part: range) -> DecodedRows:
    if len(part) == rows.size:
        return rows
    return DecodedRows(
        {name: array.slice(part.start, len(part)) for name, array in rows.columns.items()},
        len(part),
        {row - part.start: name for row, name in rows.out_of_range.items() if row in part},
    )


class _Scouted:
    """Decoders that are kept in step: two of the uneven leaves, and one of any others."""

    def __init__(
        self, file: OpenFile, run: list[int], chosen: Mapping[int, Leaf], doubts: dict[int, float]
    ) -> None:
        self._names = [leaf.name for leaf in chosen.values()]
        uneven = {index: leaf for index, leaf in chosen.items() if index in doubts}
        others = {index: leaf for index, leaf in chosen.items() if index not in doubts}
        self._scout, self._uneven = Decoder(file, run, uneven), Decoder(file, run, uneven)
        self._others = Decoder(file, run, others) if others else None
        self._few = outlook.safe_rows(sum(doubts.values()))

    def close(self) -> None:
        for decoder in filter(None, (self._scout, self._uneven, self._others)):
            decoder.close()

    def skip(self, step: int) -> None:
        for decoder in filter(None, (self._scout, self._uneven, self._others)):
            decoder.take(step)

    def _pieces(self, step: int) -> Iterator[list[tuple[pa.Array, ...]]]:
        held: list[DecodedRows] = []
        held_bytes = 0
        while step:
            rows = self._scout.take(min(self._few, step))
            step = step - rows.size if rows else 0
            if rows:
                held.append(rows)
                held_bytes += sum(array.get_total_buffer_size() for array in rows.columns.values())
            if held and (not step or len(held) == _HELD_READS or held_bytes >= _HELD_BYTES):
                yield list(zip(*(rows.columns.values() for rows in held), strict=True))
                held, held_bytes = [], 0

    def measure(self, step: int) -> tuple[sizes.Measure, DecodedRows]:
        """The sizes of the next step's uneven leaves, and its other leaves."""
        measure = sizes.Measure()
        for columns in self._pieces(step):
            measure.add(columns)
        others = self._others.take(step) if self._others else DecodedRows({}, measure.rows, {})
        return measure, others or DecodedRows({}, 0, {})

    def complete(self, others: DecodedRows) -> DecodedRows:
        """The next rows, given their other leaves."""
        rows = self._uneven.take(others.size)
        if rows is None or rows.size != others.size:
            raise ValueError("its columns differ in length")
        columns = rows.columns | others.columns
        columns = {name: columns[name] for name in self._names}
        return DecodedRows(columns, rows.size, rows.out_of_range | others.out_of_range)


class Stepper:
    """Goes once through the chosen leaves of some row groups, which `decoder` has not begun."""

    def __init__(
        self,
        file: OpenFile,
        run: list[int],
        chosen: Mapping[int, Leaf],
        decoder: Decoder,
        batch_bytes: int,
    ) -> None:
        self._what, self._batch_bytes = (file, run, chosen), batch_bytes
        self._decoder: Decoder | _Scouted = decoder
        self._outlook = outlook.Outlook(file, run, chosen, decoder)
        self._steps: list[int] = []
        self._longest: sizes.Longest = {}

    def take(self, step: int) -> Step | None:
        """The next `step` rows, or those that are left; None at the end."""
        if isinstance(self._decoder, Decoder) and (doubts := self._outlook.uneven(step)):
            self._decoder.close()
            self._decoder = _Scouted(*self._what, doubts)
            for earlier in self._steps:
                self._decoder.skip(earlier)
        if isinstance(self._decoder, _Scouted):
            return self._take_scouted(self._decoder, step)
        if (rows := self._decoder.take(step)) is None:
            return None
        self._steps.append(step)
        self._outlook.add(rows)
        return self._divided(rows)

    def close(self) -> None:
        self._decoder.close()

    def _divided(self, rows: DecodedRows) -> Step:
        arrays = rows.columns.values()
        parts, size = sizes.divide(arrays, rows.size, self._batch_bytes, self._longest)
        return (_part(rows, part) for part in parts), size / rows.size

    def _take_scouted(self, scouted: _Scouted, step: int) -> Step | None:
        measure, others = scouted.measure(step)
        if measure.rows != others.size:
            raise ValueError("its columns differ in length")
        if not measure.rows:
            return None
        if measure.buffer_bytes <= max(outlook.READ_BYTES, 2 * self._batch_bytes):
            return self._divided(scouted.complete(others))
        totals = sizes.running_bytes(others.columns.values(), others.size)
        totals[1:] += np.cumsum(measure.row_bytes())
        parts = sizes.even_parts(totals, self._batch_bytes)
        return (scouted.complete(_part(others, p)) for p in parts), int(totals[-1]) / others.size
