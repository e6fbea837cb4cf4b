"""What is done to a feature's flat values: arithmetic, ids, and raw bytes."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import farmhash
import numpy as np
import pyarrow as pa

from beam_tfrecord.errors import show, show_some
from beam_tfrecord.features import values
from beam_tfrecord.features.ops import tokens
from beam_tfrecord.features.ops.fit import Fit
from beam_tfrecord.features.ops.tokens import Tokens
from beam_tfrecord.features.recipe import Recipe
from beam_tfrecord.job.feature import Feature
from beam_tfrecord.table import arrays
from beam_tfrecord.table.arrays import Mask, Numbers

UNKNOWN_ID = 1
FIRST_TOKEN_ID = 2


class Outcome(NamedTuple):
    """New values, those that are bad, and what follows such a value in the message."""

    values: pa.Array
    bad: Mask | None = None
    reason: str = ""
    change: dict[str, object] | None = None  # To the feature, so that it takes them.
    purpose: str = ""


Step = Callable[[pa.Array], Outcome]


def _like(leaf: pa.Array, numbers: Numbers, bad: Mask | None = None, reason: str = "") -> Outcome:
    valid = arrays.validity(leaf)
    if bad is not None and valid is not None:
        bad = bad & valid
    return Outcome(arrays.from_numpy(numbers, valid), bad, reason)


def _doubles(leaf: pa.Array) -> Numbers:
    return arrays.to_numpy(leaf).astype(np.float64, copy=False)


def clips_to_fraction(feature: Feature) -> bool:
    return any(bound is not None and bound % 1 for bound in feature.clip or ())


def clip(feature: Feature, leaf: pa.Array) -> Outcome:
    least, most = feature.clip or (None, None)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    if pa.types.is_floating(leaf.type) or clips_to_fraction(feature):
        return _like(leaf, np.clip(_doubles(leaf), least, most))
    numbers = arrays.to_numpy(leaf)
    limits = np.iinfo(numbers.dtype)
    low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (least, most))
    return _like(leaf, np.clip(numbers, numbers.dtype.type(low), numbers.dtype.type(high)))


def log1p(feature: Feature, leaf: pa.Array) -> Outcome:
    numbers = _doubles(leaf)
    outcome = _like(leaf, np.log1p(numbers), numbers <= -1, "has no log1p, as it is not above -1")
    most = feature.clip[1] if feature.clip else None
    return outcome._replace(change={"clip": [0, most]}, purpose="to take it as 0")


def scale(fit: Fit, leaf: pa.Array) -> Outcome:
    numbers = _doubles(leaf)
    if fit.method == "zscore":
        return _like(leaf, (numbers - fit.mean) / (math.sqrt(fit.variance) or 1))
    if fit.most > fit.least:
        return _like(leaf, (numbers - fit.least) / (fit.most - fit.least))
    return _like(leaf, 1 / (1 + np.exp(-numbers)))  # As tf.Transform does with a constant column.


def bucketize(feature: Feature, leaf: pa.Array) -> Outcome:
    """TensorFlow's Bucketize, which compares in float32."""
    edges = np.array(feature.boundaries).astype(np.float32)
    buckets = edges.searchsorted(arrays.to_numpy(leaf).astype(np.float32), "right")
    return _like(leaf, buckets.astype(np.int64, copy=False))


def hash_buckets(buckets: int, leaf: pa.Array) -> Outcome:
    def number(texts: pa.Array) -> arrays.Indexes:
        hashes = np.fromiter(map(farmhash.fingerprint64, texts.to_pylist()), np.uint64, len(texts))
        return (hashes % np.uint64(buckets)).astype(np.int64)

    return Outcome(tokens.on_distinct(leaf, number))


def look_up(known: Tokens, leaf: pa.Array) -> Outcome:
    # A token that is not there has the position -1, and so gets UNKNOWN_ID.
    return Outcome(tokens.on_distinct(leaf, lambda t: tokens.positions(known, t) + FIRST_TOKEN_ID))


def classify(classes: Tokens, leaf: pa.Array) -> Outcome:
    ids = tokens.on_distinct(leaf, functools.partial(tokens.positions, classes))
    numbers = arrays.to_numpy(ids)
    first = classes.to_arrow()[:5].to_pylist()
    more = f" and {classes.size - 5:,} more" if classes.size > 5 else ""
    reason = f"is not one of the classes {show_some(first)}{more}"
    return _like(ids, numbers, numbers < 0, reason if first else "is no class: train has none")


def narrow(leaf: pa.Array) -> Outcome:
    """To the types of a record."""
    if pa.types.is_uint64(leaf.type):
        return Outcome(leaf.view(pa.int64()))
    if not pa.types.is_float64(leaf.type):
        return Outcome(leaf)
    wide = arrays.to_numpy(leaf)
    numbers = wide.astype(np.float32)
    return _like(leaf, numbers, np.isinf(numbers) & np.isfinite(wide), "is too large for float32")


def to_raw(raw: str, leaf: pa.Array) -> Outcome:
    dtype = np.dtype(raw)
    if arrays.is_bytes(leaf.type) or pa.types.is_dictionary(leaf.type):  # `settle` refuses this.
        return Outcome(pa.nulls(len(leaf), pa.from_numpy_dtype(dtype)))
    wide = arrays.to_numpy(leaf)
    numbers = wide.astype(dtype)
    if dtype.kind == "f":
        bad = np.isinf(numbers) & np.isfinite(wide)
    else:
        bad = (numbers != wide) | (wide > np.iinfo(dtype).max)
    return _like(leaf, numbers, bad, f"does not fit {raw}")


def arithmetic(recipe: Recipe) -> list[Step]:
    """The steps whose results are what fitting sees."""
    feature = recipe.resolved.feature
    wanted = ((feature.clip, clip), (feature.log1p, log1p))
    return [functools.partial(step, feature) for asked, step in wanted if asked]


@functools.lru_cache(1024)
def _tokens_of(texts: tuple[bytes | None, ...]) -> Tokens:
    return Tokens.of(text or b"" for text in texts)


def listed_classes(recipe: Recipe) -> list[bytes | None]:
    """The job's classes as the feature's values are written, so that `1.0` is the class of 1."""
    classes = recipe.resolved.feature.classes
    texts = classes if isinstance(classes, tuple) else ()
    return list(arrays.as_binary(values.given(recipe, texts)).to_pylist())


def final_steps(recipe: Recipe, fit: Fit | None) -> list[Step]:
    """The fitted or hashing step, if any, and the one that gives the stored type."""
    feature, steps = recipe.resolved.feature, list[Step]()
    if fit and feature.scale:
        steps.append(functools.partial(scale, fit))
    elif feature.classes:
        classes = fit.tokens if fit else _tokens_of(tuple(listed_classes(recipe)))
        steps.append(functools.partial(classify, classes))
    elif feature.vocabulary:
        known = fit.tokens if fit else recipe.resolved.tokens
        assert known is not None, f"{show(recipe.resolved.origin)} is not fitted"
        steps.append(functools.partial(look_up, known))
    elif feature.hash_buckets:
        steps.append(functools.partial(hash_buckets, feature.hash_buckets))
    elif feature.boundaries:
        steps.append(functools.partial(bucketize, feature))
    return [*steps, functools.partial(to_raw, feature.raw) if feature.raw else narrow]
