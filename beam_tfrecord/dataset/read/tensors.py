"""A split for TensorFlow, which is imported only when one of these is called."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from beam_tfrecord.codec.decode import Array
from beam_tfrecord.dataset.read.arrays import Ragged
from beam_tfrecord.dataset.read.batching import Batching
from beam_tfrecord.dataset.read.fields import Field
from beam_tfrecord.errors import JobError


def _tensorflow() -> Any:
    try:
        import tensorflow
    except ModuleNotFoundError as error:
        if error.name != "tensorflow":
            raise
        raise JobError(
            "this call needs TensorFlow, which is not installed",
            "to install it: pip install tensorflow",
            "to read without it: Dataset.batches or Dataset.to_arrow",
        ) from None
    return tensorflow


def _default(field: Field, fill: Array | None) -> Any:
    """The fill value as it would be stored."""
    if fill is None:
        return None
    if field.info.raw:
        return fill.tobytes()
    return (fill.view(np.int64) if field.info.type == "int64" else fill).tolist()


def _parsing_spec(tf: Any, field: Field, fill: Array | None) -> Any:
    info = field.info
    dtype = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}[info.type]
    shape = () if info.raw else info.shape
    if shape is None or (field.is_list and field.missing):
        return tf.io.RaggedFeature(dtype)
    if field.is_list:
        return tf.io.FixedLenSequenceFeature(shape, dtype, allow_missing=True)
    is_ragged_raw = info.shape is None  # With no bytes, it decodes to no values.
    return tf.io.FixedLenFeature(shape, dtype, b"" if is_ragged_raw else _default(field, fill))


def parsing_specs(fields: Sequence[Field], fill: Mapping[str, Array]) -> dict[str, Any]:
    tf = _tensorflow()
    return {field.key: _parsing_spec(tf, field, fill.get(field.name)) for field in fields}


def _components(value: Array | Ragged) -> tuple[Array, ...]:
    """The flat values, then the row lengths of each level from the inside out."""
    return (*_components(value.values), value.lengths) if isinstance(value, Ragged) else (value,)


def _signature(tf: Any, field: Field) -> tuple[Any, ...]:
    dtype = tf.string if field.dtype.kind == "O" else tf.as_dtype(field.dtype.name)
    levels = field.is_list + (field.info.shape is None)
    values = tf.TensorSpec([None, *(field.info.shape or ())], dtype)
    return (values, *[tf.TensorSpec([None], tf.int64)] * levels)


def _assemble(tf: Any, components: Sequence[Any]) -> Any:
    tensor, *levels = components
    for lengths in levels:
        tensor = tf.RaggedTensor.from_row_lengths(tensor, lengths, validate=False)
    return tensor


def to_dataset(batching: Batching) -> Any:
    """Our own batches as a `tf.data.Dataset`. Each pass over it goes on to new epochs.

    A step from Python into TensorFlow costs milliseconds, so each carries several batches.
    """
    tf = _tensorflow()
    fields, size = batching.split.fields, batching.batch_size
    first_epochs = itertools.count(0, batching.epochs or 1)
    as_written = tf.autograph.experimental.do_not_convert

    def generate() -> Iterator[tuple[Any, ...]]:
        for records, *columns in batching.read(None, next(first_epochs)):
            yield records, *map(_components, columns)

    def cut(records: Any, *columns: Sequence[Any]) -> Any:
        tensors = [_assemble(tf, components) for components in columns]
        batch = as_written(lambda start: batching.element(t[start : start + size] for t in tensors))
        return tf.data.Dataset.range(0, records, size).map(batch)

    if not fields:
        raise JobError("the records have no features to make tensors of")
    signature = (tf.TensorSpec([], tf.int64), *(_signature(tf, field) for field in fields))
    runs = tf.data.Dataset.from_generator(generate, output_signature=signature).prefetch(1)
    batches = batching.batches_per_epoch()
    if batches:
        batches = batches * batching.epochs if batching.epochs else tf.data.INFINITE_CARDINALITY
    counted = tf.data.experimental.assert_cardinality(batches)
    return runs.flat_map(as_written(cut)).apply(counted).prefetch(2)
