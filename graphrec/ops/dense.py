"""Operations on whole tables."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from graphrec.ops import formulas
from graphrec.ops.backends import Kernels, expect_shape, first_order, is_fused, kernels
from graphrec.ops.catalogue import has_bfloat16

#: oneDNN compiles code for each new shape, which pays from about this many multiplications.
MIN_ONEDNN = 1 << 27

#: The CPU's own products take widths that are multiples of this.
TILE = 32


def unit(x: Tensor) -> Tensor:
    """``x [..., dim]`` with each row at length 1. A row of zeros stays one, and has no gradient."""
    if x.numel() and (backend := kernels(x)):
        return _Unit.apply(_rows(x), backend).view(x.shape)
    return formulas.unit(x)


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Dropout, seeded from torch's global generator for the device of ``x``.

    On the CPU no mask is stored: the backward pass computes it again from the seed.
    """
    if training and 0 < p < 1 and x.is_cpu and is_fused(x):
        return _Dropout.apply(x, p, _keys())
    return F.dropout(x, p, training)


def _keys() -> list[int]:
    return torch.randint(2**32, (2,), device="cpu").tolist()


def interaction(
    mean: Tensor, own: Tensor, weights: Tensor, biases: Tensor, slope: float, p: float = 0.0
) -> Tensor:
    r"""NGCF's step from a node's ``own`` vector :math:`x` and its neighbours' ``mean`` :math:`s`.

    .. math:: \operatorname{dropout}_p\big(\phi(W_1 s + b_1) + \phi(W_2 (s \odot x) + b_2)\big)

    Args:
        mean, own: ``[nodes, dim]``.
        weights: ``[2, width, dim]``.
        biases: ``[2, width]``.
        slope: The slope of :math:`\phi`, LeakyReLU, below 0.
    """
    width, dim = weights.shape[1:]
    expect_shape("mean", mean, len(own), dim)
    expect_shape("own", own, len(own), dim)
    expect_shape("weights", weights, 2, width, dim)
    expect_shape("biases", biases, 2, width)
    fits = len(own) and p < 1 and not (width % TILE or dim % TILE)
    if fits and mean.is_cpu and kernels(mean, own, weights, biases):
        return _Interaction.apply(mean, own, weights, biases, slope, p)
    plain = F.leaky_relu_(linear(mean, weights[0], biases[0]), slope)
    product = F.leaky_relu_(linear(mean * own, weights[1], biases[1]), slope)
    return dropout(plain + product, p)


def some_rows(x: Tensor, rows: Tensor) -> Tensor:
    """``x[rows]``, for an ``x`` whose other uses give it a dense gradient.

    Adding a few rows to that gradient spares a CPU a second array as large as ``x``.
    """
    if x.is_cpu and is_fused(x) and 2 * len(rows) < len(x):
        picked = F.embedding(rows, x, sparse=True)
        if picked.requires_grad:  # Torch would add a strided gradient one row at a time.
            picked.register_hook(Tensor.contiguous)
        return picked
    return x.index_select(0, rows)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``x @ weight.T + bias``, by the library that is fastest on this processor.

    A large product that trains ``weight`` runs in bfloat16 on a CPU that has instructions for it.
    """
    large = x.numel() * len(weight) >= MIN_ONEDNN
    if large and x.is_cpu and weight.dim() == 2 and kernels(x, weight):
        if torch.is_grad_enabled() and weight.requires_grad and has_bfloat16(x.device):
            offset = None if bias is None else bias.bfloat16()
            return F.linear(x.bfloat16(), weight.bfloat16(), offset).float()
        if _prefers_onednn():
            return _Linear.apply(x, weight, bias)
    return F.linear(x, weight, bias)


@cache
def _prefers_onednn() -> bool:
    """MKL, behind ``F.linear``, leaves AVX-512 unused on AMD's processors, which have SSE4a."""
    from graphrec.ops.cpu.simd import FEATURES

    return {"+avx512f", "+sse4a"} <= FEATURES and hasattr(torch.ops.mkldnn, "_linear_pointwise")


class _Linear(Function):
    """Its result is no view, for which an activation in place would cost several copies."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            linear(grad, weight.T) if wanted[0] else None,
            _rows(grad).T @ _rows(x) if wanted[1] else None,
            _rows(grad).sum(0) if wanted[2] else None,
        )


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


class _Interaction(Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        from graphrec.ops.cpu import interaction

        mean, own, weights, biases, slope, p = arguments
        ctx.rates, keys = (slope, p), tuple(_keys()) if p else (0, 0)
        out, bits = interaction.forward(mean, own, weights, biases, slope, p, keys)
        ctx.save_for_backward(bits, mean, own, weights)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        from graphrec.ops.cpu import interaction

        return *interaction.backward(grad, *ctx.saved_tensors, *ctx.rates), None, None


class _Unit(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, backend: Kernels) -> Tensor:
        y, scales = backend.unit(x)
        ctx.backend = backend
        ctx.save_for_backward(y, scales)
        return y

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.backend.unit_backward(*ctx.saved_tensors, grad), None


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, keys: list[int]) -> Tensor:
        from graphrec.ops.cpu import dense

        ctx.p, ctx.keys = p, keys
        return dense.dropout(x, p, keys)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _Dropout.apply(grad, ctx.p, ctx.keys), None, None
