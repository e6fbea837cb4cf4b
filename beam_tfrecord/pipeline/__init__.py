"""PTransforms and runner set-up: wiring, no logic."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from beam_tfrecord.pipeline.quiet import import_beam

if TYPE_CHECKING:
    from beam_tfrecord.run.lifecycle import Driver


@contextlib.contextmanager
def open_driver(options: Any, workers: int | None) -> Iterator["Driver"]:
    """Imports Beam, and starts what `options` ask for: `PipelineOptions`, or a list of flags."""
    import_beam()
    from beam_tfrecord.pipeline import launch, runners

    if isinstance(options, list | tuple):
        options = runners.parse_options(options)
    with runners.open_pipeline(options, workers) as pipeline:
        yield launch.BeamDriver(pipeline)
