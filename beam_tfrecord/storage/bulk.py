"""Large local files, written in the background and moved past the page cache where Linux can.

A shard must reach the disk anyway. Written directly it costs a tenth of the CPU time, pushes
nothing out of the cache, and is on the disk by the time that it is synced.
"""

import errno
import functools
import os
import sys
from concurrent.futures import Future
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from beam_tfrecord.storage.scope import ThreadPool

_ALIGNMENT = 4096  # Of a direct transfer: its offset, its size and its memory.
_BUFFER_BYTES = 2 << 20
_HANDOVER_BYTES = 2 << 20
_LEAST_UNCOPIED_BYTES = 1 << 19

Bytes = npt.NDArray[np.uint8]


def _set_direct(descriptor: int, direct: bool) -> bool:
    """Returns whether transfers are now direct; not every file system has them."""
    if sys.platform != "linux":
        return False
    import fcntl

    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & ~os.O_DIRECT
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | (os.O_DIRECT if direct else 0))
    except OSError:
        return False
    return direct


@functools.cache
def _pool() -> pa.MemoryPool | None:
    """Large buffers come and go with fewer page faults in mimalloc, whatever the default is."""
    return pa.mimalloc_memory_pool() if "mimalloc" in pa.supported_memory_backends() else None


def allocate(size: int, offset: int = 0) -> pa.Buffer:
    """Memory that can move directly to or from a file at `offset`, so needs no copy."""
    buffer = pa.allocate_buffer(size + _ALIGNMENT, _pool())
    start = (offset - buffer.address) % _ALIGNMENT
    return pa.py_buffer(memoryview(buffer)[start : start + size])  # Arrow's slice is read-only.


class BulkWriter:
    """Writes to a new, empty file. What it is given must not change afterwards."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._held: list[Any] = []
        self._held_bytes = 0
        self._thread = ThreadPool(1)
        self._pending: Future[None] | None = None
        self._is_direct = False
        self._buffer = np.empty(0, np.uint8)
        self._filled = 0

    def __enter__(self) -> "BulkWriter":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if failure is None:
            if self._pending:
                self._pending.result()
                self._is_direct = _set_direct(self._file.fileno(), False)  # The end is no block.
                self._flush()
            self._file.writelines(self._held)

    def write(self, data: Any) -> None:
        self._held.append(data)
        self._held_bytes += len(data)
        if self._held_bytes < _HANDOVER_BYTES:
            return
        if self._pending:
            self._pending.result()
        else:
            self._buffer = np.frombuffer(allocate(_BUFFER_BYTES), np.uint8)
            self._is_direct = _set_direct(self._file.fileno(), True)
        self._pending = self._thread.submit(self._take, self._held)
        self._held, self._held_bytes = [], 0

    def _take(self, chunks: list[Any]) -> None:
        while chunks:
            data = np.frombuffer(chunks.pop(0), np.uint8)
            if len(data) >= _LEAST_UNCOPIED_BYTES and self._is_in_step(data):
                start = -self._filled % _ALIGNMENT
                stop = len(data) - (len(data) - start) % _ALIGNMENT
                self._copy(data[:start])
                self._flush()
                self._write_all(data[start:stop])
                data = data[stop:]
            self._copy(data)

    def _is_in_step(self, data: Bytes) -> bool:
        """Whether the blocks of the memory would be those of the file."""
        return bool((data.ctypes.data - self._filled) % _ALIGNMENT == 0)

    def _copy(self, data: Bytes) -> None:
        while len(data):
            size = min(len(data), _BUFFER_BYTES - self._filled)
            self._buffer[self._filled : self._filled + size] = data[:size]
            self._filled, data = self._filled + size, data[size:]
            if self._filled == _BUFFER_BYTES:
                self._flush()

    def _flush(self) -> None:
        self._write_all(self._buffer[: self._filled])
        self._filled = 0

    def _write_all(self, data: Bytes) -> None:
        while len(data):
            try:
                data = data[os.write(self._file.fileno(), data.data) :]
            except OSError as error:
                if error.errno != errno.EINVAL or not self._is_direct:
                    raise
                self._is_direct = _set_direct(self._file.fileno(), False)


class BulkReader:
    """Reads large ranges of a file that is read only once, so is not worth caching."""

    def __init__(self, file: BinaryIO, is_local: bool) -> None:
        self._file = file
        self._is_direct = is_local and _set_direct(file.fileno(), True)

    def read(self, start: int, size: int) -> pa.Buffer:
        """Fewer bytes if the file ends before."""
        if self._is_direct:
            try:
                return self._read_directly(start, size)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                self._is_direct = _set_direct(self._file.fileno(), False)
        self._file.seek(start)
        return pa.py_buffer(self._file.read(size))

    def _read_directly(self, start: int, size: int) -> pa.Buffer:
        lead = start % _ALIGNMENT
        whole = lead + size + -(lead + size) % _ALIGNMENT
        buffer = allocate(whole)
        got = os.preadv(self._file.fileno(), [memoryview(buffer)], start - lead)
        return buffer.slice(lead, max(min(size, got - lead), 0))
