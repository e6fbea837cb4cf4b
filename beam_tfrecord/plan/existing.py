"""What a job may do to the folder that it writes to: nothing, replace, or append."""

import os
from collections.abc import Sequence
from typing import Any

import crc32c

from beam_tfrecord import storage
from beam_tfrecord.dataset.listing import Listing, open_listed
from beam_tfrecord.dataset.manifest import MANIFEST, Manifest
from beam_tfrecord.errors import DataError, JobError, count, show, show_some
from beam_tfrecord.features import inference
from beam_tfrecord.features.evidence import Stored
from beam_tfrecord.features.fitting import Fitted, stored_files
from beam_tfrecord.features.inference import Types
from beam_tfrecord.features.pin import pin
from beam_tfrecord.features.spec import Spec
from beam_tfrecord.job.draft import Draft
from beam_tfrecord.job.fingerprint import fingerprint
from beam_tfrecord.job.model import Job
from beam_tfrecord.plan.columns import Columns
from beam_tfrecord.sources.table import Found, SourceFile

_KINDS = {"int64": "int", "float": "float", "bytes": "text"}
_START_AFRESH = "to build the dataset anew from all its input: --overwrite"


def fingerprint_of(job: Job, found: Sequence[Found], base: str | None) -> str:
    """Stands for the job and every file that it reads, but for those of `read_file`."""
    others = [f.vocabulary.file for f in job.all_features() if f.vocabulary and f.vocabulary.file]
    others += [storage.join(job.fitted_from, MANIFEST)] if job.fitted_from else []
    inputs = [(one.entry, one.split) for one in found]
    return fingerprint(job, inputs, map(storage.stat, others), base)


def reads_files(job: Job) -> bool:
    return any(feature.read_file for feature in job.all_features())


def is_whole(output: str, old: Manifest) -> bool:
    """Whether every file of the dataset is there, at its size."""
    folders = {storage.parent(storage.join(output, file.file)) for file in old.all_files()}
    sizes = {e.path: e.size for f in folders for e in storage.list_files(f, recursive=False)}
    return all(sizes.get(storage.join(output, file.file)) == file.bytes for file in old.all_files())


def occupied(job: Job, old: Manifest, found: Sequence[Found], is_same: bool) -> JobError:
    """Why a job that may only create cannot write to a folder that holds a dataset."""
    if reads_files(job):
        reason = "and the files that read_file names are not checked for changes"
    elif is_same:
        reason = "but some of its files are missing or cut short"
    elif [one.entry for one in found] != [(i.path, i.bytes, i.stamp) for i in old.inputs]:
        reason = "made from other input"
    else:
        reason = "made by another job"
    return JobError(
        f"{storage.display(str(job.output.path))} already holds a dataset, {reason}",
        "to replace it:          --overwrite",
        "to add new input files: --append",
    )


def new_files(old: Manifest, found: Sequence[Found]) -> list[Found]:
    known = {entry.path: entry for entry in old.inputs}
    changed = [
        storage.display(entry.path)
        for entry, split in found
        if (was := known.get(entry.path))
        and (was.bytes, was.stamp, was.split) != (*entry[1:], split)
    ]
    if changed:
        raise DataError(
            f"cannot append: {count(len(changed), 'file')} changed after being converted "
            f"(in size, time or split): {show_some(changed)}",
            _START_AFRESH,
        )
    return [one for one in found if one.entry.path not in known]


def _differs(what: str) -> JobError:
    return JobError(
        f"cannot append: {what} differs from the dataset's",
        "to use what the dataset has stored, leave it out of the job",
        _START_AFRESH,
    )


def job_to_append(job: Job, old: Manifest) -> Job:
    """The dataset's own job, with this one's input and with its settings for the new shards."""
    stored = Draft().update(old.request | {"split": old.job.get("split")}).finish()
    if stored.output.tfds:
        raise JobError("cannot append: TFDS would not find the new shards", _START_AFRESH)
    split = job.split
    if split and split.fractions and not split.key and stored.split:
        split = split.model_copy(update={"key": stored.split.key})
    if split and split != stored.split:
        raise _differs("split")
    for key in ("group", "fitted_from"):
        if getattr(job, key) not in (None, getattr(stored, key)):
            raise _differs(key)
    if (
        job.input.paths
        and stored.input.paths
        and type(job.input.paths) is not type(stored.input.paths)
    ):
        raise _differs("naming splits in input.paths")
    given = job.to_dict()
    for key in ("compression", "index", "tfds"):
        if key in given["output"] and given["output"][key] != getattr(stored.output, key):
            raise _differs(f"output.{key}")
    draft = (
        Draft(stored)
        .set(("input", "paths"), job.input.paths)
        .set(("input", "format"), job.input.format)
    )
    # One night's file may be too short to show whether it has a header.
    found = old.job.get("input", {}).get("csv", {})
    naming = {key: found[key] for key in ("header", "column_names") if key in found}
    for key, value in (naming | job.input.csv.to_dict()).items():
        draft.set(("input", "csv", key), value)
    for key, value in given["output"].items():
        draft.set(("output", key), value)
    return draft.update(
        {key: given.get(key) for key in ("max_bad_rows", "max_record_size")}
    ).finish()


def check_same_kind(old: Manifest, ready: bool) -> None:
    if old.ready_records != ready:
        kinds = ("rows", "ready records")
        raise JobError(
            f"cannot append {kinds[ready]} to a dataset that was made of {kinds[not ready]}"
        )


def check_related(files: Sequence[SourceFile], spec: Spec) -> None:
    wanted = set(spec.columns)
    for file in files:
        if file.weight and wanted.isdisjoint(file.columns):
            raise DataError(
                f"cannot append {storage.display(file.entry.path)}: it has none of the dataset's "
                f"columns, only {show_some(file.columns)}"
            )


def stored_types(old: Manifest, spec: Spec) -> Types:
    """The dataset's types. A blank column has one too if a default or an empty step was written."""
    types = inference.from_json(old.columns)
    written = old.written_features()
    for section in ("features", "feature_lists"):
        for name, resolved in spec.section(section).items():
            is_its_own_type = resolved.parse == "any" and not resolved.feature.takes_tokens
            if (section, name) in written and is_its_own_type and resolved.has_values:
                kind = _KINDS[getattr(old, section)[name].type]
                types |= Types(stored=dict.fromkeys(resolved.sources, Stored(kind)))
    return types


def twice_over(old: Manifest | None, found: Sequence[Found]) -> list[str]:
    """A warning if links lead to one file by two paths. That may be meant, so both are read."""
    first: dict[str, str] = {}
    for path in [
        *(entry.path for entry in (old.inputs if old else ())),
        *(one.entry.path for one in found),
    ]:
        if (
            not storage.is_remote(path)
            and first.setdefault(real := os.path.realpath(path), path) != path
        ):
            both = " and ".join(map(storage.display, (first[real], path)))
            return [f"{both} are the same file, so its rows are in the dataset twice"]
    return []


def _features(job: Job) -> dict[tuple[str, str], Any]:
    keys = job.to_dict()
    return {(s, n): f for s in ("features", "feature_lists") for n, f in keys.get(s, {}).items()}


def check_same_features(
    given: Job, stored: Job, spec: Spec, types: Types, columns: Columns, new_columns: Columns
) -> None:
    """Refuses a job that asks for other features than the dataset has, however it says so."""
    keys = ("features", "feature_lists", "other_columns", "exclude")
    if not given.to_dict().keys() & keys:
        return
    asked = stored.model_copy(update={key: getattr(given, key) for key in keys})
    try:
        asked_spec = columns.resolve(asked)
    except JobError:
        asked_spec = (columns | new_columns).resolve(asked)
    theirs, ours = _features(pin(asked, asked_spec, types)), _features(pin(stored, spec, types))
    if names := [key[1] for key in theirs | ours if theirs.get(key) != ours.get(key)]:
        raise _differs(f"the spec of {show_some(names)}")


def check_same_vocabularies(old: Manifest, spec: Spec, fitted: Fitted) -> None:
    checksums = {file.file: file.crc32c for file in old.files}
    for name, data in stored_files(spec, fitted)[1].items():
        if checksums.get(name) != crc32c.crc32c(data):
            raise _differs(f"the vocabulary {show(name)}")


def fitted_in(folder: str, stored: Manifest, spec: Spec) -> Fitted:
    """What the dataset in `folder` has fitted."""
    files = {file.name or file.file: file for file in stored.files}
    listing = Listing(folder)

    def read(name: str) -> bytes:
        if file := files.get(name):
            with open_listed(listing, file) as stream:
                data = stream.read() or b""
            if crc32c.crc32c(data) == file.crc32c:
                return data
        path = storage.display(storage.join(folder, name))
        raise DataError(f"{path} is not as the manifest lists it")

    return Fitted.from_files(spec, stored.fitted, read)
