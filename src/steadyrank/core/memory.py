"""Refuse work that cannot fit in memory, before allocating it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from steadyrank.core.errors import TooLargeError

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {  # by controller: the limit, the usage, and memory.stat's line for idle cache
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_NEGLIGIBLE = 1 << 22


def require_memory(n_bytes: float, what: str, alternative: str) -> None:
    """Raise MemoryError, naming `what`, its size and the `alternative`, if it exceeds the free memory."""
    if n_bytes > _NEGLIGIBLE and n_bytes > (free := free_memory()):
        raise TooLargeError(f"{what} needs {_size(n_bytes)} and {_size(free)} is free; {alternative}")


def free_memory() -> int:
    """The bytes that this process can still take: fewer under `ulimit` or in a container."""
    return max(min([psutil.virtual_memory().available, *_under_rlimits(), *_under_cgroups()]), 0)


def _under_rlimits() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit, _ = process.rlimit(resource)
            if limit != psutil.RLIM_INFINITY:
                yield limit - taken


def _under_cgroups() -> Iterator[int]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        *names, cache = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_CGROUPS / controller / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # this level is not mounted, or its limit reads "max"
                limit, used = (int((folder / name).read_text()) for name in names)
                figures = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield limit - used + int(figures.get(cache, 0))


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
