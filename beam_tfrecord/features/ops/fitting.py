"""Counts the training rows' values, a unit at a time, and fits features to the sum."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.errors import DataError
from beam_tfrecord.features.build import Built
from beam_tfrecord.features.ops.fit import Fit, Fitted, method_of, settings_of, stored_files
from beam_tfrecord.features.ops.tokens import Tokens
from beam_tfrecord.features.spec import Resolved, Spec
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Indexes, Mask

__all__ = ["Fitted", "Tally", "stored_files"]

_SCHEMA = pa.schema([("token", pa.large_binary()), ("count", pa.int64())])
_LEAST_PENDING = 1 << 16


class _Moments(NamedTuple):
    """Of finite numbers. `squares` is the sum of the squared distances from the mean."""

    number: int = 0
    mean: float = 0.0
    squares: float = 0.0
    least: float = 0.0
    most: float = 0.0

    @staticmethod
    def of(leaf: pa.Array) -> "_Moments":
        numbers = arrays.to_numpy(leaf).astype(np.float64, copy=False)
        numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return _Moments()
        least, most = float(numbers.min()), float(numbers.max())
        with np.errstate(all="ignore"):  # A rounded mean would give a constant column a variance.
            mean = least if least == most else float(numbers.mean())
            squares = float(np.square(numbers - mean).sum())
        return _Moments(len(numbers), mean, squares, least, most)

    def join(self, other: "_Moments") -> "_Moments":
        if not self.number or not other.number:
            return self if self.number else other
        number, gap = self.number + other.number, other.mean - self.mean
        squares = self.squares + other.squares + gap * gap * (self.number * other.number / number)
        mean = self.mean + gap * (other.number / number)
        return _Moments(
            number, mean, squares, min(self.least, other.least), max(self.most, other.most)
        )


class _Counts:
    """How often each token occurs, in memory that grows only with the distinct ones."""

    def __init__(self) -> None:
        self._parts: list[tuple[pa.Array, Indexes]] = [
            (arrays.from_bytes([]), np.zeros(0, np.int64))
        ]
        self._pending = 0
        self.are_integers = False

    def add(self, tokens: pa.Array, counts: Indexes) -> None:
        self._parts.append((tokens, counts))
        self._pending += len(tokens) + 100  # A part takes room even if it is small.
        if self._pending > max(len(self._parts[0][0]), _LEAST_PENDING):
            self.total()

    def total(self) -> tuple[pa.Array, Indexes]:
        if len(self._parts) > 1:
            tokens, counts = zip(*self._parts, strict=True)
            encoded = pa.concat_arrays(tokens).dictionary_encode()
            sums = np.bincount(arrays.to_numpy(encoded.indices), np.concatenate(counts))
            self._parts, self._pending = [(encoded.dictionary, sums.astype(np.int64))], 0
        return self._parts[0]

    def to_batch(self) -> pa.RecordBatch:
        tokens, counts = self.total()
        return pa.RecordBatch.from_arrays([tokens, arrays.from_numpy(counts)], schema=_SCHEMA)


def _fit_tokens(resolved: Resolved, counts: _Counts) -> Fit:
    feature, batch = resolved.feature, counts.to_batch()
    seen = int(counts.total()[1].sum())
    if feature.vocabulary is None:
        tokens = sorted(batch["token"].to_pylist(), key=int if counts.are_integers else bytes)
    else:
        batch = batch.filter(arrays.from_numpy(counts.total()[1] >= feature.vocabulary.min_count))
        order = pc.sort_indices(batch, [("count", "descending"), ("token", "descending")])
        tokens = batch["token"].take(order[: feature.vocabulary.top]).to_pylist()
    return Fit(method_of(feature), settings_of(feature), Tokens.of(tokens), seen)


def _fit_scale(resolved: Resolved, moments: _Moments) -> Fit:
    fit = Fit(method_of(resolved.feature), settings_of(resolved.feature), values=moments.number)
    if fit.method == "minmax":
        fit = fit._replace(least=moments.least, most=moments.most)
    else:
        fit = fit._replace(mean=moments.mean, variance=moments.squares / (moments.number or 1))
    if not np.isfinite([fit.mean, fit.variance, fit.most - fit.least]).all():
        raise DataError(
            f"{resolved.title} cannot be scaled: its values reach "
            f"from {moments.least:g} to {moments.most:g}",
            *resolved.hint("to bound them first:", clip=[-1e30, 1e30]),
        )
    return fit


class Tally:
    """What fitting needs to know of some rows."""

    def __init__(self, spec: Spec) -> None:
        self._resolved = {
            (section, name): spec.section(section)[name] for section, name in spec.fitted
        }
        self._moments = {
            key: _Moments() for key, each in self._resolved.items() if each.feature.scale
        }
        self._counts = {key: _Counts() for key in self._resolved if key not in self._moments}
        self._numbers: dict[tuple[str, str], list[pa.Array]] = {}  # Of the batch so far.

    def add(self, built: Built, rows: Mask | None) -> None:
        """Counts these rows of a surveyed batch, or of a slice of one; None stands for all."""
        for key, column in built.surveyed.items():
            leaf = column.leaf
            if rows is not None:
                leaf = leaf.filter(arrays.from_numpy(column.leaf_mask(rows)))
            if not len(leaf := leaf.drop_null()):
                continue
            if key in self._moments:
                self._numbers.setdefault(key, []).append(leaf)
            else:
                tokens, counts = pc.value_counts(leaf).flatten()
                self._counts[key].add(arrays.as_binary(tokens), arrays.to_numpy(counts))
                self._counts[key].are_integers |= pa.types.is_integer(leaf.type)

    def end_batch(self) -> None:
        """Moments are taken of a whole batch, as their last bits follow the order of sums."""
        for key, leaves in self._numbers.items():
            whole = leaves[0] if len(leaves) == 1 else pa.concat_arrays(leaves)
            self._moments[key] = self._moments[key].join(_Moments.of(whole))
        self._numbers = {}

    def merge(self, other: "Tally") -> None:
        self.end_batch()
        other.end_batch()
        for key, moments in other._moments.items():
            self._moments[key] = self._moments[key].join(moments)
        for key, counts in other._counts.items():
            self._counts[key].add(*counts.total())
            self._counts[key].are_integers |= counts.are_integers

    def to_bytes(self) -> bytes:
        """An Arrow stream with a batch for each counted feature, and the rest as metadata."""
        self.end_batch()
        rest = [list(self._moments.values()), [each.are_integers for each in self._counts.values()]]
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, _SCHEMA.with_metadata({"tally": json.dumps(rest)})) as stream:
            for counts in self._counts.values():
                stream.write_batch(counts.to_batch())
        return bytes(sink.getvalue())

    @staticmethod
    def from_bytes(spec: Spec, data: bytes) -> "Tally":
        tally, stream = Tally(spec), pa.ipc.open_stream(data)
        moments, are_integers = json.loads(stream.schema.metadata[b"tally"])
        tally._moments = {
            k: _Moments(*each) for k, each in zip(tally._moments, moments, strict=True)
        }
        for counts, flag, batch in zip(tally._counts.values(), are_integers, stream, strict=True):
            counts._parts = [(batch["token"], arrays.to_numpy(batch["count"]))]
            counts.are_integers = flag
        return tally

    def finish(self) -> Fitted:
        self.end_batch()
        fitted = Fitted()
        for key, resolved in self._resolved.items():
            if key in self._moments:
                fit = _fit_scale(resolved, self._moments[key])
            else:
                fit = _fit_tokens(resolved, self._counts[key])
            fitted.section(key[0])[key[1]] = fit
        return fitted
