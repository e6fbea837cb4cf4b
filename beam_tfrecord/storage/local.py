"""Files on this machine."""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from beam_tfrecord.storage.base import Entry

_DELETE_TRIES = 3


def _entry(path: str, status: os.stat_result) -> Entry:
    return Entry(path, status.st_size, str(status.st_mtime_ns))


class LocalStore:
    """A `Store` on the local file system."""

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _entry(path, status) if stat.S_ISREG(status.st_mode) else None

    def list_files(self, folder: str, recursive: bool) -> list[Entry]:
        entries: list[Entry] = []
        # Links are followed, so each folder comes with those above it, to tell a loop.
        pending: list[tuple[str, tuple[str, ...]]] = [(folder, ())]
        while pending:
            current, above = pending.pop()
            real = os.path.realpath(current)
            if real in above:
                continue
            try:
                children = list(os.scandir(current))
            except (FileNotFoundError, NotADirectoryError):
                continue
            for child in children:
                if recursive and child.is_dir():
                    pending.append((child.path, (*above, real)))
                elif entry := self.stat(child.path):
                    entries.append(entry)
        return entries

    def open(self, path: str, size: int | None) -> BinaryIO:
        return open(path, "rb")

    @contextlib.contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        folder = os.path.dirname(path) or "."
        os.makedirs(folder, exist_ok=True)
        partial = os.path.join(folder, f".partial-{uuid.uuid4().hex}")
        try:
            with open(partial, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, path)
        except BaseException as error:
            with contextlib.suppress(OSError):
                os.unlink(partial)
            if isinstance(error, OSError) and error.filename in (None, partial):
                error.filename = path
            raise
        if durable:
            self.sync(folder)

    def sync(self, path: str) -> None:
        if os.name == "nt" and os.path.isdir(path):
            return
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts cannot sync.
                error.filename = path
                raise
        finally:
            os.close(descriptor)

    def rename(self, moves: Sequence[tuple[str, str]]) -> None:
        for source, destination in moves:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.replace(source, destination)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)

    def delete_tree(self, folder: str) -> None:
        # A task that its engine gave up on may still be writing here. What it adds can stay.
        for _ in range(_DELETE_TRIES):
            try:
                return shutil.rmtree(folder)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise
        return None
