"""From the pieces of a settled run to the files of the dataset and its manifest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest, tfds
from beam_tfrecord.dataset.counts import Census
from beam_tfrecord.dataset.manifest import SUFFIXES, File, Manifest, Rows, Shard
from beam_tfrecord.dataset.merge import appended
from beam_tfrecord.errors import DataError, count, show
from beam_tfrecord.features import splits
from beam_tfrecord.features.description import FeatureInfo
from beam_tfrecord.features.fits.stored import Fitted, stored_files
from beam_tfrecord.features.infer import inference
from beam_tfrecord.features.infer.pin import describe, pin
from beam_tfrecord.job.fingerprint import storable
from beam_tfrecord.job.model import Csv, Job
from beam_tfrecord.run.model import Addition, Written
from beam_tfrecord.run.passes.settle import Progress
from beam_tfrecord.storage import staged
from beam_tfrecord.storage.staged import Staged
from beam_tfrecord.version import VERSION

Infos = dict[str, FeatureInfo]


class Made(NamedTuple):
    """A staged file under its name in the dataset. Only a shard has a split."""

    name: str
    file: Staged
    split: str | None = None
    records: int = 0


@dataclass(frozen=True)
class Outcome:
    """All that the manifest needs to know of a run, apart from its files."""

    part: Manifest  # Of this run alone, with no shards.
    census: Mapping[str, Census]
    small_files: Mapping[str, bytes]
    addition: Addition


def shard_name(job: Job, run: int, split: str, number: int, shards: int) -> str:
    prefix = split if run == 1 else f"{split}-r{run:05}"
    digits = max(len(str(shards)), 5)
    suffix = SUFFIXES[job.output.compression]
    return f"{prefix}-{number:0{digits}}-of-{shards:0{digits}}{suffix}"


def rejects_name(run: int, unit: int) -> str:
    return f"rejected/r{run:05}-{unit:06}.jsonl"


def shards_of_run(stored: Manifest, run: int) -> list[Shard]:
    def run_of(shard: Shard) -> int:
        mark = (shard.name or shard.file).split("-")[1]
        return int(mark[1:]) if mark.startswith("r") else 1

    return [
        shard for split in stored.splits.values() for shard in split.shards if run_of(shard) == run
    ]


def rejects_of_run(stored: Manifest, run: int) -> list[File]:
    prefix = rejects_name(run, 0).partition("-")[0] + "-"
    return [file for file in stored.files if (file.name or file.file).startswith(prefix)]


def inputs_of(progress: Progress) -> tuple[manifest.Input, ...]:
    revised = progress.findings.detected
    return tuple(
        entry.model_copy(update={"detected": revised[entry.path]})
        if entry.path in revised
        else entry
        for entry in progress.plan.inputs
    )


def pinned_job(progress: Progress) -> Job:
    """The job with its types, its split key, and whatever dialect all its files share."""
    job = pin(progress.plan.job, progress.recipe.spec, progress.recipe.types)
    dialects = [entry.detected for entry in inputs_of(progress) if entry.detected]
    shared = {
        key: value
        for key, value in (dialects[0] if dialects else {}).items()
        if all(other.get(key) == value for other in dialects)
    }
    csv = Csv.model_validate(shared | job.input.csv.to_dict())
    return job.model_copy(update={"input": job.input.model_copy(update={"csv": csv})})


def _describe_ready(declared: Job, census: Census) -> tuple[Infos, Infos]:
    """Ready records describe themselves. What the user declared must agree, and adds shapes."""
    sections: tuple[Infos, Infos] = ({}, {})
    for (is_list, name), kind in sorted(census.kinds.items()):
        feature = ((declared.feature_lists if is_list else declared.features) or {}).get(name)
        if feature and feature.type not in (None, kind) and not feature.raw:
            raise DataError(
                f"the feature {show(name)} is {kind} in the records, not {feature.type}"
            )
        is_scalar = not is_list and census.features.get(name, (0, 0, 0))[1:] == (1, 1)
        declared_shape = feature.shape if feature and not is_list else None
        shape = declared_shape or (() if is_scalar else None)
        sections[is_list][name] = FeatureInfo(
            type=kind, shape=shape, raw=feature.raw if feature else None
        )
    return sections


def outcome(progress: Progress, results: Sequence[Written]) -> Outcome:
    plan, recipe, receipts = progress.plan, progress.recipe, progress.in_order()
    census = {name: Census() for name in splits.named_by(plan.job)}
    everything = Census()
    for result in results:
        for split, own in result.census.items():
            census.setdefault(split, Census()).merge(own)
            everything.merge(own)
    read, rejected = sum(r.rows for r in receipts), sum(r.rejected for r in receipts)
    if read == rejected and recipe.run == 1:
        problem = f"all {count(read, 'row')} are bad" if read else "the input has no rows"
        raise DataError(f"{problem}, so there is nothing to write")
    rows = Rows(read=read, written=read - rejected, rejected=rejected)
    settled = inference.settle(recipe.spec, plan.recipe.types, recipe.types)
    empty = [name for name, own in census.items() if not own.records and read]
    warnings = [f"the split {show(name)} got no records" for name in empty]
    if recipe.ready:
        features, feature_lists = _describe_ready(recipe.ready, everything)
    else:
        features, feature_lists = describe(recipe.spec, recipe.types, recipe.fitted)
    fitted, small_files = stored_files(recipe.spec, recipe.fitted or Fitted())
    is_declared = recipe.ready is not None and recipe.ready.feature_lists is not None
    is_sequence = plan.job.feature_lists or feature_lists or is_declared
    run = manifest.Run(
        version=VERSION,
        fingerprint=plan.site.fingerprint,
        rows=rows,
        dropped_steps=sum(result.dropped_steps for result in results),
        notes=(*plan.notes, *progress.findings.notes, *settled.notes),
        warnings=(*plan.warnings, *settled.warnings, *warnings),
    )
    part = Manifest(
        record_type="sequence_example" if is_sequence else "example",
        compression=plan.job.output.compression,
        features=features,
        feature_lists=feature_lists,
        rows=rows,
        splits={},
        inputs=inputs_of(progress),
        job=storable(pinned_job(progress).as_given()),
        request=plan.request,
        source_schema=plan.schema,
        columns=inference.to_json(recipe.spec, recipe.types),
        fitted=fitted,
        ready_records=recipe.ready is not None,
        runs=(run,),
    )
    return Outcome(part, census, small_files, plan.addition)


def _file(made: Made) -> dict[str, Any]:
    return {"file": made.name, "bytes": made.file.size, "crc32c": made.file.crc32c}


def _split(
    whole: Manifest, old: manifest.Split | None, new: Census, shards: list[Shard]
) -> manifest.Split:
    census = Census.of_manifest(old.records, old.features, old.feature_lists) if old else Census()
    census.merge(new)
    return manifest.Split(
        records=census.records,
        features=census.presence(whole.features),
        feature_lists=census.presence(whole.feature_lists, of_lists=True),
        shards=(*(old.shards if old else ()), *shards),
    )


def _check_shapes(whole: Manifest) -> None:
    """Rows are held to their shapes one by one; ready records only here."""
    for split in whole.splits.values():
        for name, found in split.features.items():
            info = whole.features[name]
            if info.shape is None or found.missing == split.records:
                continue
            size = 1 if info.raw else math.prod(info.shape)
            if (found.min_values, found.max_values) != (size, size):
                raise DataError(
                    f"the feature {show(name)} has the shape {list(info.shape)}, but records hold "
                    f"from {found.min_values} to {found.max_values} values of it"
                )


def complete(
    result: Outcome, made: Sequence[Made], base: Manifest | None, job: Job, folder: str
) -> tuple[Manifest, dict[str, Staged]]:
    """The manifest, on top of `base` for an append, and the staged file of each new name."""
    whole = appended(base, result.part, result.addition) if base else result.part
    old_splits = base.splits if base else {}
    shards: dict[str | None, list[Shard]] = {}
    for file in made:
        shards.setdefault(file.split, []).append(Shard(**_file(file), records=file.records))
    by_split = {
        name: _split(
            whole, old_splits.get(name), result.census.get(name, Census()), shards.get(name, [])
        )
        for name in splits.in_order([*old_splits, *result.census])
    }
    whole = whole.model_copy(update={"splits": by_split})
    if whole.ready_records:
        _check_shapes(whole)
    small_files = {} if base else dict(result.small_files)
    if job.output.tfds:
        tfds.check(whole.features, by_split)
        small_files |= tfds.describe(whole, storage.name(str(job.output.path)))
    made = [
        *made,
        *(Made(n, staged.write(folder, "file", data, True)) for n, data in small_files.items()),
    ]
    files = (*(base.files if base else ()), *(File(**_file(m)) for m in made if m.split is None))
    return whole.model_copy(update={"files": files}), {file.name: file.file for file in made}
