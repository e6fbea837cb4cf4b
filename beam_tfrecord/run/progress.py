"""The link between a driver and workers that are its own threads: progress, and stopping.

Beam's local engine reports no progress and lets workers run on after a failure.
"""

import contextlib
import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from typing import Any

from beam_tfrecord.errors import Remarks
from beam_tfrecord.run.limit import Standing


class Cancelled(Exception):
    """The run is over; this worker should stop."""


class Progress:
    """What a run is doing now.

    Attributes:
        stage: Its name, with `done` out of `total` in the stage's own measure.
        reused: The tasks that an earlier run had finished.
        failure: The first error that a worker met.
        hopeless_after: A unit that has too many bad rows; there is no use in reading later ones.
        remarks: The notes and warnings of the manifest, with their hints still as data.
        standings: Of the units of this pass, as far as they are read.
    """

    def __init__(self) -> None:
        self.stage = "planning"
        self.began = time.monotonic()
        self.done = 0.0
        self.total = 0.0
        self.rows = 0
        self.reused = 0
        self.failure: BaseException | None = None
        self.remarks: Remarks | None = None
        self.hopeless_after = float("inf")
        self.standings: dict[int, Standing] = {}
        self._id = uuid.uuid4().hex
        self._cancelled = False
        self._working = 0
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        """Beam pickles all that it passes on. This arrives as itself, or in another process as
        None."""
        _sent[self._id] = self
        return _received, (self._id,)

    def begin(self, stage: str, total: float) -> None:
        self.stage, self.done, self.total, self.rows = stage, 0.0, total, 0
        self.began = time.monotonic()
        self.hopeless_after = float("inf")

    def advance(self, done: float = 0.0, rows: int = 0, reused: int = 0) -> None:
        """Counts some work, and raises `Cancelled` if no more is wanted."""
        with self._changed:
            self.done += done
            self.rows += rows
            self.reused += reused
        if self._cancelled:
            raise Cancelled

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            self._working += 1
        try:
            self.advance()
            yield
        except Exception as error:
            if not self._cancelled:
                self.failure, self._cancelled = error, True
            raise
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()

    def cancel(self, wait_seconds: float) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.wait_for(lambda: not self._working, wait_seconds)


_sent: weakref.WeakValueDictionary[str, Progress] = weakref.WeakValueDictionary()


def _received(key: str) -> Progress | None:
    return _sent.get(key)
