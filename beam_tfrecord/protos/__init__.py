"""The messages of a TFRecord file, wire-compatible with `tf.train`'s. `make protos` makes them."""

from beam_tfrecord.protos.example_pb2 import Example, SequenceExample
from beam_tfrecord.protos.feature_pb2 import (
    BytesList,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
)

__all__ = [
    "BytesList",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
]
