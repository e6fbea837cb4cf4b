"""Records that are chosen and ordered where they lie, so that they are copied only once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from beam_tfrecord.codec import backend, gather_twin
from beam_tfrecord.codec.encode import Framed, Offsets


class Picked(NamedTuple):
    """Some records of one buffer."""

    data: Any
    starts: Offsets
    stops: Offsets

    @classmethod
    def of(cls, framed: Framed, rows: npt.NDArray[np.intp] | None = None) -> "Picked":
        """None stands for all rows."""
        starts, stops = framed.offsets[:-1], framed.offsets[1:]
        if rows is not None:
            starts, stops = starts.take(rows), stops.take(rows)
        return cls(framed.data, starts, stops)


@dataclass(frozen=True)
class Scattered:
    """Records of many buffers. A row of `spans` has one's buffer, its start there and its size."""

    buffers: tuple[Any, ...]
    spans: npt.NDArray[np.int64]

    @classmethod
    def of(cls, parts: Sequence[Picked]) -> "Scattered":
        buffers, starts, stops = zip(*parts, strict=True)
        counts = list(map(len, starts))
        spans = np.empty((sum(counts), 3), np.int64)
        spans[:, 0] = np.arange(len(parts)).repeat(counts)
        spans[:, 1] = np.concatenate(starts)
        np.subtract(np.concatenate(stops), spans[:, 1], out=spans[:, 2])
        return cls(buffers, spans)

    @functools.cached_property
    def offsets(self) -> Offsets:
        """As in `Framed`, were the records end to end."""
        offsets = np.zeros(len(self.spans) + 1, np.int64)
        self.spans[:, 2].cumsum(out=offsets[1:])
        return offsets

    def take(self, rows: npt.NDArray[np.intp]) -> "Scattered":
        return Scattered(self.buffers, self.spans.take(rows, axis=0))

    def copy_to(self, out: Any, start: int = 0, stop: int | None = None) -> None:
        """Fills `out` with the records from `start` up to `stop`."""
        backend.pick(gather_twin).gather_spans(self.buffers, self.spans[start:stop], out)
