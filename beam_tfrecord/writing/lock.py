"""Keeps two runs out of one local folder. The system frees the lock when its holder dies."""

import contextlib
import os
from collections.abc import Iterator

import filelock

from beam_tfrecord import storage
from beam_tfrecord.errors import Error, JobError

LOCK = ".beam-lock"


@contextlib.contextmanager
def locked(output: str) -> Iterator[None]:
    """Holds `output` for this run. A folder made only for the lock is taken away again."""
    if storage.is_remote(output):
        yield
        return
    if os.path.exists(output) and not os.path.isdir(output):
        raise JobError(f"{storage.display(output)} is a file; the output must be a folder")
    is_new = not os.path.isdir(output)
    os.makedirs(output, exist_ok=True)
    path = os.path.join(output, LOCK)
    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Error(
            f"another run is writing to {storage.display(output)}", "wait for it, or stop it"
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
        lock.release()
        if is_new:
            with contextlib.suppress(OSError):
                os.rmdir(output)
