"""graphrec's savings in a graph step, for the peers. This needs only torch and SciPy.

A trimmed step computes the last layer for the nodes of its batch alone, and goes back through a
product with a transpose that is already in CSR form. Its loss and gradients are the whole step's.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from scipy.sparse import csr_matrix
from torch import Tensor, nn


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: csr_matrix, transpose: csr_matrix, x: Tensor) -> Tensor:
        context.transpose = transpose
        return _times(matrix, x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, _times(context.transpose, gradient.contiguous())


def _times(matrix: csr_matrix, x: Tensor) -> Tensor:
    """``matrix @ x``. On a CPU, this is torch's fastest way to it."""
    columns, ptr, weights = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    x = x.detach().float()
    return F.embedding_bag(columns, x, ptr[:-1], mode="sum", per_sample_weights=weights)


class Neighbours:
    """Weighted sums over each node's neighbours, in a symmetric graph on the CPU."""

    def __init__(self, edges: Tensor, weights: Tensor, size: int) -> None:
        self.matrix = csr_matrix((weights.numpy(), tuple(edges.int().numpy())), (size, size))

    def __call__(self, x: Tensor, nodes: Tensor | None = None) -> Tensor:
        """The sums of all nodes, or of ``nodes``."""
        if nodes is None:
            return _Product.apply(self.matrix, self.matrix, x)
        rows = self.matrix[nodes.numpy()]
        return _Product.apply(rows, rows.T.tocsr(), x)

    def light(self, x: Tensor, layers: int, nodes: Tensor) -> Tensor:
        """LightGCN's vectors of ``nodes``."""
        total = x.index_select(0, nodes)
        for _ in range(layers - 1):
            x = self(x)
            total = total + x.index_select(0, nodes)
        return (total + self(x, nodes)) / (layers + 1)


def distinct(*parts: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, ...]]]:
    """The distinct nodes in ``parts``, and a function that deals their vectors back out."""
    nodes, places = torch.cat(parts).unique(return_inverse=True)
    return nodes, lambda x: x.index_select(0, places).split([len(part) for part in parts])


def disagreement(model: nn.Module, *losses: Callable[[], Tensor]) -> float:
    """The greatest relative difference from the first loss or its gradients, without dropout."""
    model.eval()
    sides = []
    for loss in losses:
        value = loss().sum()
        gradients = torch.autograd.grad(value, list(model.parameters()))
        sides.append((value.detach(), torch.cat([one.flatten() for one in gradients])))
    pairs = (pair for side in sides[1:] for pair in zip(sides[0], side, strict=True))
    return max(float((a - b).norm() / a.norm()) for a, b in pairs)
