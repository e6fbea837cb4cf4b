"""A split as batches of NumPy arrays."""

import contextlib
import dataclasses
import functools
import itertools
import numbers
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from beam_tfrecord.codec.decode import Array, Decoded
from beam_tfrecord.dataset.read import arrays, stream
from beam_tfrecord.dataset.read.catalog import SplitContents
from beam_tfrecord.dataset.read.decoding import Decoding
from beam_tfrecord.errors import JobError, show, suggest


def _check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise JobError(f"{name} must be a whole number of at least {least}, not {show(value)}")


@dataclasses.dataclass(frozen=True)
class Batching:
    """One way to read a split. `Dataset.batches` describes the options."""

    split: SplitContents
    batch_size: int
    epochs: int | None
    shuffle: bool
    seed: int
    worker: tuple[int, int]
    label: str | None
    fill: dict[str, Array]

    def __post_init__(self) -> None:
        _check_count("batch_size", self.batch_size, 1)
        _check_count("seed", self.seed, 0)
        if self.epochs is not None:
            _check_count("epochs", self.epochs, 1)
        if not isinstance(self.worker, tuple | list) or len(self.worker) != 2:
            raise JobError(f"worker must be a pair (index, count), not {show(self.worker)}")
        _check_count("the worker's index", self.worker[0], 0)
        _check_count("the count of workers", self.worker[1], self.worker[0] + 1)
        if self.label is not None and self.label not in self._names:
            near = suggest(str(self.label), self._names)
            raise JobError(f"label: this split has no feature {show(self.label)}{near}")

    @functools.cached_property
    def _names(self) -> list[str]:
        return [field.name for field in self.split.fields]

    def batches_per_epoch(self) -> int:
        index, workers = self.worker
        records = (
            self.split.records * (index + 1) // workers - self.split.records * index // workers
        )
        return -(-records // self.batch_size)

    def _chunks(self, first_epoch: int) -> Generator[stream.RecordChunk, None, None]:
        files = self.split.files
        spans = stream.share([file.records or 0 for file in files], *self.worker)
        for epoch in itertools.islice(itertools.count(first_epoch), self.epochs if spans else 0):
            if self.shuffle:
                random = np.random.default_rng([self.seed, epoch, self.worker[0]])
                chunks = stream.shuffled(files, spans, random)
            else:
                chunks = stream.in_order_ahead(files, spans)
            with contextlib.closing(chunks):
                yield from stream.regroup(chunks, self.batch_size)

    def _convert(self, size: int | None, decoded: Decoded) -> Iterator[tuple[Any, ...]]:
        bounds = [*range(0, decoded.records, size or decoded.records), decoded.records]
        columns = [
            arrays.to_batches(field, decoded, self.fill.get(field.name), bounds)
            for field in self.split.fields
        ]
        return zip(np.diff(bounds), *columns, strict=True)

    def read(
        self, size: int | None, first_epoch: int = 0
    ) -> Generator[tuple[Any, ...], None, None]:
        """The number of records and each field's array, for `size` records or several batches."""
        split, convert = self.split, functools.partial(self._convert, size)
        decoding = Decoding(split.files, split.fields, convert, multiple=self.batch_size)
        chunks = decoding.of_all(self._chunks(first_epoch))
        with contextlib.closing(chunks):
            yield from itertools.chain.from_iterable(chunks)

    def element(self, values: Iterable[Any]) -> Any:
        """What the caller gets for a batch, given its value for each field."""
        batch = dict(zip(self._names, values, strict=True))
        return batch if self.label is None else (batch, batch.pop(self.label))

    def elements(self) -> Generator[Any, None, None]:
        with contextlib.closing(self.read(self.batch_size)) as batches:
            for _, *values in batches:
                yield self.element(values)
