"""A split for TensorFlow, which is imported only when one of these is called."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from beam_tfrecord.codec.decode import Array
from beam_tfrecord.dataset.arrays import Ragged
from beam_tfrecord.dataset.batching import Batching
from beam_tfrecord.dataset.fields import Field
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


def to_dataset(batching: Batching) -> Any:
    """Our own batches as a `tf.data.Dataset`. Each pass over it goes on to new epochs."""
    tf = _tensorflow()
    fields = batching.split.fields
    first_epochs = itertools.count(0, batching.epochs or 1)

    def generate() -> Iterator[tuple[Any, ...]]:
        for batch in batching.read(next(first_epochs)):
            yield tuple(_components(batch[field.name]) for field in fields)

    def assemble(*columns: tuple[Any, ...]) -> Any:
        batch = {}
        for field, (tensor, *levels) in zip(fields, columns, strict=True):
            for lengths in levels:
                tensor = tf.RaggedTensor.from_row_lengths(tensor, lengths, validate=False)
            batch[field.name] = tensor
        return batching.element(batch)

    if not fields:
        raise JobError("the records have no features to make tensors of")
    signature = tuple(_signature(tf, field) for field in fields)
    dataset = tf.data.Dataset.from_generator(generate, output_signature=signature)
    dataset = dataset.map(tf.autograph.experimental.do_not_convert(assemble))
    size = batching.batches_per_epoch()
    if size:
        size = tf.data.INFINITE_CARDINALITY if batching.epochs is None else size * batching.epochs
    return dataset.apply(tf.data.experimental.assert_cardinality(size)).prefetch(2)
