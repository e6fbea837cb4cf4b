"""Keeps two runs out of one local folder. The system frees the lock when its holder dies."""

import contextlib
import os
from collections.abc import Iterator

import filelock

from beam_tfrecord import storage
from beam_tfrecord.errors import Error, JobError
from beam_tfrecord.storage import local

LOCK = ".beam-lock"


@contextlib.contextmanager
def _folder(output: str) -> Iterator[None]:
    """A folder that is made only for the lock is taken away again."""
    if os.path.exists(output) and not os.path.isdir(output):
        raise JobError(f"{storage.display(output)} is a file; the output must be a folder")
    is_new = not os.path.isdir(output)
    os.makedirs(output, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(output)


@contextlib.contextmanager
def locked(output: str) -> Iterator[bool]:
    """Holds `output` for this run, and says whether it does: a bucket has no lock."""
    if storage.is_remote(output):
        yield False
        return
    with _folder(output), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(local.locked(os.path.join(output, LOCK), wait=False))
        except filelock.Timeout:
            raise Error(
                f"another run is writing to {storage.display(output)}", "wait for it, or stop it"
            ) from None
        yield True
