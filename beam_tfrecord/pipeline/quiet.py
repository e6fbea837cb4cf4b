"""Imports Beam, and keeps its logging away from the user's terminal and root logger."""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Iterator

_BEAM_FOLDER = f"{os.sep}apache_beam{os.sep}"
# Optional packages that Beam imports if they are installed, for a third of its start-up.
_EXTRAS = (
    "pandas",
    "pymongo",
    "bson",
    *(f"google.cloud.{name}" for name in ("bigquery", "bigtable", "dataflow", "datastore")),
    *(f"google.cloud.{name}" for name in ("pubsub", "pubsub_v1", "spanner")),
)


def _is_not_from_beam(record: logging.LogRecord) -> bool:
    return _BEAM_FOLDER not in record.pathname


@contextlib.contextmanager
def muted(name: str) -> Iterator[None]:
    """Turns a library's logger off, whatever its level."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drops Beam's log records, unless the user has given the `apache_beam` logger a level.

    Beam calls `logging.basicConfig` freely, which does nothing while the root logger has a
    handler. So an unconfigured one borrows the handler that Python would fall back on.
    """
    root = logging.getLogger()
    with contextlib.ExitStack() as undo:
        if not root.handlers:
            stand_in = logging.lastResort or logging.NullHandler()
            root.addHandler(stand_in)
            undo.callback(root.removeHandler, stand_in)
        if logging.getLogger("apache_beam").level == logging.NOTSET:
            root.addFilter(_is_not_from_beam)  # Some of Beam logs straight to the root.
            undo.callback(root.removeFilter, _is_not_from_beam)
            undo.enter_context(muted("apache_beam"))
        yield


def import_beam() -> None:
    """Imports Beam without its warnings about optional packages."""
    with silenced():
        importlib.import_module("apache_beam")


def import_local_beam() -> None:
    """Imports Beam as if its connectors and Dataflow were not installed. Buckets still work.

    That lasts for the process, so it is only for one that is ours, and runs the local engine.
    """
    hidden = [name for name in _EXTRAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_beam()
    finally:
        for name in hidden:
            del sys.modules[name]
