"""Refusing a job that cannot fit, before it starts."""

from pathlib import Path

import psutil
import torch

from graphrec import distributed

GIB = 2**30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than is free."""


def available(device: torch.device) -> int:
    """Bytes that this process can still take on ``device``."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free = psutil.virtual_memory().available
    # Inside a container, psutil reports the memory of the host.
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def require(needed: int, device: torch.device, job: str, advice: str) -> None:
    """Raise :class:`TooLargeError` unless ``needed`` bytes are free on ``device``."""
    # A worker that refused alone would leave the others waiting for it.
    free = min(distributed.gathered(available(device)))
    if needed > free:
        raise TooLargeError(
            f"{job} needs about {needed / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB "
            f"is free on {device}: {advice}"
        )
