"""Which kernels, if any, an operation runs on."""

import os
import shutil
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol, cast

import torch
from torch import Tensor

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.groups import Groups

_state = threading.local()


class Kernels(Protocol):
    """What a backend supplies. Tensors are ``float32``, of any strides, and their shapes agree."""

    #: The catalogue softmax in float32, where the backend's own products beat those of torch.
    logsumexp: Callable[..., tuple[Tensor, Tensor | None, Tensor | None]] | None

    def weighted_sum(self, graph: Adjacency, weight: Tensor, x: Tensor) -> Tensor:
        """:func:`graphrec.ops.weighted_sum`."""

    def weighted_sum_backward(
        self, graph: Adjacency, weight: Tensor, x: Tensor, grad: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradients of ``weight`` and ``x``, from one pass over the edges."""

    def edge_score(self, graph: Adjacency, p: Tensor, q: Tensor, w: Tensor, slope: float) -> Tensor:
        """:func:`graphrec.ops.edge_score`."""

    def edge_score_backward(
        self, graph: Adjacency, grad: Tensor, p: Tensor, q: Tensor, w: Tensor, slope: float
    ) -> tuple[Tensor, Tensor]:
        """The gradient of ``p``, and the part of the gradient of ``w`` that is linear in ``p``."""

    def row_softmax(self, graph: Adjacency, logits: Tensor) -> Tensor:
        """:func:`graphrec.ops.row_softmax`."""

    def row_softmax_backward(self, graph: Adjacency, shares: Tensor, grad: Tensor) -> Tensor:
        """The gradient of the logits whose softmax is ``shares``."""

    def unit(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of a matrix at length 1, and the factor that took each there."""

    def unit_backward(self, y: Tensor, scales: Tensor, grad: Tensor) -> Tensor:
        """The gradient of the matrix for which :meth:`unit` gave ``y`` and ``scales``."""

    def exponentiate(
        self, logits: Tensor, bias: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor, Tensor]:
        """``exp(logits + bias - peak)`` in ``dtype``, each row's peak, and each row's sum.

        The number of columns is a multiple of 64, and ``logits`` may be overwritten.
        """

    def grouped_forward(
        self,
        queries: Tensor,
        items: Tensor,
        groups: Groups,
        weights: Tensor,
        pulls: Tensor,
        scale: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """:func:`graphrec.ops.grouped_softmax`, and its gradient with respect to ``queries``.

        Then come its slopes in the dot products: ``[groups, draws, SIZE]`` for the drawn items,
        and ``[edges]`` for the own ones.
        """

    def group_scatter(
        self, terms: Tensor, queries: Tensor, groups: Groups, factor: Tensor, out: Tensor
    ) -> None:
        """Add ``factor * terms @ queries`` of each group to its drawn rows of ``out``."""


@cache
def _load(device: torch.device) -> Kernels | None:
    if device.type == "cpu" or (device.type == "cuda" and _runs_triton(device)):
        return cast(Kernels, import_module(f"graphrec.ops.{device.type}"))
    return None


def _runs_triton(device: torch.device) -> bool:
    """Triton builds a Python extension to launch its kernels, and has none for older GPUs."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return (
        find_spec("triton") is not None
        and any(map(shutil.which, compilers))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
        and torch.cuda.get_device_capability(device) >= (7, 0)
    )


def kernels(*tensors: Tensor) -> Kernels | None:
    """The backend for an operation on ``tensors``, or ``None`` if it must run in plain torch."""
    device = tensors[0].device
    if torch.compiler.is_compiling() or getattr(_state, "plain", False):
        return None
    if any(tensor.dtype != torch.float32 or tensor.device != device for tensor in tensors):
        return None
    return _load(device)


def is_fused(x: Tensor) -> bool:
    """Whether operations on ``x`` run on compiled kernels."""
    return kernels(x) is not None


@contextmanager
def plain() -> Iterator[None]:
    """Run every operation of this thread in plain torch, which has second derivatives."""
    before = getattr(_state, "plain", False)
    _state.plain = True
    try:
        yield
    finally:
        _state.plain = before


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Make a hand-written backward refuse ``create_graph``, under which it would be wrong."""

    @wraps(backward)
    def checked(ctx: Any, grad: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "compiled kernels have no second derivative: "
                "run the forward pass inside `with graphrec.ops.plain():`"
            )
        return backward(ctx, grad)

    return checked


def expect_shape(name: str, tensor: Tensor, *shape: int) -> None:
    """Refuse a tensor of another shape, beyond whose end a kernel might read."""
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")
