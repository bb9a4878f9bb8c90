"""CPU kernels for chosen entries of a product."""

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.adjacency import Adjacency
from graphrec.ops.cpu.compiler import kernel
from graphrec.ops.cpu.simd import dot
from graphrec.ops.cpu.threads import array, by_edges, evenly, run


@kernel
def _dots(
    start: int, stop: int, ptr: Array, columns: Array, left: Array, right: Array, out: Array
) -> None:
    for row in range(start, stop):
        for pair in range(ptr[row], ptr[row + 1]):
            out[pair] = dot(left[row], right[columns[pair]])


def dots(left: Tensor, right: Tensor, at: Ragged) -> Tensor:
    """:func:`graphrec.ops.pairs.dots`."""
    out = np.empty(len(at.values), np.float32)
    run(_dots, by_edges(array(at.ptr), left.shape[1]), at.ptr, at.values, left, right, out)
    return torch.from_numpy(out)


@kernel
def _sparse_dots(
    start: int,
    stop: int,
    ptr: Array,
    col: Array,
    weight: Array,
    dense: Array,
    rows: Array,
    columns: Array,
    out: Array,
) -> None:
    for pair in range(start, stop):
        total = np.float32(0)
        for edge in range(ptr[rows[pair]], ptr[rows[pair] + 1]):
            total += weight[edge] * dense[col[edge], columns[pair]]
        out[pair] = total


def sparse_dots(
    graph: Adjacency, weight: Tensor, dense: Tensor, rows: Tensor, columns: Tensor
) -> Tensor:
    """``weighted_sum(graph, weight, dense)[rows, columns]``. ``dense`` may have any strides."""
    out = np.empty(len(rows), np.float32)
    parts = evenly(len(rows), 16 * (len(graph.col) // max(graph.num_rows, 1) + 1))
    matrices = graph.ptr, graph.col, weight, dense.numpy(force=True)
    run(_sparse_dots, parts, *matrices, rows, columns, out)
    return torch.from_numpy(out)
