"""Files that a run keeps for itself: outputs with checksums, receipts and parcels.

No name in staging has `.tfrecord` in it, so no reader's glob finds one.
"""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import io
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Generic, NamedTuple, Protocol, TypeVar, cast

import crc32c
import pyarrow as pa

from beam_tfrecord import storage
from beam_tfrecord.errors import Error
from beam_tfrecord.storage.bulk import BulkReader, BulkWriter

CHUNK_BYTES = 1 << 20


class Staged(NamedTuple):
    """A file in staging."""

    path: str
    size: int
    crc32c: int


class Sink:
    """A file being written, with its size and checksum so far."""

    def __init__(self, path: str, file: BinaryIO | BulkWriter) -> None:
        self._path = path
        self._file = file
        self._crc32c = 0
        self.size = 0

    def write(self, data: Any) -> None:
        self._file.write(data)
        self._crc32c = crc32c.crc32c(data, self._crc32c)
        self.size += len(data)

    def staged(self) -> Staged:
        return Staged(self._path, self.size, self._crc32c)


@contextlib.contextmanager
def create(folder: str, kind: str, durable: bool = False) -> Iterator[Sink]:
    """A new file under a name of its own, so that two tries at one unit never meet."""
    path = storage.join(folder, f"{kind}-{uuid.uuid4().hex}")
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(storage.create(path, durable))
        yield Sink(path, file if storage.is_remote(path) else stack.enter_context(BulkWriter(file)))


def write(folder: str, kind: str, data: bytes, durable: bool = False) -> Staged:
    with create(folder, kind, durable) as sink:
        sink.write(data)
    return sink.staged()


@contextlib.contextmanager
def ranges(path: str, size: int) -> Iterator[Callable[[int, int], pa.Buffer]]:
    """Gives a function that reads a number of bytes from an offset."""
    with storage.open_read(path, size) as file:
        reader = BulkReader(file, not storage.is_remote(path))

        def read(start: int, wanted: int) -> pa.Buffer:
            if len(data := reader.read(start, wanted)) < wanted:
                raise Error(f"{path} was cut short during the run", "run the command again")
            return data

        yield read


def size_and_crc32c(file: BinaryIO | io.RawIOBase) -> tuple[int, int]:
    """Reads an open file to its end, and closes it."""
    size = checksum = 0
    with file:
        while chunk := file.read(CHUNK_BYTES):
            size, checksum = size + len(chunk), crc32c.crc32c(chunk, checksum)
    return size, checksum


def has_checksum(file: Staged) -> bool:
    """Reads the file to tell whether it is as it was written."""
    entry = storage.stat(file.path)
    if entry is None or entry.size != file.size:
        return False
    try:
        return size_and_crc32c(storage.open_read(file.path, file.size)) == (file.size, file.crc32c)
    except FileNotFoundError:
        return False


def _is_intact(file: Staged) -> bool:
    """A store's upload is whole; a disk's may not be."""
    if not storage.is_remote(file.path):
        return has_checksum(file)
    entry = storage.stat(file.path)
    return entry is not None and entry.size == file.size


def owned(file: Staged, folder: str) -> Staged:
    """The file in `folder`, where it is linked if it lies in that of an earlier run."""
    if storage.parent(file.path) == folder:
        return file
    path = storage.join(folder, storage.name(file.path))
    storage.link([(file.path, path)])
    return file._replace(path=path)


class _OwnValuesOnly(pickle.Unpickler):
    """Builds our own value types and nothing else: others may write to an output folder."""

    def find_class(self, module: str, name: str) -> type:
        if module.startswith("beam_tfrecord.") and "." not in name:
            found = super().find_class(module, name)
            is_own = isinstance(found, type) and found.__module__ == module
            if is_own and (dataclasses.is_dataclass(found) or issubclass(found, tuple | enum.Enum)):
                return cast(type, found)
        raise pickle.UnpicklingError(f"{module}.{name}")


class _HasFiles(Protocol):
    def files(self) -> list[Staged]: ...


Result = TypeVar("Result", bound=_HasFiles)


def recall(folders: Iterable[str], key: str, kind: type[Result]) -> Result | None:
    """What `remember` stored under `key` in one of the folders, if all its files are intact."""
    return next(filter(None, (_recall(folder, key, kind) for folder in folders)), None)


def _recall(folder: str, key: str, kind: type[Result]) -> Result | None:
    try:
        data = storage.read_bytes(storage.join(folder, f"receipt-{key}"))
    except FileNotFoundError:
        return None
    if hashlib.sha256(data[32:]).digest() != data[:32]:
        return None
    try:
        result = _OwnValuesOnly(io.BytesIO(data[32:])).load()
    except (pickle.UnpicklingError, AttributeError, ImportError, TypeError):
        return None
    if not isinstance(result, kind):
        return None
    usable = (storage.parent(file.path) == folder and _is_intact(file) for file in result.files())
    return result if all(usable) else None


def remember(folder: str, key: str, result: _HasFiles) -> None:
    data = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    storage.write_bytes(
        storage.join(folder, f"receipt-{key}"), hashlib.sha256(data).digest() + data
    )


Value = TypeVar("Value")
_opening = threading.Lock()


@functools.lru_cache(maxsize=2)
def _open_parcel(checksum: str, source: str | bytes) -> Any:
    data = source if isinstance(source, bytes) else storage.read_bytes(source)
    if hashlib.sha256(data).hexdigest() != checksum:
        raise Error(f"{source!s} was changed during the run", "run the command again")
    return pickle.loads(data)


@dataclasses.dataclass(frozen=True)
class Parcel(Generic[Value]):
    """A value that crosses Beam: as its pickle if that is small, else as a path in staging."""

    checksum: str
    source: str | bytes

    @classmethod
    def of(cls, value: Value, folder: str | None, inline_bytes: int) -> "Parcel[Value]":
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        checksum = hashlib.sha256(data).hexdigest()
        if folder is None or len(data) <= inline_bytes:
            return cls(checksum, data)
        path = storage.join(folder, f"parcel-{checksum[:32]}")
        storage.write_bytes(path, data)
        return cls(checksum, path)

    def open(self) -> Value:
        with _opening:  # So that the threads of a worker share one copy.
            return cast(Value, _open_parcel(self.checksum, self.source))
