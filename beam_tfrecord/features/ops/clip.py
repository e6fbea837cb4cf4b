"""`clip`: the value within bounds."""

import math

import numpy as np
import pyarrow as pa

from beam_tfrecord.features.description import FeatureInfo
from beam_tfrecord.features.ops.base import Applied, Fit, Op, OpContext, doubles, in_place_of
from beam_tfrecord.table import arrays


class ClipOp(Op[tuple[float | None, float | None]]):
    order = 20

    @property
    def _has_fraction(self) -> bool:
        return any(bound is not None and bound % 1 for bound in self.setting)

    def apply(self, values: pa.Array, context: OpContext) -> Applied:
        least, most = self.setting
        least, most = -math.inf if least is None else least, math.inf if most is None else most
        if pa.types.is_floating(values.type) or self._has_fraction:
            return in_place_of(values, np.clip(doubles(values), least, most))
        numbers = arrays.to_numpy(values)
        limits, integer = np.iinfo(numbers.dtype), numbers.dtype.type
        low, high = (integer(int(min(max(b, limits.min), limits.max))) for b in (least, most))
        return in_place_of(values, np.clip(numbers, low, high))

    def describe(self, given: FeatureInfo, fit: Fit) -> FeatureInfo:
        if self._has_fraction:
            return FeatureInfo(type="float", shape=given.shape)
        return given.model_copy(update={"meaning": None}) if given.meaning == "bool" else given
