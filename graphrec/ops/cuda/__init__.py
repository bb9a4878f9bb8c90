"""The Triton backend. :class:`graphrec.ops.backends.Kernels` says what each function does."""

from graphrec.ops.cuda.dense import exponentiate, unit, unit_backward
from graphrec.ops.cuda.grouped import group_scatter, grouped_forward
from graphrec.ops.cuda.sparse import (
    edge_score,
    edge_score_backward,
    row_softmax,
    row_softmax_backward,
    weighted_sum,
    weighted_sum_backward,
)

logsumexp = None

__all__ = [
    "edge_score",
    "edge_score_backward",
    "exponentiate",
    "group_scatter",
    "grouped_forward",
    "logsumexp",
    "row_softmax",
    "row_softmax_backward",
    "unit",
    "unit_backward",
    "weighted_sum",
    "weighted_sum_backward",
]
