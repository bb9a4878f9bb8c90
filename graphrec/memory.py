"""Refusing a job that cannot fit, before it starts."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from graphrec import distributed

GIB = 2**30
_ROOT = Path("/")
#: By type of file system: a control group's files for its limit and its use, and the prefix of the
#: entries in ``memory.stat`` that include its subgroups.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than is free."""


def available(device: torch.device) -> int:
    """Bytes that this process can still take on ``device``."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    # Inside a container, psutil reports the memory of the host.
    return max(min([psutil.virtual_memory().available, *_left_in_groups(), *_left_in_ulimits()]), 0)


def require(needed: int, device: torch.device, job: str, advice: str) -> None:
    """Raise :class:`TooLargeError` unless ``needed`` bytes are free on ``device``."""
    # A worker that refused alone would leave the others waiting for it.
    free = min(distributed.gathered(available(device)))
    if needed > free:
        raise TooLargeError(
            f"{job} needs about {needed / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB "
            f"is free on {device}: {advice}"
        )


def _left_in_ulimits() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _left_in_groups() -> Iterator[int]:
    """What each limit leaves, given all processes under it. Page cache gives way on demand."""
    for group, kind in _groups():
        limit_file, use_file, prefix = _CGROUP_FILES[kind]
        with suppress(OSError, ValueError):  # No such controller here, or a limit of "max".
            limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
            stat: dict[str, int] = {}
            with suppress(OSError):  # Some sandboxes have no statistics.
                lines = (group / "memory.stat").read_text().splitlines()
                stat = {name: int(value) for name, value in map(str.split, lines)}
            cache = sum(stat.get(prefix + name, 0) for name in ("active_file", "inactive_file"))
            # In v1, this entry tells of groups above the one that a container has as its root.
            yield min(limit, stat.get("hierarchical_memory_limit", limit)) - used + cache


def _groups() -> Iterator[tuple[Path, str]]:
    """The folder and type of this process's control group, and of each visible one above it."""
    try:
        memberships, mounts = (
            (_ROOT / "proc/self" / name).read_text(errors="surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    own = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for mount in mounts:
        (root, point), kind = mount.split()[3:5], mount.partition(" - ")[2].split()[0]
        if kind in own:
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            for group in (inner, *inner.parents):
                yield _ROOT / point.lstrip("/") / group, kind
