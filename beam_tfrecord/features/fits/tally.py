"""Counts the training rows' values, a unit at a time, and fits features to the sum."""

import itertools

import numpy as np
import pyarrow as pa

from beam_tfrecord.features.build import Built
from beam_tfrecord.features.fits.stored import Fitted
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Mask


class Tally:
    """What fitting needs to know of some rows: for each fit, the tally of its op."""

    def __init__(self, spec: Spec) -> None:
        self._owners = spec.fitted
        self._tallies = {name: each.fitted_op.tally() for name, each in spec.fitted.items()}
        self._slices: dict[str, list[pa.Array]] = {}  # Of the batch so far.

    def add(self, built: Built, rows: Mask | None) -> None:
        """Counts these rows of a batch, or of a slice of one; None stands for all."""
        for name, column in built.to_tally.items():
            leaf = column.leaf
            if rows is not None:
                leaf = leaf.filter(arrays.from_numpy(column.leaf_mask(rows)))
            if len(leaf := leaf.drop_null()):
                self._slices.setdefault(name, []).append(leaf)

    def end_batch(self) -> None:
        """Ops are given whole batches, as the last bits of a mean follow the order of its sums."""
        for name, slices in self._slices.items():
            for _, alike in itertools.groupby(slices, lambda leaf: leaf.type):
                first, *rest = alike
                self._tallies[name].add(pa.concat_arrays([first, *rest]) if rest else first)
        self._slices = {}

    def to_bytes(self) -> bytes:
        """The offsets of the ops' tallies, and then those."""
        self.end_batch()
        parts = [tally.to_bytes() for tally in self._tallies.values()]
        return b"".join([arrays.offsets_of(list(map(len, parts))).astype("<i8").tobytes(), *parts])

    def merge(self, data: bytes) -> None:
        """Counts later rows, from the bytes of their tally."""
        self.end_batch()
        offsets = np.frombuffer(data, "<i8", len(self._tallies) + 1)
        spans = itertools.pairwise(offsets + offsets.nbytes)
        for tally, (start, end) in zip(self._tallies.values(), spans, strict=True):
            tally.merge(data[start:end])

    def finish(self) -> Fitted:
        self.end_batch()
        owners = self._owners.items()
        return Fitted(
            {name: each.fitted_op.fit(self._tallies[name], each) for name, each in owners}
        )
