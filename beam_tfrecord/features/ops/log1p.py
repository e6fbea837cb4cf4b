"""`log1p`: log(1 + x)."""

import numpy as np
import pyarrow as pa

from beam_tfrecord.features.ops.base import Applied, Op, OpContext, doubles, in_place_of


class Log1pOp(Op[bool]):
    order = 30

    def apply(self, values: pa.Array, context: OpContext) -> Applied:
        numbers, resolved = doubles(values), context.recipe.resolved
        reason = "has no log1p, as it is not above -1"
        applied = in_place_of(values, np.log1p(numbers), numbers <= -1, reason)
        _, most = resolved.feature.clip or (None, None)
        return applied._replace(hints=lambda _: resolved.hint("to take it as 0:", clip=[0, most]))
