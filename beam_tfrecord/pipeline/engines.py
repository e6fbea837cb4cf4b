"""What the engine behind a pipeline can do."""

import ipaddress
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options import pipeline_options as groups
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import storage
from beam_tfrecord.errors import JobError, show
from beam_tfrecord.pipeline.options import import_dask_runner

SHARED_DISK = "shared_disk"  # The experiment by which a user vouches for a network file system.

_DIRECT_RUNNERS = {"SwitchingDirectRunner", "BundleBasedDirectRunner", "InteractiveRunner"}


@dataclass(frozen=True)
class Engine:
    """A runner with its options. The defaults describe a cluster."""

    name: str
    in_process: bool = False  # The workers are threads of the launcher.
    workers: int | None = None  # Where it is known.
    real_shuffle: bool = True  # GroupByKey can carry bulk data.
    tagged_outputs: bool = True
    shares_disk: bool = False  # The workers see the launcher's local paths.
    is_dask: bool = False
    builds_only: bool = False  # A dry run or a template: nothing will run.
    installs_packages: bool = False  # The workers start empty, and install what Beam stages.


def _is_loopback(address: str) -> bool:
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        return (
            host == "localhost"
            or address.startswith("inproc://")
            or ipaddress.ip_address(host).is_loopback
        )
    except ValueError:
        return False


def _is_loopback_environment(kinds: set[str], options: PipelineOptions) -> bool:
    """Whether a portable runner calls back into the launcher to do the work."""
    portable = options.view_as(groups.PortableOptions)
    if portable.environment_type or portable.output_executable_path:
        return bool(portable.environment_type == "LOOPBACK")
    if "FlinkRunner" in kinds:
        return options.view_as(groups.FlinkRunnerOptions).flink_master in ("[auto]", "[local]")
    if "SparkRunner" in kinds:
        master = options.view_as(groups.SparkRunnerOptions).spark_master_url
        return re.fullmatch(r"local(\[.+\])?", master) is not None
    return "PrismRunner" in kinds


def _dask_engine(name: str, options: PipelineOptions, vouched: bool) -> Engine:
    dask = options.view_as(import_dask_runner().DaskOptions)
    here = _is_loopback(dask.address) if dask.address else not dask.scheduler_file
    # A scheduler file is itself on a disk that the cluster shares.
    shares_disk = here or vouched or bool(dask.scheduler_file)
    return Engine(
        name, real_shuffle=False, tagged_outputs=False, shares_disk=shares_disk, is_dask=True
    )


def engine_of(pipeline: beam.Pipeline) -> Engine:
    """The engine that will run `pipeline`."""
    options = pipeline.options
    name = type(pipeline.runner).__name__
    kinds = {kind.__name__ for kind in type(pipeline.runner).__mro__}
    vouched = bool(options.view_as(groups.DebugOptions).lookup_experiment(SHARED_DISK))
    if "DaskRunner" in kinds:
        return _dask_engine(name, options, vouched)
    if "FnApiRunner" in kinds:
        direct = options.view_as(groups.DirectOptions)
        return Engine(
            name,
            in_process=direct.direct_running_mode == "in_memory",
            workers=direct.direct_num_workers or os.cpu_count(),
            real_shuffle=False,
            shares_disk=True,
        )
    if kinds & _DIRECT_RUNNERS:
        return Engine(name, real_shuffle=False, shares_disk=True)
    if "DataflowRunner" in kinds:
        template = options.view_as(groups.GoogleCloudOptions).template_location
        builds_only = bool(template or options.view_as(groups.TestOptions).dry_run)
        return Engine(name, builds_only=builds_only, installs_packages=True)
    loopback = _is_loopback_environment(kinds, options)
    return Engine(
        name,
        real_shuffle="PrismRunner" not in kinds,  # Prism holds every collection in memory.
        shares_disk=loopback or vouched,
        builds_only=bool(options.view_as(groups.PortableOptions).output_executable_path),
        installs_packages=not loopback,
    )


def check_paths(engine: Engine, paths: Iterable[str]) -> None:
    """Fails, before anything is launched, on a path that the workers could not reach."""
    local = next((path for path in paths if not storage.is_remote(path)), None)
    if local is None or engine.shares_disk:
        return
    hints = ["use a gs:// or s3:// path"]
    if "Dataflow" not in engine.name:
        hints.append(f"if every worker mounts it at the same path: --experiments={SHARED_DISK}")
    raise JobError(
        f"{show(local)} is on this machine, and the workers of {engine.name} are not", *hints
    )
