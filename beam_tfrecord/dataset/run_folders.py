"""Each run's own folder in staging: its name, and the lock that tells when another may delete it.

The name is `FINGERPRINT-ID` for a run that holds the output's lock, and `FINGERPRINT-ID-TIME` for
one that has no lock: a run into a bucket, or a transform in a user's pipeline. 1.0.0 used the
fingerprint alone.
"""

import contextlib
import os
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator

import filelock

from beam_tfrecord import storage
from beam_tfrecord.dataset.manifest import STAGING
from beam_tfrecord.errors import Error, JobError
from beam_tfrecord.storage import local

LOCK = ".beam-lock"  # The system frees it when its holder dies.
LONGEST_RUN_SECONDS = 7 * 24 * 3600  # After that, a run without a lock counts as dead.
_NAME = re.compile(r"(?P<fingerprint>[0-9a-f]{32})(-[0-9a-f]{32}(-(?P<began>[0-9]+))?)?")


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


def new(output: str, fingerprint: str | None = None, has_lock: bool = False) -> str:
    """The folder of a new run. Rows from memory have no fingerprint, and get a random one."""
    began = "" if has_lock else f"-{int(time.time())}"
    name = f"{fingerprint or uuid.uuid4().hex}-{uuid.uuid4().hex}{began}"
    return storage.join(output, STAGING, name)


def is_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def fingerprint_of(folder: str) -> str:
    return storage.name(folder).partition("-")[0]


def of_same_work(folders: Iterable[str], fingerprint: str) -> tuple[str, ...]:
    """Those with this fingerprint. What 1.0.0 staged has another form, so it does not count."""
    return tuple(f for f in folders if storage.name(f).startswith(f"{fingerprint}-"))


def find(output: str) -> list[str]:
    names = storage.list_folders(storage.join(output, STAGING))
    return [storage.join(output, STAGING, name) for name in names if is_name(name)]


def _is_dead(folder: str, has_lock: bool) -> bool:
    match = _NAME.fullmatch(storage.name(folder))
    if match and match["began"]:
        return time.time() - int(match["began"]) > LONGEST_RUN_SECONDS
    return has_lock or storage.is_remote(folder)


def dead(output: str, has_lock: bool, keep: Collection[str] = ()) -> list[str]:
    """The folders whose owners are known to be dead. `has_lock` says that we hold the output's."""
    return [folder for folder in find(output) if folder not in keep and _is_dead(folder, has_lock)]


def delete(output: str, folders: Iterable[str]) -> None:
    """Deletes the folders, and staging itself if that leaves it empty."""
    for folder in folders:
        storage.delete_tree(folder)
    if not storage.is_remote(output):
        with contextlib.suppress(OSError):
            os.rmdir(storage.join(output, STAGING))
