"""Runs a job from start to end: the lock, the plan, the pipeline, and what went wrong."""

import contextlib
import dataclasses
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_tfrecord import errors, storage
from beam_tfrecord.dataset import commit, journal, run_folders
from beam_tfrecord.dataset.lock import locked
from beam_tfrecord.errors import DataError, Error, JobError
from beam_tfrecord.job.model import Job
from beam_tfrecord.pipeline import runners, stages
from beam_tfrecord.pipeline.convert import ConvertToTFRecord, paths_of
from beam_tfrecord.plan.planner import (
    Handed,
    NothingToDo,
    output_of,
    plan_conversion,
    plan_scan,
)
from beam_tfrecord.run import progress as watch
from beam_tfrecord.run.model import Plan, Remarks
from beam_tfrecord.run.passes import scan, steps
from beam_tfrecord.run.progress import Watch

ONLY_BUILT = "was not written: the job was built, and not run"

_STOP_SECONDS = 1.0
_WORKER_ERROR = re.compile(r"beam_tfrecord\.errors\.(Error|JobError|DataError): (.*(?:\n  \S.*)*)")


class Launch(NamedTuple):
    """How to run. `announce` gets the lines that cannot wait for the summary."""

    options: PipelineOptions | None
    workers: int | None
    watch: Watch
    announce: Callable[[str], None]
    remark: Callable[[Remarks], None] = Remarks.log


class Ended(NamedTuple):
    """Why no run was made; or else the fingerprint by which the manifest knows the run."""

    skipped: str | None
    fingerprint: str = ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _first_cause(error: BaseException, eye: Watch, engine: runners.Engine) -> BaseException:
    """Our own error, out of what the engine made of it."""
    causes = list(_causes(error))
    if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
        return KeyboardInterrupt()
    if eye.failure or engine.in_process:
        return eye.failure or error
    if own := next((c for c in causes if isinstance(c, Error | OSError)), None):
        return own
    if match := _WORKER_ERROR.search(str(error)):
        lines = re.sub(r" \[while running '.*", "", match[2]).split("\n  ")
        return getattr(errors, match[1])(*lines)  # type: ignore[no-any-return]
    last_line = next(filter(None, reversed(str(error).splitlines())), type(error).__name__)
    return Error(f"the job failed on {engine.name}: {last_line}")


def _run(pipeline: beam.Pipeline, plan: Plan, launch: Launch) -> None:
    pa.default_memory_pool().release_unused()  # Or the samples' memory would stay beside the run's.
    with watch.attached(plan.site.staging, launch.watch):
        try:
            runners.run(pipeline, launch.announce)
        except (Exception, KeyboardInterrupt) as error:
            cause = _first_cause(error, launch.watch, runners.prepare(pipeline))
            launch.watch.cancel(_STOP_SECONDS if isinstance(cause, KeyboardInterrupt) else 60)
            raise cause from (None if isinstance(cause, Error) or cause is error else error)


def _for_engine(plan: Plan, engine: runners.Engine) -> Plan:
    spare_cores = engine.in_process and len(plan.units) < (engine.workers or 1)
    return dataclasses.replace(plan, site=dataclasses.replace(plan.site, spare_cores=spare_cores))


@contextlib.contextmanager
def _discarding(output: str, folders: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Keeps a failed run's work only if the same command could go on from it."""
    try:
        yield
    except (DataError, JobError):
        with contextlib.suppress(OSError, DataError):
            commit.clear(output, folders())
        raise


def _recover(job: Job, launch: Launch, has_table: bool) -> None:
    output, mode = output_of(job), job.output.mode
    is_made = journal.recover(output, replacing=mode == "overwrite")
    if is_made and has_table and mode == "append":
        raise commit.may_be_in_already(output)
    if is_made:
        launch.announce("finished the commit of an earlier run")
    elif is_made is not None:
        launch.announce("gave up the commit of an earlier run, which had changed nothing yet")


def convert(job: Job, launch: Launch, hand_over: Callable[[str], Handed] | None = None) -> Ended:
    """Converts, if there is anything to do. `hand_over` stages a table."""
    output = output_of(job)
    with runners.open_pipeline(launch.options, launch.workers) as pipeline:
        engine = runners.engine_of(pipeline)
        runners.check_paths(engine, paths_of(job))
        with locked(output) as has_lock:
            if engine.builds_only:
                commit.refuse_pending(output, "a real run finishes it")
            else:
                _recover(job, launch, hand_over is not None)
            folder = run_folders.new(output, has_lock=has_lock)
            with _discarding(output, lambda: [folder] if hand_over else []):
                plan = plan_conversion(job, hand_over(folder) if hand_over else None, has_lock)
            in_use = [folder, *(() if isinstance(plan, NothingToDo) else plan.site.adopted)]
            if has_lock and not engine.builds_only:
                commit.clear(output, run_folders.dead(output, has_lock, keep=in_use))
            launch.remark(plan.remarks)
            if isinstance(plan, NothingToDo):
                return Ended(plan.reason)
            own = str(plan.site.staging)
            with _discarding(output, lambda: [own, *run_folders.dead(output, has_lock)]):
                _ = pipeline | ConvertToTFRecord._planned(_for_engine(plan, engine))
                _run(pipeline, plan, launch)
    return Ended(ONLY_BUILT if engine.builds_only else None, plan.site.fingerprint)


@contextlib.contextmanager
def _scratch(pipeline: beam.Pipeline, engine: runners.Engine) -> Iterator[str]:
    if engine.shares_disk:
        with tempfile.TemporaryDirectory(prefix="beam-tfrecord-") as folder:
            yield folder
        return
    location = pipeline.options.view_as(GoogleCloudOptions).temp_location
    if not location or engine.builds_only:
        raise JobError(f"infer on {engine.name} needs a real run, and --temp_location in a bucket")
    folder = storage.join(location, f"beam-tfrecord-{uuid.uuid4().hex}")
    try:
        yield folder
    finally:
        storage.delete_tree(folder)


def _nothing(_: Any) -> Sequence[Any]:
    return ()


def infer(job: Job, launch: Launch) -> scan.Inferred:
    """Reads every row, and returns the job that pins what was found."""
    with runners.open_pipeline(launch.options, launch.workers) as pipeline:
        engine = runners.engine_of(pipeline)
        runners.check_paths(engine, [path for path in paths_of(job) if path != job.output.path])
        with _scratch(pipeline, engine) as folder:
            plan = _for_engine(plan_scan(job, folder), engine)
            gathered = stages.read(
                stages.begin(beam.pvalue.PBegin(pipeline), plan),
                steps.start,
                stages.redos_for(plan),
            )
            stages.end(gathered, "Pin", scan.conclude, _nothing)
            _run(pipeline, plan, launch)
            return scan.inferred(folder)
