"""The catalogue softmax on the CPU, with its three products on tiles that stay in cache.

A block of queries goes through the items twice, and threads share out the tiles of items. The
first pass stores ``terms[tile, item, query]``, exponentials relative to the tile's own peak. Once
the normalisers are known, the second turns them into probabilities and takes both gradients.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import (
    LANES,
    LEAST_EXPONENT,
    ROWS,
    exp,
    item,
    load,
    maximum,
    prefetch,
    splat,
    store,
    tile,
)
from graphrec.ops.cpu.threads import evenly, run

#: The items in a tile.
ITEMS = 16 * ROWS

#: The most queries in a block, and the most terms that are held for them.
QUERIES, MAX_TERMS = 500, 1 << 25


@inlined
def _copy_tile(items: Array, number: int, rows: Array) -> None:
    """Fill ``rows`` with a tile's items, and with zeros after the last item of all."""
    own = items[number * ITEMS : (number + 1) * ITEMS]
    for row in range(ITEMS):
        for d in range(own.shape[1]):
            rows[row, d] = own[row, d] if row < len(own) else np.float32(0)


@kernel
def _terms(
    part: int,
    start: int,
    stop: int,
    scratch: Array,
    items: Array,
    by_query: Array,
    bias: Array,
    terms: Array,
    peaks: Array,
    totals: Array,
) -> None:
    rows, dim, width, count = scratch[part], items.shape[1], scratch.shape[2], terms.shape[2]
    for number in range(start, stop):
        _copy_tile(items, number, rows)
        own = terms[number]
        for base in range(0, count, LANES):
            # A finite floor keeps the difference of two infinities out of a tile of -inf.
            peak, total = splat(-3e38), splat(0.0)
            for first in range(0, ITEMS, ROWS):
                for row in range(ROWS):
                    prefetch(own, (first + row) * count + base)
                products = tile(rows, first * width, width, 1, by_query, base * dim, LANES, dim)
                for row in range(ROWS):
                    logits = products[row] + splat(item(bias, number * ITEMS + first + row))
                    store(own, (first + row) * count + base, logits)
                    peak = maximum(logits, peak)
            for row in range(ITEMS):
                term = exp(load(own, row * count + base) - peak)
                store(own, row * count + base, term)
                total = total + term
            store(peaks[number], base, peak)
            store(totals[number], base, total)


@kernel
def add_tiles(out: Array, a: Array, a_row: int, a_step: int, b: Array, b_panel: int) -> None:
    """Add ``A @ B`` to ``out``, where ``A[r, k]`` is at ``r * a_row + k * a_step`` in ``a``.

    ``B`` begins in ``b[0]``, and each ``LANES`` of its columns are ``b_panel`` floats further on.
    """
    width, (depth, b_step) = out.shape[1], b.shape[1:]
    for base in range(0, width, LANES):
        for first in range(0, len(out), ROWS):
            for row in range(first, first + ROWS):
                prefetch(out, row * width + base)
            sums = tile(a, first * a_row, a_row, a_step, b, base // LANES * b_panel, b_step, depth)
            for row in range(ROWS):
                at = (first + row) * width + base
                store(out, at, load(out, at) + sums[row])


@kernel
def _gradients(
    part: int,
    start: int,
    stop: int,
    scratch: Array,
    items: Array,
    by_column: Array,
    terms: Array,
    factors: Array,
    grad_queries: Array,
    grad_items: Array,
) -> None:
    """Add to both gradients. One that is not wanted is an empty array."""
    rows, count, floor = scratch[part], terms.shape[2], splat(np.exp(LEAST_EXPONENT))
    for number in range(start, stop):
        own = terms[number]
        for row in range(ITEMS):
            for base in range(0, count, LANES):
                share = load(own[row], base) * load(factors[number], base)
                store(own[row], base, maximum(floor, share))
        if grad_queries.size:
            _copy_tile(items, number, rows)
            add_tiles(grad_queries[part], rows, 1, rows.shape[1], terms[number:], LANES)
        if grad_items.size:
            add_tiles(grad_items[number], own, count, 1, by_column, count * LANES)


def _panels(matrix: Tensor) -> Tensor:
    """``[panels, rows, LANES]``: the columns of ``matrix``, ``LANES`` at a time, then zeros."""
    padded = F.pad(matrix, (0, -matrix.shape[1] % LANES))
    return padded.unflatten(1, (-1, LANES)).transpose(0, 1).contiguous()


def logsumexp(
    queries: Tensor, items: Tensor, weights: Tensor, bias: Tensor, wanted: tuple[bool, bool]
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Each query's log-normaliser, and the ``wanted`` gradients of their weighted sum."""
    items, (num_items, dim) = items.contiguous(), items.shape
    bias = F.pad(bias, (0, -num_items % ITEMS), value=-torch.inf)
    tiles, width = len(bias) // ITEMS, dim + -dim % ROWS
    most = min(QUERIES, MAX_TERMS // len(bias), len(queries) + LANES - 1)
    size = LANES * max(1, most // LANES)
    parts = [(part, *span) for part, span in enumerate(evenly(tiles, ITEMS * size * dim // LANES))]
    scratch, room = items.new_zeros(len(parts), ITEMS, width), items.new_empty(len(bias) * size)
    # A gradient that is not wanted gets no room, and so no work.
    grad_items = items.new_zeros(tiles * wanted[1], ITEMS, dim + -dim % LANES)

    values, grad_queries = [], []
    for block, weight in zip(queries.split(size), weights[:, None].split(size), strict=True):
        by_query, real = _panels(block.T), slice(len(block))
        count = len(by_query) * LANES
        terms = room[: len(bias) * count].view(tiles, ITEMS, count)
        peaks, totals = items.new_empty(2, tiles, count)
        run(_terms, parts, scratch, items, by_query, bias, terms, peaks, totals)
        peak = peaks.amax(0)
        factors = peaks.sub_(peak).clamp_(min=LEAST_EXPONENT).exp_()
        total = totals.mul_(factors).sum(0)
        values.append((peak + total.log())[real])
        if any(wanted):
            by_column = _panels(F.pad(weight * block, (0, 0, 0, count - len(block))))
            sums = items.new_zeros(len(parts) * wanted[0], width, count)
            run(
                _gradients,
                parts,
                scratch,
                items,
                by_column,
                terms,
                factors / total,
                sums,
                grad_items,
            )
            grad_queries.append(weight * sums.sum(0)[:dim, real].T)
    return (
        torch.cat(values),
        torch.cat(grad_queries) if wanted[0] else None,
        grad_items.flatten(0, 1)[:num_items, :dim] if wanted[1] else None,
    )
