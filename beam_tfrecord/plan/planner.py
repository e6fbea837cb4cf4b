"""Makes the plan of a job, or finds that there is nothing to do."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_tfrecord import storage
from beam_tfrecord.dataset import manifest, tfds
from beam_tfrecord.dataset.manifest import Manifest
from beam_tfrecord.errors import DataError, JobError, refuse_unless_utf8, show, show_some, suggest
from beam_tfrecord.features import splits
from beam_tfrecord.features.fitting import Fitted
from beam_tfrecord.features.inference import Types
from beam_tfrecord.features.pin import describe
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.job.fingerprint import storable
from beam_tfrecord.job.model import TRAIN, Job
from beam_tfrecord.plan import existing, samples, sizing
from beam_tfrecord.plan.columns import Columns, lacking
from beam_tfrecord.sources import table
from beam_tfrecord.sources.table import Found
from beam_tfrecord.writing import base as bases
from beam_tfrecord.writing import run_folders
from beam_tfrecord.writing.base import Base
from beam_tfrecord.writing.model import RECORD, Plan, Recipe, Site


class NothingToDo(NamedTuple):
    """The dataset is as the job would leave it."""

    reason: str


class Handed(NamedTuple):
    """Rows that a program handed over, stored as Parquet in `staging`.

    With `ready` they are serialized records, in the one column `RECORD`.
    """

    staging: str
    fingerprint: str
    files: Sequence[storage.Entry]
    ready: bool = False


@dataclass
class _Basis:
    """What a plan is made of. For an append most of it comes from the dataset."""

    job: Job
    source: table.Table
    columns: Columns
    spec: Spec
    types: Types = field(default_factory=Types)
    fitted: Fitted | None = None
    warnings: list[str] = field(default_factory=list)


def output_of(job: Job) -> str:
    if job.output.path is None:
        raise JobError("no output folder is given", "name one: -o OUT, or output.path in the job")
    refuse_unless_utf8(job.output.path, "it cannot be the output")
    return job.output.path


def _find(job: Job, base: Manifest | None, warnings: list[str]) -> list[Found]:
    """`base` is the dataset that the job appends to."""
    if not any(job.input.paths_by_split().values()):
        raise JobError(
            "no input is given", "name a file, a folder or a glob, or input.paths in the job"
        )
    converted = [one.path for one in base.inputs] if base else []
    return table.find_files(job.input, job.output.path, bool(base), converted, warnings.append)


def _fresh(job: Job, found: Sequence[Found]) -> _Basis:
    source = table.probe(found, job.input, job.max_record_size)
    if not source.columns:
        names = show_some(storage.display(one.entry.path) for one in found)
        raise DataError(f"the input has no rows{': ' * bool(names)}{names}")
    columns = Columns.of(source)
    basis = _Basis(job, source, columns, columns.resolve(job))
    if not basis.spec.fitted:
        basis.fitted = Fitted()
    elif job.fitted_from:
        stored = manifest.load(job.fitted_from)
        if stored is None:
            raise JobError(f"fitted_from: {storage.display(job.fitted_from)} holds no dataset")
        basis.fitted = existing.fitted_in(job.fitted_from, stored, basis.spec)
    return basis


def _continued(given: Job, job: Job, old: Manifest, found: Sequence[Found]) -> _Basis:
    source = table.probe(found, job.input, job.max_record_size)
    columns = Columns.from_text(old.source_schema)
    spec = columns.resolve(job)
    types = existing.stored_types(old, spec)
    existing.check_same_features(given, job, spec, types, columns, Columns.of(source))
    existing.check_related(source.files, spec)
    fitted = existing.fitted_in(output_of(job), old, spec) if spec.fitted else Fitted()
    existing.check_same_vocabularies(old, spec, fitted)
    basis = _Basis(job, source, columns, spec, types, fitted)
    if new := [name for name in source.columns if name not in columns.types]:
        basis.warnings.append(
            f"new columns, which the dataset's spec leaves out: {show_some(new, 20)}"
        )
    return basis


def _with_split_key(basis: _Basis) -> Job:
    job, split = basis.job, basis.job.split
    if split is None or not split.fractions:
        return job
    key = split.key or (job.group.key if job.group else tuple(basis.spec.columns))
    for name in key:
        if name not in basis.columns.types:
            near = suggest(name, basis.columns.types)
            raise JobError(f"split.key: no file has a column {show(name)}{near}")
    return job.model_copy(update={"split": split.model_copy(update={"key": key})})


def _check_train_exists(job: Job) -> None:
    names = splits.named_by(job)
    is_split = job.split or isinstance(job.input.paths, dict)
    if (
        is_split
        and TRAIN not in names
        and not (job.split and job.split.column and not job.split.before)
    ):
        raise JobError(f"features are fitted on the split {show(TRAIN)}, and the job has none")


def _plan(basis: _Basis, site: Site, run: int, writes: bool) -> Plan:
    job, spec, files = _with_split_key(basis), basis.spec, basis.source.files
    key = job.split.key if job.split and job.split.key else ()
    columns = tuple(dict.fromkeys([*spec.columns, *key]))
    if writes and basis.fitted is None:
        _check_train_exists(job)
    taken = samples.take(files, spec, columns)
    batches = [*basis.source.empty_batches(columns), *(sample.batch for sample in taken)]
    types = samples.likely_types(spec, basis.types, batches)
    cutting = sizing.cut(
        job, files, samples.growth(job, spec, types, basis.fitted, taken), len(columns)
    )
    if job.output.tfds:
        tfds.check(describe(spec, types, basis.fitted)[0], splits.named_by(job))
    paths = dict.fromkeys(job.input.paths, ()) if isinstance(job.input.paths, dict) else ()
    light = job.model_copy(
        update={
            "input": job.input.model_copy(update={"paths": paths}),
            "output": job.output.model_copy(update={"mode": "create"}),
        }
    )
    if job.output.shuffle_seed and not job.output.shuffle:
        basis.warnings.append("shuffle_seed is given, but shuffle is not, so nothing is shuffled")
    inputs = tuple(
        manifest.Input(
            path=file.entry.path,
            bytes=file.entry.size,
            stamp=file.entry.stamp,
            run=run,
            split=file.split,
            detected=file.detected(),
        )
        for file in files
    )
    return Plan(
        site=site,
        job=job,
        recipe=Recipe(light, spec, columns, types, basis.fitted, cutting.sizes, writes, run=run),
        units=cutting.units,
        inputs=inputs,
        request=storable(basis.job),
        schema=basis.columns.to_text(),
        estimated_bytes=cutting.estimated_bytes,
        notes=basis.source.notes,
        warnings=(*basis.warnings, *lacking(files, columns)),
    )


def plan_scan(job: Job, staging: str | None) -> Plan:
    """The plan of a run that reads all rows to learn their types, and writes no dataset."""
    unfitted = job.model_copy(update={"fitted_from": None})
    warnings: list[str] = []
    basis = _fresh(unfitted, _find(job, None, warnings))
    basis.job, basis.warnings = job, warnings
    return _plan(basis, Site(None, staging, ""), run=1, writes=False)


def _moved_rows(old: Manifest, job: Job) -> tuple[str, ...]:
    was, key = old.job.get("split", {}).get("key"), job.split and job.split.key
    if not was or not key or set(was) == set(key):
        return ()
    return (
        "the split key is not that of the dataset being replaced, so rows have moved between "
        f"splits; to keep them in place, give split.key: {show_some(was)}",
    )


def _site(job: Job, there: Base, fingerprint: str, has_lock: bool) -> Site:
    """A job with `read_file` adopts no earlier work, since its files may have changed."""
    earlier = () if existing.reads_files(job) else there.run_folders
    adopted = tuple(f for f in earlier if run_folders.fingerprint_of(f) == fingerprint)
    staging = run_folders.new(there.output, fingerprint, has_lock)
    return Site(there.output, staging, fingerprint, there.version, adopted)


def plan_conversion(
    given: Job, handed: Handed | None = None, has_lock: bool = False
) -> Plan | NothingToDo:
    """Reads, and changes nothing. An unfinished commit must have been finished."""
    output = output_of(given)
    there = bases.for_run(output, given.output.mode)
    old, previous = there.manifest, there.version.digest
    declared = given
    if handed and handed.ready:
        given = Job(features={RECORD: "bytes"}, **_ready_settings(given))
    base = old if given.output.mode == "append" else None
    if base:
        existing.check_same_kind(base, bool(handed and handed.ready))
    job = existing.job_to_append(given, base) if base else given
    warnings: list[str] = []
    if handed:
        found = [Found(entry, None) for entry in handed.files]
        site = Site(output, handed.staging, handed.fingerprint, there.version)
    else:
        found = _find(job, base, warnings)
        found = existing.new_files(base, found) if base else found
        fingerprint = existing.fingerprint_of(job, found, previous if base else None)
        site = _site(job, there, fingerprint, has_lock)
    if old and given.output.mode == "create":
        is_same = [run.fingerprint for run in old.runs] == [site.fingerprint]
        if is_same and not existing.reads_files(job) and existing.is_whole(output, old):
            return NothingToDo("is up to date")
        raise existing.occupied(job, old, found, is_same)
    basis = _continued(given, job, base, found) if base else _fresh(job, found)
    if base and not found and not handed:
        return NothingToDo("is up to date: there is no new input")
    basis.warnings += [*warnings, *existing.twice_over(base, found), *bases.warnings(there)]
    plan = _plan(basis, site, len(base.runs) + 1 if base else 1, True)
    return dataclasses.replace(
        plan,
        recipe=dataclasses.replace(
            plan.recipe, ready=declared if handed and handed.ready else None
        ),
        inputs=() if handed else plan.inputs,
        warnings=plan.warnings + (_moved_rows(old, plan.job) if old else ()),
    )


def _ready_settings(job: Job) -> dict[str, object]:
    """What of a job applies to records that are already encoded."""
    if job.group or (job.split and (job.split.column or job.split.key)):
        raise JobError("ready records have no columns to group or split by; give rows instead")
    keys = ("split", "output", "max_bad_rows", "max_record_size")
    return {key: getattr(job, key) for key in keys}
