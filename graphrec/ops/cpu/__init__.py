"""The Numba backend. :class:`graphrec.ops.backends.Kernels` says what each function does."""

from graphrec.ops.cpu import catalogue
from graphrec.ops.cpu.dense import exponentiate, unit, unit_backward
from graphrec.ops.cpu.grouped import group_scatter, grouped_forward
from graphrec.ops.cpu.simd import FEATURES
from graphrec.ops.cpu.sparse import (
    edge_score,
    edge_score_backward,
    row_softmax,
    row_softmax_backward,
    weighted_sum,
    weighted_sum_backward,
)

# Elsewhere than on x86, the BLAS may have matrix units that these kernels cannot reach.
logsumexp = catalogue.logsumexp if "+fma" in FEATURES else None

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
