"""How much memory this process may still use."""

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The files with a group's limit and its use, in versions 2 and 1 of Linux's control groups.
_ACCOUNTS = ("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes")
_NO_LIMIT = 2**60


def require_memory(what: str, needed: int, free: int | None = None) -> None:
    """Refuse what needs more bytes than are free, by default on the host."""
    free = free_memory() if free is None else free
    if needed > free:
        raise MemoryError(f"{what} would need {_shown(needed)}; {_shown(max(free, 0))} are free")


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def free_memory() -> int:
    """Return the bytes that the machine, the process's limits and its control groups all allow."""
    return max(min(psutil.virtual_memory().available, *_by_ulimit(), *_by_cgroups()), 0)


def _by_ulimit() -> Iterator[int]:
    yield _NO_LIMIT
    if psutil.LINUX:
        import resource

        for kind, use in (resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data"):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), use)


def _by_cgroups() -> Iterator[int]:
    for limit, usage in _limited_groups():
        with contextlib.suppress(OSError, ValueError):
            # Cached files count as used, but give way.
            statistics = usage.with_name("memory.stat").read_text()
            cached = re.findall(r"inactive_file (\d+)", statistics) or [0]
            yield limit - int(usage.read_text()) + int(cached[-1])


@functools.cache
def _limited_groups() -> list[tuple[int, Path]]:
    """Return the limit and the usage file of each group around this process that has a limit."""
    groups = []
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents) if controller in ("", "memory") else ():
            limit, usage = (_CGROUPS / controller / group / f for f in _ACCOUNTS[bool(controller)])
            with contextlib.suppress(OSError, ValueError):  # it is not mounted, or says "max"
                groups.append((int(limit.read_text()), usage))
    return [(limit, usage) for limit, usage in groups if limit < _NO_LIMIT]
