"""The commands `convert` and `infer`. What is slow to import is imported when one runs."""

import argparse
import json
import time
from typing import TYPE_CHECKING, Any

from beam_tfrecord import pipeline
from beam_tfrecord.cli import interrupts
from beam_tfrecord.cli.output import is_utf8
from beam_tfrecord.errors import JobError, refuse_unless_utf8, show

if TYPE_CHECKING:
    from beam_tfrecord.job.model import Job
    from beam_tfrecord.plan.model import Remarks
    from beam_tfrecord.run.lifecycle import Listener

_BEAM_FLAGS = "Beam's own options pass through, such as --runner=DataflowRunner --project=..."
_KEYS = {
    "output": ("output", "path"),
    "num_shards": ("output", "num_shards"),
    "shard_size": ("output", "shard_size"),
    "compression": ("output", "compression"),
    "shuffle": ("output", "shuffle"),
    "shuffle_seed": ("output", "shuffle_seed"),
}


class _BadRowLimit(str):
    """Stands among the `--set` flags, so that the last one holds, as a pasted hint needs."""


def _add_job_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", nargs="*", metavar="INPUT", help="files, folders or globs; local, gs:// or s3://")
    add("-o", "--output", metavar="OUT", help="the dataset's folder")
    add("-c", "--config", metavar="JOB.yaml", help="a job file; without one, all is inferred")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="set any key of the job")
    add(
        "--feature",
        action="append",
        default=[],
        metavar="NAME=SPEC",
        help="add or replace a feature",
    )
    add("--num-shards", metavar="N", help="the number of files for each split")
    add("--shard-size", metavar="SIZE", help="the size of a file before compression, such as 256MB")
    add("--compression", metavar="KIND", help="none (default), gzip or zlib")
    add("--split", metavar="train=0.8,eval=0.2", help="divide the rows by a hash of their key")
    add(
        "--split-key",
        action="append",
        metavar="COLUMNS",
        help="the key (default: all columns read)",
    )
    add("--shuffle", action="store_const", const=True, help="shuffle each split across its shards")
    add("--shuffle-seed", metavar="N", help="the seed of that shuffle (default: 0)")
    add(
        "--max-bad-rows",
        dest="set",
        action="append",
        type=_BadRowLimit,
        metavar="N",
        help="set aside this many bad rows, or a share such as 0.1%%",
    )
    add("--workers", type=int, metavar="N", help="on this machine (default: all usable cores)")


def add_commands(commands: Any) -> None:
    about = "convert tables to a TFRecord dataset"
    convert = commands.add_parser("convert", help=about, description=about, epilog=_BEAM_FLAGS)
    _add_job_flags(convert)
    for mode, text in (("overwrite", "replace the dataset"), ("append", "add the new input files")):
        convert.add_argument(
            f"--{mode}", dest="set", action="append_const", const=f"output.mode={mode}", help=text
        )
    convert.add_argument("--plan", action="store_true", help="show the plan, and write nothing")
    convert.add_argument("--json", action="store_true", help="print the summary as JSON")
    convert.set_defaults(run=_convert)
    about = "scan all rows, and print a job file that pins what was found"
    infer = commands.add_parser("infer", help=about, description=about, epilog=_BEAM_FLAGS)
    _add_job_flags(infer)
    infer.set_defaults(run=_infer)


def _fractions(text: str) -> dict[str, str]:
    pairs = [part.strip().partition("=") for part in text.split(",")]
    fractions = {name: share for name, _, share in pairs}
    if len(fractions) < len(pairs) or not all(fractions.values()):
        raise JobError(f"--split {show(text)}: expected each name once, as in train=0.8,eval=0.2")
    return fractions


def _job(arguments: argparse.Namespace) -> "Job":
    from beam_tfrecord.job.draft import Draft, load_file

    draft = Draft(load_file(arguments.config) if arguments.config else None)
    if arguments.input:
        draft.set(("input", "paths"), arguments.input)
    for name, key in _KEYS.items():
        if (value := getattr(arguments, name)) is not None:
            draft.set(key, value, "--" + name.replace("_", "-"))
    if arguments.split is not None:
        draft.set(("split", "fractions"), _fractions(arguments.split), "--split")
    if arguments.split_key:
        draft.set(("split", "key"), ",".join(arguments.split_key).split(","), "--split-key")
    for assignment in arguments.set:
        if isinstance(assignment, _BadRowLimit):
            draft.set(("max_bad_rows",), str(assignment), "--max-bad-rows")
        else:
            draft.assign(assignment)
    for assignment in arguments.feature:
        draft.add_feature(assignment)
    return draft.finish()


def _listener() -> "Listener":
    from beam_tfrecord.cli import summary
    from beam_tfrecord.codec import backend
    from beam_tfrecord.run.lifecycle import Listener
    from beam_tfrecord.run.progress import Progress

    summary.tell("warning", backend.warnings())
    return Listener(Progress(), lambda line: summary.tell("note", [line]))


def _convert(arguments: argparse.Namespace) -> int:
    started, job = time.monotonic(), _job(arguments)
    from beam_tfrecord.cli import progress, summary
    from beam_tfrecord.plan.planner import output_of

    told: list[Remarks] = []

    def remark(remarks: "Remarks") -> None:
        summary.tell("note", remarks.notes)
        summary.tell("warning", remarks.warnings)
        told.append(remarks)

    output_of(job)
    if arguments.plan:
        report = summary.of_plan(job)
    else:
        listener = _listener()._replace(remark=remark)
        from beam_tfrecord.run.lifecycle import ONLY_BUILT, convert

        interrupts.say_instead("interrupted; the same command goes on from here")
        with (
            pipeline.open_driver(arguments.beam_options, arguments.workers) as driver,
            progress.shown(listener.progress),
        ):
            skipped, fingerprint = convert(job, driver, listener)
        seconds = time.monotonic() - started
        if skipped == ONLY_BUILT:
            report = summary.of_nothing(job, "built", skipped)
        else:
            report = summary.of_run(job, skipped, fingerprint, seconds, listener.progress.reused)
    summary.tell("note", report.facts.get("notes", ()))
    summary.tell("warning", report.facts.get("warnings", ()))
    for remarks in told:
        report = summary.with_remarks(report, remarks)
    print(json.dumps(report.facts) if arguments.json else report.text)
    return 0


def _infer(arguments: argparse.Namespace) -> int:
    job = _job(arguments)
    inputs = [path for own in job.input.paths_by_split().values() for path in own]
    for path in filter(None, [*inputs, job.output.path, job.fitted_from]):
        refuse_unless_utf8(path, "a job file cannot hold it")
    listener = _listener()
    from beam_tfrecord.cli import progress, summary
    from beam_tfrecord.job.render import to_yaml
    from beam_tfrecord.run.lifecycle import infer

    with (
        pipeline.open_driver(arguments.beam_options, arguments.workers) as driver,
        progress.shown(listener.progress),
    ):
        found = infer(job, driver, listener)
    summary.tell("note", found.notes)
    summary.tell("warning", found.warnings)
    print(to_yaml(found.job, only_ascii=not is_utf8()), end="")
    return 0
