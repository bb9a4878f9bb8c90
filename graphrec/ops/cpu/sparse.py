"""CPU kernels over the edges of a graph.

One thread computes a whole row, in the order of its edges, so results do not depend on the number
of threads. Each ``_kernel`` handles rows ``start`` to ``stop``.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, LEAST_EXPONENT, fma, item, load, prefetch, splat, store
from graphrec.ops.cpu.threads import array, by_edges, run

#: How many edges ahead a neighbour's row is fetched. Waiting for those rows is the main cost.
AHEAD = 16

#: A sum over all rows is kept in one piece for each group of this many.
GROUP = 64

#: The floats in a cache line.
LINE = 16

#: The columns that a weighted sum keeps in registers.
SLAB = 64


def _over_rows(function: Any, graph: Adjacency, cost: int, *arguments: Any) -> None:
    run(function, by_edges(array(graph.ptr), cost), graph.ptr, graph.col, *arguments)


@inlined
def _fetch(x: Array, source: int) -> None:
    for column in range(0, x.shape[1], LINE):
        prefetch(x, source * x.shape[1] + column)


@inlined
def _ahead(edge: int, col: Array) -> np.uint64:
    # An unsigned index saves the test for a negative one.
    return np.uint64(min(edge + AHEAD, len(col) - 1))


@kernel
def _weighted_sum(
    start: int, stop: int, ptr: Array, col: Array, weight: Array, x: Array, out: Array
) -> None:
    width = x.shape[1]
    whole = width - width % SLAB
    # A slab of columns is summed in registers. With AVX-512, two vectors hold all of it.
    for slab in range(0, whole, SLAB):
        for row in range(start, stop):
            a = b = c = d = splat(0.0)
            for edge in range(ptr[row], ptr[row + 1]):
                later = _ahead(edge, col)
                # A choice of address, unlike a branch, costs nothing when half the weights are 0.
                coming = col[later] * (weight[later] != 0) * width + slab
                for column in range(0, SLAB, LINE):
                    prefetch(x, coming + column)
                if item(weight, edge) != 0:
                    share, at = splat(item(weight, edge)), col[np.uint64(edge)] * width + slab
                    a, b = fma(share, load(x, at), a), fma(share, load(x, at + LANES), b)
                    if 2 * LANES < SLAB:
                        c = fma(share, load(x, at + 2 * LANES), c)
                        d = fma(share, load(x, at + 3 * LANES), d)
            for part in range(SLAB // LANES):
                store(out, row * width + slab + part * LANES, (a, b, c, d)[part])
    for row in range(start, stop if whole < width else start):
        total = out[row, whole:]
        for column in range(len(total)):
            total[column] = 0
        for edge in range(ptr[row], ptr[row + 1]):
            prefetch(x, col[_ahead(edge, col)] * width + whole)
            factor, source = weight[edge], x[col[edge], whole:]
            if factor != 0:
                for column in range(len(total)):
                    total[column] += factor * source[column]


def weighted_sum(graph: Adjacency, weight: Tensor, x: Tensor) -> Tensor:
    out = x.new_empty(graph.num_rows, x.shape[1])
    _over_rows(_weighted_sum, graph, x.shape[1], weight, x, out)
    return out


@kernel
def _weighted_sum_backward(
    start: int,
    stop: int,
    ptr: Array,
    col: Array,
    order: Array,
    weight: Array,
    x: Array,
    grad: Array,
    grad_weight: Array,
    grad_x: Array,
) -> None:
    for source in range(start, stop):
        own, total = x[source], grad_x[source]
        for d in range(len(total)):
            total[d] = 0
        for edge in range(ptr[source], ptr[source + 1]):
            later = _ahead(edge, col)
            _fetch(grad, col[later])
            prefetch(weight, order[later])
            prefetch(grad_weight, order[later])
            share, incoming, dot = weight[order[edge]], grad[col[edge]], np.float32(0)
            for d in range(len(total)):
                dot += own[d] * incoming[d]
                total[d] += share * incoming[d]
            grad_weight[order[edge]] = dot


def weighted_sum_backward(
    graph: Adjacency, weight: Tensor, x: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    by_source, order = graph.transposed
    grads = weight.new_empty(weight.shape), x.new_empty(x.shape)
    _over_rows(_weighted_sum_backward, by_source, x.shape[1], order, weight, x, grad, *grads)
    return grads


@kernel
def _edge_score(
    start: int,
    stop: int,
    ptr: Array,
    col: Array,
    p: Array,
    q: Array,
    w: Array,
    slope: float,
    out: Array,
) -> None:
    for row in range(start, stop):
        own = p[row]
        for edge in range(ptr[row], ptr[row + 1]):
            _fetch(q, col[_ahead(edge, col)])
            other, score = q[col[edge]], np.float32(0)
            for h in range(len(w)):
                z = own[h] + other[h]
                score += w[h] * (z if z > 0 else slope * z)
            out[edge] = score


def edge_score(graph: Adjacency, p: Tensor, q: Tensor, w: Tensor, slope: float) -> Tensor:
    out = p.new_empty(len(graph.col))
    _over_rows(_edge_score, graph, len(w), p, q, w, np.float32(slope), out)
    return out


@kernel
def _edge_score_backward(
    start: int,
    stop: int,
    ptr: Array,
    col: Array,
    grad: Array,
    p: Array,
    q: Array,
    w: Array,
    slope: float,
    grad_p: Array,
    grad_w: Array,
) -> None:
    for row in range(start, stop):
        own, total, of_group = p[row], grad_p[row], grad_w[row // GROUP]
        for h in range(len(w)):
            total[h] = 0
        if ptr[row] == ptr[row + 1]:
            continue
        for edge in range(ptr[row], ptr[row + 1]):
            later = _ahead(edge, col)
            if grad[later] != 0:
                _fetch(q, col[later])
            above, below, other = grad[edge], slope * grad[edge], q[col[edge]]
            if above != 0:
                for h in range(len(w)):
                    total[h] += above if own[h] + other[h] > 0 else below
        for h in range(len(w)):
            of_group[h] += total[h] * own[h]
            total[h] *= w[h]


def edge_score_backward(
    graph: Adjacency, grad: Tensor, p: Tensor, q: Tensor, w: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    grad_p, grad_w = p.new_empty(p.shape), w.new_zeros(graph.num_rows // GROUP + 1, len(w))
    parts = by_edges(array(graph.ptr), len(w), GROUP)
    arguments = grad, p, q, w, np.float32(slope), grad_p, grad_w
    run(_edge_score_backward, parts, graph.ptr, graph.col, *arguments)
    return grad_p, torch.from_numpy(array(grad_w).sum(0, dtype=np.float64)).float()


@kernel
def _row_softmax(start: int, stop: int, ptr: Array, _: Array, logits: Array, out: Array) -> None:
    for row in range(start, stop):
        own, terms = logits[ptr[row] : ptr[row + 1]], out[ptr[row] : ptr[row + 1]]
        peak, total = np.float32(-np.inf), 0.0
        for edge in range(len(own)):
            peak = own[edge] if own[edge] > peak else peak
        for edge in range(len(own)):
            shifted = own[edge] - peak
            terms[edge] = (
                np.float32(0)
                if own[edge] == -np.inf or shifted < LEAST_EXPONENT
                else np.exp(shifted)
            )
            total += terms[edge]
        scale = np.float32(0 if total == 0 else 1 / total)
        for edge in range(len(own)):
            terms[edge] *= scale


def row_softmax(graph: Adjacency, logits: Tensor) -> Tensor:
    out = logits.new_empty(logits.shape)
    _over_rows(_row_softmax, graph, LINE, logits, out)
    return out


@kernel
def _row_softmax_backward(
    start: int, stop: int, ptr: Array, _: Array, shares: Array, grad: Array, out: Array
) -> None:
    for row in range(start, stop):
        first, last, mean = np.uint64(ptr[row]), np.uint64(ptr[row + 1]), np.float32(0)
        for edge in range(first, last):
            mean += shares[edge] * grad[edge]
        for edge in range(first, last):
            out[edge] = shares[edge] * (grad[edge] - mean)


def row_softmax_backward(graph: Adjacency, shares: Tensor, grad: Tensor) -> Tensor:
    out = shares.new_empty(shares.shape)
    _over_rows(_row_softmax_backward, graph, LINE, shares, grad, out)
    return out


@kernel
def _add_product(
    start: int,
    stop: int,
    ptr: Array,
    col: Array,
    weight: Array,
    other_ptr: Array,
    other_col: Array,
    other_weight: Array,
    out: Array,
) -> None:
    for row in range(start, stop):
        for edge in range(ptr[row], ptr[row + 1]):
            for met in range(other_ptr[col[edge]], other_ptr[col[edge] + 1]):
                out[row, other_col[met]] += weight[edge] * other_weight[met]


def add_product(
    left: Adjacency, weight: Tensor, right: Adjacency, right_weight: Tensor, out: Tensor
) -> Tensor:
    """Add the product of two sparse matrices to the dense ``out``, which is contiguous."""
    parts = by_edges(array(left.ptr), 16 * len(right.col) // right.num_rows + 1)
    run(_add_product, parts, left.ptr, left.col, weight, right.ptr, right.col, right_weight, out)
    return out
