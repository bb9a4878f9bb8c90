"""Sparse and softmax primitives with autograd: Numba on the CPU, Triton on CUDA.

Kernels serve ``float32`` tensors. Other types and devices get the same results from plain torch.
"""

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.backends import is_fused, plain
from graphrec.ops.catalogue import catalogue_logsumexp, has_bfloat16
from graphrec.ops.dense import dropout, interaction, linear, some_rows, unit
from graphrec.ops.draws import draw_groups
from graphrec.ops.grouped import grouped_softmax
from graphrec.ops.groups import Groups
from graphrec.ops.precision import double, widest
from graphrec.ops.sparse import edge_dot, edge_score, row_softmax, weighted_sum

__all__ = [
    "Adjacency",
    "Groups",
    "catalogue_logsumexp",
    "double",
    "draw_groups",
    "dropout",
    "edge_dot",
    "edge_score",
    "grouped_softmax",
    "has_bfloat16",
    "interaction",
    "is_fused",
    "linear",
    "plain",
    "row_softmax",
    "some_rows",
    "unit",
    "weighted_sum",
    "widest",
]
