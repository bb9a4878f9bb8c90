"""Sharpness-aware minimisation, for any model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from graphrec.randomness import rewinding

#: From a batch to its loss and the gradient of each parameter.
Gradients = Callable[[Any], tuple[Tensor, list[Tensor]]]


def sharpness_aware(gradients: Gradients, parameters: list[Tensor], rho: float) -> Gradients:
    r"""`SAM <https://arxiv.org/abs/2010.01412>`__: take the gradient a little way uphill.

    .. math:: g = \nabla L(w), \qquad g' = \nabla L(w + \rho\, g / \lVert g \rVert)

    The norm is one over all parameters. Both passes see the same batch and the same dropout.
    """

    def uphill(batch: Any) -> tuple[Tensor, list[Tensor]]:
        with rewinding(parameters[0].device):
            loss, first = gradients(batch)
        with torch.no_grad():
            # With a sparse gradient only its rows move, so only they are copied.
            first = [g.coalesce() if g.is_sparse else g for g in first]
            rows = [g.indices()[0] if g.is_sparse else None for g in first]
            slopes = [g.values() if g.is_sparse else g for g in first]
            weights = [p if r is None else p[r] for p, r in zip(parameters, rows, strict=True)]
            # Subtracting the move afterwards would let rounding errors build up.
            before = list(torch._foreach_mul(weights, 1.0))
            scale = rho / (torch.stack(torch._foreach_norm(slopes)).norm() + 1e-12)
            moved = torch._foreach_add(before, torch._foreach_mul(slopes, scale))
            _write(parameters, rows, list(moved))
        second = gradients(batch)[1]
        with torch.no_grad():
            _write(parameters, rows, before)
        return loss, second

    return uphill


def _write(parameters: list[Tensor], rows: list[Tensor | None], values: list[Tensor]) -> None:
    whole = [n for n, some in enumerate(rows) if some is None]
    if whole:
        torch._foreach_copy_([parameters[n] for n in whole], [values[n] for n in whole])
    for parameter, some, value in zip(parameters, rows, values, strict=True):
        if some is not None:
            parameter.index_copy_(0, some, value)
