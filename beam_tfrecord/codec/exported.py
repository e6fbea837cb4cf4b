"""Takes over the columns that the kernel has built, without a copy."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa


@dataclass
class _Exported:
    schema: pa.Schema
    capsule: Any

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[Any, Any]:
        return self.schema.__arrow_c_schema__(), self.capsule


def columns_of(batch: Any, schema: pa.Schema) -> list[pa.Array]:
    """`batch` is the kernel's capsule of a record batch, or the record batch of a twin."""
    if not isinstance(batch, pa.RecordBatch):
        batch = pa.record_batch(_Exported(schema, batch))
    return list(batch.columns)
