"""Several processes as one job, on ``torch.distributed``. Alone, every call here is trivial."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")
_state = threading.local()


def join(device: torch.device) -> None:
    """Join the job that ``torchrun`` started, if it did: over NCCL on GPUs, gloo otherwise."""
    started = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ
    if started and not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """Work as a single process, for code whose course depends on this process's clock."""
    before = getattr(_state, "alone", False)
    _state.alone = True
    try:
        yield
    finally:
        _state.alone = before


def size() -> int:
    """The number of workers."""
    together = dist.is_available() and dist.is_initialized() and not getattr(_state, "alone", False)
    return dist.get_world_size() if together else 1


def rank() -> int:
    """This worker's number. Worker 0 leads: it writes checkpoints and shows progress."""
    return dist.get_rank() if size() > 1 else 0


def shard() -> slice:
    """This worker's part of any batch."""
    return slice(rank(), None, size())


def from_leader(value: T) -> T:
    """The leader's ``value``, on every worker."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def gathered(value: T) -> list[T]:
    """Every worker's ``value``, in order."""
    if size() == 1:
        return [value]
    values: list[Any] = [None] * size()
    dist.all_gather_object(values, value)
    return values


def copy_from_leader(tensors: list[Tensor]) -> None:
    """Overwrite ``tensors`` with the leader's."""
    for tensor in tensors if size() > 1 else []:
        dist.broadcast(tensor.detach(), 0)


def summed(tensors: list[Tensor]) -> list[Tensor]:
    """The sum over the workers of each tensor, dense or with sparse rows."""
    if size() == 1:
        return tensors
    dense = [tensor for tensor in tensors if not tensor.is_sparse]
    flat = torch.cat([tensor.flatten() for tensor in dense])
    dist.all_reduce(flat)
    parts = iter(flat.split([tensor.numel() for tensor in dense]))
    return [_summed_rows(t) if t.is_sparse else next(parts).view(t.shape) for t in tensors]


def _summed_rows(tensor: Tensor) -> Tensor:
    # NCCL has no sparse sum, so the workers agree on the rows and sum those densely.
    own = tensor.coalesce()
    touched = torch.zeros(len(tensor), dtype=torch.uint8, device=tensor.device)
    touched[own.indices()[0]] = 1
    dist.all_reduce(touched, dist.ReduceOp.MAX)
    rows = touched.nonzero().squeeze(1)
    values = own.values().new_zeros(len(rows), *tensor.shape[1:])
    values[torch.searchsorted(rows, own.indices()[0])] = own.values()
    dist.all_reduce(values)
    return torch.sparse_coo_tensor(
        rows.unsqueeze(0), values, tensor.shape, is_coalesced=True, check_invariants=False
    )
