"""The normaliser of a softmax over the whole catalogue."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from graphrec.ops import formulas
from graphrec.ops.backends import Kernels, expect_shape, first_order, kernels

#: The most logits that are held at a time, by type of device.
MAX_LOGITS = {"cpu": 1 << 25, "cuda": 1 << 27}

#: The logits of fewer queries than this take little room, and are quicker without tiles.
MIN_BATCH = 3

#: On the CPU, logits themselves are rounded to bfloat16, which is too coarse for larger ones.
MAX_BFLOAT16_LOGIT = 64

#: Products of fewer multiplications than this are quick anyway, and stay in float32.
MIN_BFLOAT16 = 1 << 28

#: Vector units and tensor cores need rows of logits whose length is a multiple of this.
ALIGNMENT = 64


def catalogue_logsumexp(
    queries: Tensor, items: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Tensor:
    r"""A weighted sum of log-normalisers, in memory that does not grow with batch times items.

    .. math:: \sum_b w_b \ln \sum_j \exp(q_b \cdot i_j + \mathrm{bias}_j)

    One pass gives the value and the gradients. Large products run in bfloat16 on processors that
    have instructions for it.

    Args:
        queries: ``[batch, dim]``.
        items: ``[items, dim]``.
        weights: ``[batch]``. It gets no gradient.
        bias: ``[items]``. It gets no gradient.
    """
    expect_shape("queries", queries, len(queries), items.shape[-1])
    expect_shape("weights", weights, len(queries))
    if bias is not None:
        expect_shape("bias", bias, len(items))
    backend = kernels(queries, items)
    if backend is None or len(queries) < MIN_BATCH or not items.numel():
        return formulas.catalogue_logsumexp(queries, items, weights, bias)
    bias = items.new_zeros(len(items)) if bias is None else bias.detach().float()
    if not torch.is_grad_enabled():
        queries, items = queries.detach(), items.detach()
    return _Logsumexp.apply(queries, items, weights.detach().float(), bias, backend)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether ``device`` has instructions that multiply matrices of bfloat16."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def _precision(queries: Tensor, items: Tensor) -> torch.dtype:
    if len(queries) * items.numel() < MIN_BFLOAT16 or not has_bfloat16(items.device):
        return torch.float32
    if items.is_cpu and queries.norm(dim=1).max() * items.norm(dim=1).max() > MAX_BFLOAT16_LOGIT:
        return torch.float32
    return torch.bfloat16


def _product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b``, without rounding the result to bfloat16 where torch can avoid that."""
    if a.is_cuda and a.dtype == torch.bfloat16:
        return torch.mm(a, b, out_dtype=torch.float32)
    return a @ b


def _in_blocks(
    backend: Kernels,
    dtype: torch.dtype,
    queries: Tensor,
    items: Tensor,
    weights: Tensor,
    bias: Tensor,
    wanted: tuple[bool, bool],
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each query's log-normaliser, and the ``wanted`` gradients of their weighted sum."""
    num_items, spare = len(items), -len(items) % ALIGNMENT
    table = F.pad(items.to(dtype), (0, 0, 0, spare))
    bias = F.pad(bias, (0, spare), value=-torch.inf)
    blocks = -(-len(queries) * len(table) // MAX_LOGITS[items.device.type])
    values, grad_queries = [], []
    grad_items: Tensor | None = None
    for block, weight in zip(queries.chunk(blocks), weights.chunk(blocks), strict=True):
        terms, peaks, totals = backend.exponentiate(_product(block.to(dtype), table.T), bias, dtype)
        values.append(peaks + totals.log())
        # Scaling the thin factor of each product saves a pass over the terms.
        scale = (weight / totals)[:, None]
        if wanted[0]:
            grad_queries.append(scale * _product(terms, table))
        if wanted[1]:
            part = _product(terms.T, (scale * block).to(dtype))[:num_items]
            grad_items = part.float() if grad_items is None else grad_items.add_(part)
        del terms
    return torch.cat(values), torch.cat(grad_queries) if wanted[0] else None, grad_items


class _Logsumexp(Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, items: Tensor, weights: Tensor, bias: Tensor, backend: Kernels
    ) -> Tensor:
        dtype = _precision(queries, items)
        arguments = queries, items, weights, bias, ctx.needs_input_grad[:2]
        if dtype == torch.float32 and backend.logsumexp is not None:
            values, *grads = backend.logsumexp(*arguments)
        else:
            with torch.autocast(items.device.type, enabled=False):
                values, *grads = _in_blocks(backend, dtype, *arguments)
        ctx.save_for_backward(*grads)
        return (weights * values).sum()

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> Any:
        grads = (None if saved is None else saved * grad for saved in ctx.saved_tensors)
        return *grads, None, None, None
