"""PTransforms and runner set-up: wiring, no logic."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from beam_tfrecord.pipeline.quiet import import_beam as import_beam
from beam_tfrecord.pipeline.quiet import import_local_beam as import_local_beam

if TYPE_CHECKING:
    from beam_tfrecord.run.lifecycle import Driver


def _parsed(options: Any) -> Any:
    import_beam()
    from beam_tfrecord.pipeline.options import parse_options

    return parse_options(options) if isinstance(options, list | tuple) else options


def store_options(options: Any) -> dict[str, Any]:
    """What of `options` says how this process reaches buckets. For None, Beam is not imported."""
    if options is None:
        return {}
    options = _parsed(options)
    from beam_tfrecord.pipeline.options import launcher_storage_options

    return launcher_storage_options(options)


@contextlib.contextmanager
def open_driver(options: Any, workers: int | None) -> Iterator["Driver"]:
    """Imports Beam, and starts what `options` ask for: `PipelineOptions`, or a list of flags."""
    options = _parsed(options)
    from beam_tfrecord.pipeline import launch, runners

    with runners.open_pipeline(options, workers) as pipeline:
        yield launch.BeamDriver(pipeline)
