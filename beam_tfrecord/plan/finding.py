"""The input files of a job."""

from typing import NamedTuple

from beam_tfrecord.dataset.manifest import Manifest
from beam_tfrecord.errors import JobError
from beam_tfrecord.inputs.discovery import Paths, find_files
from beam_tfrecord.inputs.protocol import Found
from beam_tfrecord.job.model import Job


class InputFiles(NamedTuple):
    """What a job's paths lead to.

    Attributes:
        skipped: READMEs and the like. They get a note, and count for nothing else.
        empty: For an append, the paths that have no table, and what to say of each.
    """

    tables: list[Found]
    skipped: list[Found]
    empty: dict[str, JobError]
    warnings: list[str]


def find(job: Job, base: Manifest | None = None) -> InputFiles:
    """`base` is the dataset that the job appends to."""
    if not any(job.input.paths_by_split().values()):
        raise JobError(
            "no input is given", "name a file, a folder or a glob, or input.paths in the job"
        )
    listing, paths = InputFiles([], [], {}, []), Paths(job.input)
    empty, converted = (listing.empty, {one.path for one in base.inputs}) if base else (None, set())
    for one in find_files(job.input, job.output.path, empty, converted, listing.warnings.append):
        (listing.skipped if paths.is_skipped(one.entry.path) else listing.tables).append(one)
    return listing
