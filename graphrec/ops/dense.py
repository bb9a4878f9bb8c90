"""Operations on whole tables, each in one pass over the memory."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from graphrec.ops import formulas
from graphrec.ops.backends import Kernels, first_order, is_fused, kernels


def unit(x: Tensor) -> Tensor:
    """``x [..., dim]`` with each row at length 1. A row of zeros stays one, and has no gradient."""
    if x.numel() and (backend := kernels(x)):
        return _Unit.apply(x, backend)
    return formulas.unit(x)


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Dropout, seeded from torch's global generator for the device of ``x``.

    On the CPU no mask is stored: the backward pass computes it again from the seed.
    """
    if training and 0 < p < 1 and x.is_cpu and is_fused(x):
        return _Dropout.apply(x, p, torch.randint(2**32, (2,), device="cpu").tolist())
    return F.dropout(x, p, training)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``x @ weight.T + bias``."""
    return F.linear(x, weight, bias)


class _Unit(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, backend: Kernels) -> Tensor:
        y, scales = backend.unit(x.reshape(-1, x.shape[-1]))
        ctx.backend = backend
        ctx.save_for_backward(y, scales)
        return y.view(x.shape)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        y, scales = ctx.saved_tensors
        return ctx.backend.unit_backward(y, scales, grad.reshape(y.shape)).view(grad.shape), None


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, keys: list[int]) -> Tensor:
        from graphrec.ops.cpu import dense

        ctx.p, ctx.keys = p, keys
        return dense.dropout(x, p, keys)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Dropout.apply(grad, ctx.p, ctx.keys), None, None
