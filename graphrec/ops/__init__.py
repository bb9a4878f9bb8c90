"""Sparse and softmax primitives with autograd: Numba on the CPU, Triton on CUDA."""

from torch.nn.functional import dropout, linear

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.backends import is_fused, plain
from graphrec.ops.formulas import catalogue_logsumexp, edge_score, row_softmax, unit, weighted_sum

__all__ = [
    "Adjacency",
    "catalogue_logsumexp",
    "dropout",
    "edge_score",
    "is_fused",
    "linear",
    "plain",
    "row_softmax",
    "unit",
    "weighted_sum",
]
