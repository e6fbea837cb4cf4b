"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _quotas(root: Path, membership: Path) -> Iterator[float]:
    """The CPU limits, in cores, of our control group and those above it, in either version."""
    groups = {Path(line.split(":", 2)[-1].lstrip("/")) for line in _words(membership)}
    for group in {Path(), *groups, *(above for ours in groups for above in ours.parents)}:
        old = root / "cpu" / group
        for limit in (
            _words(root / group / "cpu.max"),
            _words(old / "cpu.cfs_quota_us") + _words(old / "cpu.cfs_period_us"),
        ):
            if len(limit) == 2 and all(map(str.isdigit, limit)):  # No limit is "max" or -1.
                yield int(limit[0]) / int(limit[1])


def usable_cores(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The cores that we are allowed on, or fewer where a container's quota pays for fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([allowed or 1, *map(math.ceil, _quotas(root, membership))]))
