"""Learns the likely types and the size of the output from the first rows of a few files."""

import collections
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.codec.encode import encode
from beam_tfrecord.errors import Error
from beam_tfrecord.features import arrays, groups, inference
from beam_tfrecord.features.build import Built, build, portions
from beam_tfrecord.features.fitting import Fitted, Tally
from beam_tfrecord.features.inference import Types
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.features.splits import assign
from beam_tfrecord.job.model import Job
from beam_tfrecord.sources import table
from beam_tfrecord.sources.model import Batch

_FILES = 4  # Of each format.
_SAMPLE_BYTES = 1 << 20
_PATH_SAMPLE_BYTES = 1 << 14  # Each row of it may stand for a large file.
_FILE_SAMPLE_BYTES = 8 << 20
_USUAL_GROWTH = 3.0


class Growth(NamedTuple):
    """The bytes of records, and of rows in an exchange, for each byte of a file's weight."""

    records: float = _USUAL_GROWTH
    exchanged: float = _USUAL_GROWTH


class Sample(NamedTuple):
    file: table.SourceFile
    batch: Batch
    share: float


def take(files: Sequence[table.SourceFile], spec: Spec, columns: Sequence[str]) -> list[Sample]:
    """Samples of the first, the largest and some evenly spread files of each format."""
    chosen: dict[str, table.SourceFile] = {}
    for name in ("csv", "parquet"):
        if own := [file for file in files if file.format == name and file.weight]:
            spread = own[:: -(-len(own) // (_FILES - 1))]
            chosen |= {f.entry.path: f for f in [*spread, max(own, key=lambda f: f.weight)]}
    picked = [chosen[path] for path in sorted(chosen)]
    size = _PATH_SAMPLE_BYTES if spec.reads_files else _SAMPLE_BYTES
    # A reader of Parquet holds a page of each column, so only a store's latency is worth threads.
    is_remote = any(storage.is_remote(file.entry.path) for file in picked)
    with ThreadPoolExecutor(_FILES) as pool:
        read = pool.map if is_remote else map
        found = list(read(lambda file: table.sample(file, columns, size), picked))
    return [Sample(file, *one) for file, one in zip(picked, found, strict=True) if one]


def likely_types(spec: Spec, types: Types, batches: Sequence[Batch]) -> Types:
    for batch in batches:
        types = inference.observe(spec, types, batch)
    inference.check(spec, types)
    return types


def _built(spec: Spec, types: Types, fitted: Fitted | None, batch: Batch) -> Built:
    """The sample as features; what needs fitting is fitted on the sample itself."""
    built = build(spec, types, fitted, batch)
    if fitted is not None:
        return built
    tally = Tally(spec)
    tally.add(built, None)
    try:
        return build(spec, types, tally.finish(), batch)
    except Error:  # Too few values. The estimate does without those features.
        return built


def _sizes(job: Job, rows: int, built: Built) -> tuple[float, float]:
    if not job.group:
        lists = built.feature_lists if job.feature_lists else None
        size = int(encode(rows, built.features, lists).offsets[-1])
        return size, size
    # As one group. Short groups cost more, and `max_steps` less; the layout evens that out.
    edges = arrays.from_numpy(np.array([0, rows]))
    events = groups.events(job.group, built)
    steps = {
        name: pa.LargeListArray.from_arrays(edges, values)
        for name, values in events.items()
        if name.startswith("step:") and values.null_count < rows
    }
    exchanged = sum(values.nbytes for values in events.values()) + 16 * rows
    return int(encode(1, {}, steps).offsets[-1]), exchanged


def growth(
    job: Job, spec: Spec, types: Types, fitted: Fitted | None, samples: Sequence[Sample]
) -> Mapping[str, Growth]:
    """By format. Converting the samples also finds what is wrong with the split rule."""
    totals: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0.0, 0.0])
    for file, whole, share in samples:
        batch = next(portions(spec, whole, _FILE_SAMPLE_BYTES))
        if batch.rows and share:
            built = _built(spec, types, fitted, batch)
            assign(job, spec, batch, built, file.split)
            scale = whole.rows / batch.rows / share  # From the sample to its file.
            records, exchanged = _sizes(job, batch.rows, built)
            for place, amount in enumerate((records * scale, exchanged * scale, file.weight)):
                totals[file.format][place] += amount
    found = {name: Growth(t[0] / t[2], t[1] / t[2]) for name, t in totals.items()}
    return {name: found.get(name, Growth()) for name in ("csv", "parquet")}
