"""What Beam's Dask runner leaves to its user."""

import contextlib
from collections.abc import Iterator
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord.errors import Error, JobError, show, show_some
from beam_tfrecord.pipeline.options import import_dask_runner
from beam_tfrecord.version import VERSION


def dask_options(options: PipelineOptions) -> Any:
    return options.view_as(import_dask_runner().DaskOptions)


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[str]:
    """Worker processes on this machine, reachable from it alone. Gives the scheduler's address."""
    from distributed import LocalCluster

    with LocalCluster(
        host="127.0.0.1", n_workers=workers, threads_per_worker=1, dashboard_address=None
    ) as cluster:
        yield cluster.scheduler_address


def prepare(options: PipelineOptions) -> None:
    """Makes each work unit a task, and checks that the cluster can run our code."""
    dask = dask_options(options)
    if not dask.npartitions and not dask.partition_size:
        dask.partition_size = 1  # Beam's default puts 128 units on one worker.
    if dask.address or dask.scheduler_file:
        _check_versions(_versions(dask))


def _versions(dask: Any) -> dict[str, str | None]:
    """Our version on each worker, and on the scheduler, which unpickles the tasks too."""
    from distributed import Client

    def installed() -> str | None:  # Nested, so that it travels by value.
        try:
            from beam_tfrecord.version import VERSION
        except ImportError:
            return None
        return VERSION

    timeout = {"timeout": dask.timeout} if isinstance(dask.timeout, int) else {}
    try:
        with Client(
            dask.address, scheduler_file=dask.scheduler_file, set_as_default=False, **timeout
        ) as client:
            return {"the scheduler": client.run_on_scheduler(installed), **client.run(installed)}
    except OSError as error:
        where = show(dask.address or dask.scheduler_file)
        raise Error(f"cannot reach the Dask scheduler at {where}: {error}") from None
    except ValueError as error:
        raise JobError(f"--dask_client_address is {show(dask.address)}: {error}") from None


def _check_versions(versions: dict[str, str | None]) -> None:
    wrong = {place: version for place, version in versions.items() if version != VERSION}
    if wrong:
        found = ", ".join(sorted({version or "none" for version in wrong.values()}))
        raise JobError(
            f"Dask needs beam-tfrecord {VERSION}, and has {found} on {show_some(wrong)}",
            "on the scheduler and every worker, from a checkout: pip install '.[dask]'",
        )
