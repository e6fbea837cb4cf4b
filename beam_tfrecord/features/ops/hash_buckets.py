"""`hash_buckets`: as `tf.strings.to_hash_bucket_fast`."""

import farmhash
import numpy as np
import pyarrow as pa

from beam_tfrecord.features.ops.base import Applied, Fit, OpContext
from beam_tfrecord.features.ops.ids import TokenOp, on_distinct
from beam_tfrecord.table.arrays import Indexes


class HashBucketsOp(TokenOp[int]):
    order = 50

    def _buckets(self, texts: pa.Array) -> Indexes:
        hashes = np.fromiter(map(farmhash.fingerprint64, texts.to_pylist()), np.uint64, len(texts))
        return (hashes % np.uint64(self.setting)).astype(np.int64)

    def apply(self, values: pa.Array, context: OpContext) -> Applied:
        return Applied(on_distinct(values, self._buckets))

    def size(self, fit: Fit) -> int:
        return self.setting
