# mypy: allow-untyped-defs
"""Triton kernels over the edges of a graph.

A program is one warp. It takes one chunk of a row's edges and one slab of the columns. Slabs are
the slower axis of the grid, so the columns that are being gathered stay in the L2 cache. A row of
several chunks is added up with atomics, and so in no fixed order.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from graphrec.ops.adjacency import Adjacency
from graphrec.ops.cuda.chunks import CHUNK, chunks, launch

#: The columns and the edges that a program holds at a time.
SLAB, STEP = 64, 16


def _over_slabs(kernel: Any, graph: Adjacency, width: int, *arguments: Any) -> None:
    table = chunks(graph)
    grid = len(table), triton.cdiv(width, SLAB)
    launch(
        kernel, grid, table, graph.col, *arguments, WIDTH=width, SLAB=SLAB, STEP=STEP, num_warps=1
    )


def _over_chunks(kernel: Any, graph: Adjacency, *arguments: Any) -> None:
    table = chunks(graph)
    launch(kernel, (len(table),), table, *arguments, CHUNK=CHUNK, num_warps=1)


def _per_slab(graph: Adjacency, x: Tensor) -> Tensor:
    """Room for what each slab of ``x`` adds to a number for each edge."""
    return x.new_empty(triton.cdiv(x.shape[1], SLAB), len(graph.col))


@triton.jit
def _chunk(table):
    at = table + tl.program_id(0).to(tl.int64) * 5
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3), tl.load(at + 4)


@triton.jit
def _slab(WIDTH: tl.constexpr, SLAB: tl.constexpr):
    columns = tl.program_id(1) * SLAB + tl.arange(0, SLAB)
    return columns, columns < WIDTH


@triton.jit
def _gather(x, rows, wanted, columns, WIDTH: tl.constexpr):
    at = x + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]
    return tl.load(at, mask=wanted[:, None] & (columns < WIDTH)[None, :], other=0.0)


@triton.jit
def _add_to_row(at, values, inside, first, last):
    if last - first > 1:
        tl.atomic_add(at, values, mask=inside, sem="relaxed")
    elif tl.program_id(0) < last:
        tl.store(at, values, mask=inside)


@triton.jit
def _weighted_sum(
    table, col, weight, x, out, WIDTH: tl.constexpr, SLAB: tl.constexpr, STEP: tl.constexpr
):
    row, start, stop, first, last = _chunk(table)
    columns, inside = _slab(WIDTH, SLAB)
    total = tl.zeros([STEP, SLAB], tl.float32)
    while start < stop:
        edges = start + tl.arange(0, STEP)
        shares = tl.load(weight + edges, mask=edges < stop, other=0.0)
        sources = tl.load(col + edges, mask=edges < stop, other=0)
        total += shares[:, None] * _gather(x, sources, shares != 0, columns, WIDTH)
        start += STEP
    _add_to_row(out + row * WIDTH + columns, tl.sum(total, 0), inside, first, last)


def weighted_sum(graph: Adjacency, weight: Tensor, x: Tensor) -> Tensor:
    out = x.new_zeros(graph.num_rows, x.shape[1])
    _over_slabs(_weighted_sum, graph, x.shape[1], weight, x, out)
    return out


@triton.jit
def _weighted_sum_backward(
    table,
    col,
    order,
    weight,
    x,
    grad,
    dots,
    grad_x,
    num_edges,
    WIDTH: tl.constexpr,
    SLAB: tl.constexpr,
    STEP: tl.constexpr,
):
    source, start, stop, first, last = _chunk(table)
    columns, inside = _slab(WIDTH, SLAB)
    own = tl.load(x + source * WIDTH + columns, mask=inside, other=0.0)
    dots += tl.program_id(1).to(tl.int64) * num_edges
    total = tl.zeros([SLAB], tl.float32)
    while start < stop:
        edges = start + tl.arange(0, STEP)
        real = edges < stop
        places = tl.load(order + edges, mask=real, other=0)
        incoming = _gather(grad, tl.load(col + edges, mask=real, other=0), real, columns, WIDTH)
        total += tl.sum(tl.load(weight + places, mask=real, other=0.0)[:, None] * incoming, 0)
        tl.store(dots + places, tl.sum(incoming * own[None, :], 1), mask=real)
        start += STEP
    _add_to_row(grad_x + source * WIDTH + columns, total, inside, first, last)


def weighted_sum_backward(
    graph: Adjacency, weight: Tensor, x: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    by_source, order = graph.transposed
    dots, grad_x = _per_slab(graph, x), x.new_zeros(x.shape)
    arguments = order, weight, x, grad, dots, grad_x, len(order)
    _over_slabs(_weighted_sum_backward, by_source, x.shape[1], *arguments)
    return dots.sum(0), grad_x


@triton.jit
def _edge_score(
    table,
    col,
    p,
    q,
    w,
    slope,
    out,
    num_edges,
    WIDTH: tl.constexpr,
    SLAB: tl.constexpr,
    STEP: tl.constexpr,
):
    row, start, stop, _first, _last = _chunk(table)
    columns, inside = _slab(WIDTH, SLAB)
    own = tl.load(p + row * WIDTH + columns, mask=inside, other=0.0)
    weights = tl.load(w + columns, mask=inside, other=0.0)
    out += tl.program_id(1).to(tl.int64) * num_edges
    while start < stop:
        edges = start + tl.arange(0, STEP)
        real = edges < stop
        sources = tl.load(col + edges, mask=real, other=0)
        z = own[None, :] + _gather(q, sources, real, columns, WIDTH)
        tl.store(
            out + edges, tl.sum(weights[None, :] * tl.where(z > 0, z, slope * z), 1), mask=real
        )
        start += STEP


def edge_score(graph: Adjacency, p: Tensor, q: Tensor, w: Tensor, slope: float) -> Tensor:
    out = _per_slab(graph, p)
    _over_slabs(_edge_score, graph, len(w), p, q, w, float(slope), out, len(graph.col))
    return out.sum(0)


@triton.jit
def _edge_score_backward(
    table,
    col,
    grad,
    p,
    q,
    w,
    slope,
    grad_p,
    grad_w,
    WIDTH: tl.constexpr,
    SLAB: tl.constexpr,
    STEP: tl.constexpr,
):
    row, start, stop, first, last = _chunk(table)
    columns, inside = _slab(WIDTH, SLAB)
    own = tl.load(p + row * WIDTH + columns, mask=inside, other=0.0)
    weights = tl.load(w + columns, mask=inside, other=0.0)
    total = tl.zeros([SLAB], tl.float32)
    while start < stop:
        edges = start + tl.arange(0, STEP)
        incoming = tl.load(grad + edges, mask=edges < stop, other=0.0)
        sources = tl.load(col + edges, mask=edges < stop, other=0)
        z = own[None, :] + _gather(q, sources, incoming != 0, columns, WIDTH)
        total += tl.sum(tl.where(z > 0, incoming[:, None], slope * incoming[:, None]), 0)
        start += STEP
    tl.store(grad_w + tl.program_id(0).to(tl.int64) * WIDTH + columns, total * own, mask=inside)
    _add_to_row(grad_p + row * WIDTH + columns, total * weights, inside, first, last)


def edge_score_backward(
    graph: Adjacency, grad: Tensor, p: Tensor, q: Tensor, w: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    grad_p, grad_w = p.new_zeros(p.shape), w.new_empty(len(chunks(graph)), len(w))
    _over_slabs(_edge_score_backward, graph, len(w), grad, p, q, w, float(slope), grad_p, grad_w)
    return grad_p, grad_w.sum(0)


# Both directions of the softmax first reduce each chunk, then combine the chunks of each row.
# Peaks are at least -3e38, which keeps the difference of two infinities out of the sums.


@triton.jit
def _softmax_sums(table, logits, peaks, totals, CHUNK: tl.constexpr):
    _row, start, stop, _first, _last = _chunk(table)
    edges = start + tl.arange(0, CHUNK)
    own = tl.load(logits + edges, mask=edges < stop, other=float("-inf"))
    peak = tl.maximum(tl.max(own, 0), -3e38)
    tl.store(peaks + tl.program_id(0), peak)
    tl.store(totals + tl.program_id(0), tl.sum(tl.exp(own - peak), 0))


@triton.jit
def _softmax(table, logits, peaks, totals, out, CHUNK: tl.constexpr):
    _row, start, stop, first, last = _chunk(table)
    peak = tl.load(peaks + tl.program_id(0))
    total = tl.zeros_like(peak)
    while first < last:
        others = first + tl.arange(0, 32)
        their_peaks = tl.load(peaks + others, mask=others < last, other=-3e38)
        their_totals = tl.load(totals + others, mask=others < last, other=0.0)
        higher = tl.maximum(peak, tl.max(their_peaks, 0))
        total = total * tl.exp(peak - higher) + tl.sum(
            their_totals * tl.exp(their_peaks - higher), 0
        )
        peak = higher
        first += 32
    edges = start + tl.arange(0, CHUNK)
    own = tl.load(logits + edges, mask=edges < stop, other=float("-inf"))
    tl.store(out + edges, tl.exp(own - peak) / tl.where(total == 0, 1.0, total), mask=edges < stop)


def row_softmax(graph: Adjacency, logits: Tensor) -> Tensor:
    peaks, totals = (logits.new_empty(len(chunks(graph))) for _ in range(2))
    out = logits.new_empty(logits.shape)
    _over_chunks(_softmax_sums, graph, logits, peaks, totals)
    _over_chunks(_softmax, graph, logits, peaks, totals, out)
    return out


@triton.jit
def _softmax_backward_sums(table, shares, grad, sums, CHUNK: tl.constexpr):
    _row, start, stop, _first, _last = _chunk(table)
    edges = start + tl.arange(0, CHUNK)
    own = tl.load(shares + edges, mask=edges < stop, other=0.0)
    incoming = tl.load(grad + edges, mask=edges < stop, other=0.0)
    tl.store(sums + tl.program_id(0), tl.sum(own * incoming, 0))


@triton.jit
def _softmax_backward(table, shares, grad, sums, out, CHUNK: tl.constexpr):
    _row, start, stop, first, last = _chunk(table)
    mean = tl.zeros([32], tl.float32)
    while first < last:
        others = first + tl.arange(0, 32)
        mean += tl.load(sums + others, mask=others < last, other=0.0)
        first += 32
    edges = start + tl.arange(0, CHUNK)
    own = tl.load(shares + edges, mask=edges < stop, other=0.0)
    incoming = tl.load(grad + edges, mask=edges < stop, other=0.0)
    tl.store(out + edges, own * (incoming - tl.sum(mean, 0)), mask=edges < stop)


def row_softmax_backward(graph: Adjacency, shares: Tensor, grad: Tensor) -> Tensor:
    sums, out = shares.new_empty(len(chunks(graph))), shares.new_empty(shares.shape)
    _over_chunks(_softmax_backward_sums, graph, shares, grad, sums)
    _over_chunks(_softmax_backward, graph, shares, grad, sums, out)
    return out
