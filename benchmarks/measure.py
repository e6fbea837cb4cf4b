"""The time and memory of a whole process and all its descendants. Linux only."""

import contextlib
import ctypes
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.1


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    printed: str


def _resident_bytes(pid):
    """Of the processes below `pid`."""
    total = 0
    with contextlib.suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
                total += pages * os.sysconf("SC_PAGE_SIZE") + _resident_bytes(child)
    return total


def _watch_memory(peaks, done):
    while not done.wait(_POLL_SECONDS):
        peaks.append(_resident_bytes(os.getpid()))


def _reap_all():
    with contextlib.suppress(ChildProcessError):
        while True:
            yield os.wait4(-1, 0)[2]


def measure(command, cores, environment):
    """Runs `command` on `cores`. A child inherits our peak memory, so this process stays small."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans count too.
    list(_reap_all())  # But not those of an earlier command, such as py-spy's.
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]
    peaks, done = [], threading.Event()
    threading.Thread(target=_watch_memory, args=(peaks, done), daemon=True).start()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(pinned, stdout=out, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        usages = [usage, *_reap_all()]
        done.set()
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, pinned, stderr=errors.read())
        cpu = sum(each.ru_utime + each.ru_stime for each in usages)
        peak = max(peaks + [each.ru_maxrss * 1024 for each in usages])
        return Usage(wall, cpu, peak / 1e6, out.read())
