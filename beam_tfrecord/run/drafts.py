"""A draft of a batch as it is staged: an Arrow stream, with all that a sink needs to know of it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord.table import arrays
from beam_tfrecord.table.batch import Batch, Within

_SPLIT = "split"
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)

Masks = dict[str, arrays.Mask | None]


class StagedDraft(NamedTuple):
    """`batch` has the rows and their place, and no column."""

    draft: dict[str, pa.Array]
    batch: Batch
    masks: Masks
    share: float


def to_bytes(draft: Mapping[str, pa.Array], batch: Batch, masks: Masks, share: float) -> pa.Buffer:
    split = np.full(batch.rows, -1, np.int32)
    for number, mask in enumerate(masks.values()):
        split[slice(None) if mask is None else mask] = number
    facts = {"facts": json.dumps([list(masks), batch.place, batch.cuts, share])}
    columns = [arrays.from_numpy(split), *draft.values()]
    whole = pa.RecordBatch.from_arrays(columns, [_SPLIT, *draft], metadata=facts)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), whole.schema) as stream:
        stream.write_batch(whole)
    return sink.getvalue()


def _blank(rows: int, **place: Any) -> Batch:
    return Batch({}, rows, "", lambda: np.arange(rows), **place)


def from_bytes(data: pa.Buffer) -> StagedDraft:
    whole = pa.ipc.open_stream(data, options=_ONE_THREAD).read_next_batch()
    names, (first_row, all_rows), cuts, share = json.loads(whole.schema.metadata[b"facts"])
    draft = dict(zip(whole.schema.names, whole.columns, strict=True))
    split = arrays.to_numpy(draft.pop(_SPLIT))
    masks = {name: split == number for number, name in enumerate(names)}
    return StagedDraft(
        draft,
        _blank(
            len(whole), within=Within(_blank(all_rows), first_row), cuts=tuple(map(tuple, cuts))
        ),
        {name: None if mask.all() else mask for name, mask in masks.items()},
        share,
    )
