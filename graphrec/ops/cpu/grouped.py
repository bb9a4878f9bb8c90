"""The grouped softmax on the CPU. A group's logits and items stay in cache until it is done."""

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import (
    LANES,
    LEAST_EXPONENT,
    ROWS,
    dot,
    exp,
    load,
    maximum,
    prefetch,
    splat,
    store,
    tile,
)
from graphrec.ops.cpu.sparse import LINE
from graphrec.ops.cpu.threads import array, evenly, run
from graphrec.ops.groups import SIZE, Groups

#: The items that are worked on at a time.
ITEMS = 8 * ROWS
#: How many of a query's own items ahead a row is fetched.
AHEAD = 3


@inlined
def _fetch(table: Array, rows: Array, first: int, count: int) -> None:
    for at in range(first, min(first + count, len(rows))):
        for column in range(0, table.shape[1], LINE):
            prefetch(table, rows[at] * table.shape[1] + column)


@inlined
def _copy(items: Array, drawn: Array, first: int, rows: Array) -> None:
    for row in range(len(rows)):
        source, target = items[drawn[first + row]], rows[row]
        for d in range(len(source)):
            target[d] = source[d]


@inlined
def _below(drawn: Array, limit: int) -> int:
    """How many of the ascending ``drawn`` are less than ``limit``."""
    low, count = 0, len(drawn)
    while count > 1:
        half = count // 2
        low, count = low + half * (drawn[np.uint64(low + half)] < limit), count - half
    return low + (drawn[low] < limit)


@kernel
def _logits(
    rows: Array, panels: Array, items: Array, drawn: Array, log_q: Array, logits: Array
) -> None:
    width = rows.shape[1]
    for first in range(0, len(drawn), ITEMS):
        _copy(items, drawn, first, rows)
        for base in range(0, SIZE, LANES):
            for at in range(0, ITEMS, ROWS):
                _fetch(items, drawn, first + ITEMS + at, ROWS * (base == 0))
                sums = tile(rows, at * width, width, 1, panels, base * width, LANES, width)
                for row in range(ROWS):
                    draw = first + at + row
                    store(logits, draw * SIZE + base, sums[row] - splat(log_q[draw]))


@kernel
def _exponentiate(logits: Array, peaks: Array, totals: Array) -> None:
    """In place, relative to each query's peak, which is at least what ``peaks`` holds."""
    for base in range(0, SIZE, LANES):
        peak, total = load(peaks, base), splat(0.0)
        for at in range(base, logits.size, SIZE):
            peak = maximum(load(logits, at), peak)
        for at in range(base, logits.size, SIZE):
            term = exp(load(logits, at) - peak)
            store(logits, at, term)
            total = total + term
        store(peaks, base, peak)
        store(totals, base, total)


@kernel
def _gather(rows: Array, terms: Array, items: Array, drawn: Array, panels: Array) -> None:
    """Overwrite ``panels`` with each query's sum of the drawn items, weighted by ``terms``."""
    width = rows.shape[1]
    for first in range(0, len(drawn), ITEMS):
        _copy(items, drawn, first, rows)
        for base in range(0, SIZE, LANES):
            for d in range(0, width, ROWS):
                sums = tile(rows, d, 1, width, terms, first * SIZE + base, SIZE, ITEMS)
                for row in range(ROWS):
                    at = base * width + (d + row) * LANES
                    store(panels, at, load(panels, at) + sums[row] if first else sums[row])


@kernel
def _own_logits(
    query: Array, items: Array, own: Array, drawn: Array, logits: Array, out: Array
) -> np.float32:
    """Fill ``out`` for a query's ``own`` items, mask them in its drawn ``logits``; their peak."""
    peak = np.float32(-3e38)
    for at in range(len(own)):
        _fetch(items, own, at + AHEAD, 1)
        draw = min(_below(drawn, own[at]), len(drawn) - 1)
        if drawn[draw] == own[at]:
            logits[draw] = -np.inf
        out[at] = dot(query, items[own[at]])
        peak = max(peak, out[at])
    return peak


@kernel
def _own_slopes(
    logits: Array, pulls: Array, weight: float, peak: float, total: float
) -> tuple[float, float]:
    """Turn a query's own ``logits`` into their slopes; its loss, and the slope of a term of 1."""
    pulled = dot(pulls, logits)
    for at in range(len(logits)):
        logits[at] = np.exp(max(logits[at] - peak, np.float32(LEAST_EXPONENT)))
        total += logits[at]
    for at in range(len(logits)):
        logits[at] = weight / total * logits[at] - pulls[at]
    return weight * (peak + np.log(total)) - pulled, weight / total


@kernel
def _add_own(items: Array, own: Array, slopes: Array, scale: float, grad: Array) -> None:
    for at in range(len(own)):
        _fetch(items, own, at + AHEAD, 1)
        slopes[at] *= scale
        slope, source = slopes[at], items[own[at]]
        for d in range(len(grad)):
            grad[d] += slope * source[d]


@kernel
def _forward(
    part: int,
    start: int,
    stop: int,
    scratch: tuple[Array, Array, Array, Array],
    groups: tuple[Array, Array, Array, Array, Array],
    inputs: tuple[Array, Array, Array, Array, float],
    outputs: tuple[Array, Array, Array, Array],
) -> None:
    rows, panels, query = scratch[0][part], scratch[1][part], scratch[2][part]
    peaks, totals, factors = scratch[3][part, 0], scratch[3][part, 1], scratch[3][part, 2]
    (members, drawn, log_q, ptr, col), (queries, items, weights, pulls, scale) = groups, inputs
    losses, grad_queries, all_terms, slopes = outputs
    for group in range(start, stop):
        draws, terms = drawn[group], all_terms[group]
        for slot in range(SIZE):  # An empty slot gets some query, and a factor of 0.
            panel, source = panels[slot // LANES], queries[members[group, slot]]
            for d in range(len(source)):
                panel[d, slot % LANES] = scale * source[d]
            peaks[slot] = factors[slot] = 0
        _logits(rows, panels, items, draws, log_q[group], terms)
        for slot, row in enumerate(members[group]):
            if row >= 0:
                own = slice(ptr[row], ptr[row + 1])
                for d in range(len(query)):
                    query[d] = scale * queries[row, d]
                peaks[slot] = _own_logits(
                    query, items, col[own], draws, terms[:, slot], slopes[own]
                )
        _exponentiate(terms, peaks, totals)
        for slot, row in enumerate(members[group]):
            if row >= 0:
                own = slice(ptr[row], ptr[row + 1])
                found = _own_slopes(
                    slopes[own], pulls[own], weights[row], peaks[slot], totals[slot]
                )
                losses[row], factors[slot] = found[0], scale * found[1]
        for at in range(0, terms.size, LANES):
            store(terms, at, load(terms, at) * load(factors, at % SIZE))
        _gather(rows, terms, items, draws, panels)
        for slot, row in enumerate(members[group]):
            if row >= 0:
                own, panel = slice(ptr[row], ptr[row + 1]), panels[slot // LANES]
                for d in range(len(query)):
                    grad_queries[row, d] = panel[d, slot % LANES]
                _add_own(items, col[own], slopes[own], scale, grad_queries[row])


@kernel
def _scatter(
    part: int,
    start: int,
    stop: int,
    scratch: tuple[Array, Array],
    members: Array,
    drawn: Array,
    terms: Array,
    queries: Array,
    factor: float,
    out: Array,
) -> None:
    """A thread has the items ``start`` to ``stop`` of all groups, so no two write one row."""
    rows, panels = scratch[0][part], scratch[1][part]
    dim, width = out.shape[1], rows.shape[1]
    for group in range(len(drawn)):
        draws, weights = drawn[group], terms[group]
        low, high = _below(draws, start), _below(draws, stop)
        for slot in range(SIZE * (low < high)):
            query = queries[members[group, slot]]  # An empty slot's terms are 0.
            for base in range(0, dim - LANES + 1, LANES):
                store(panels, base * SIZE + slot * LANES, load(query, base))
            for d in range(dim - dim % LANES, dim):
                panels[d // LANES, slot, d % LANES] = query[d]
        for first in range(low - low % ROWS, high, ITEMS):
            last = min(first + ITEMS, high)
            for base in range(0, width, LANES):
                _fetch(out, draws[:last], first + base // LANES * ROWS, ROWS)
                for at in range(first, last, ROWS):
                    sums = tile(weights, at * SIZE, SIZE, 1, panels, base * SIZE, LANES, SIZE)
                    for row in range(ROWS):
                        store(rows, (at - first + row) * width + base, sums[row])
            for draw in range(max(first, low), last):
                source, target = rows[draw - first], out[draws[draw]]
                for d in range(dim):
                    target[d] += factor * source[d]


def _arrays(*tensors: Tensor) -> tuple[Array, ...]:
    return tuple(map(array, tensors))


def _scratch(parts: int, *shapes: tuple[int, ...]) -> tuple[Array, ...]:
    # Torch's memory is aligned to cache lines, which NumPy's is not.
    return _arrays(*(torch.zeros(parts, *shape, dtype=torch.float32) for shape in shapes))


def grouped_forward(
    queries: Tensor, items: Tensor, groups: Groups, weights: Tensor, pulls: Tensor, scale: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    (count, draws), dim, own = groups.items.shape, items.shape[1], groups.own
    parts = [(part, *span) for part, span in enumerate(evenly(count, draws * dim))]
    width = dim + -dim % ROWS
    room = (ITEMS, width), (SIZE // LANES, width, LANES), (dim,), (3, SIZE)
    shapes = weights.shape, queries.shape, (count, draws, SIZE), pulls.shape
    losses, grad_queries, terms, slopes = outputs = tuple(map(items.new_empty, shapes))
    plan = _arrays(groups.members, groups.items, groups.log_q, own.ptr, own.col)
    inputs = *_arrays(queries, items, weights, pulls), np.float32(scale)
    run(_forward, parts, _scratch(len(parts), *room), plan, inputs, _arrays(*outputs))
    return losses.sum(), grad_queries, terms, slopes


def group_scatter(
    terms: Tensor, queries: Tensor, groups: Groups, factor: Tensor, out: Tensor
) -> None:
    # Every part copies each group's queries, so there are no more of them than threads.
    count, width = min(torch.get_num_threads(), len(out)), out.shape[1] + -out.shape[1] % LANES
    cuts = groups.items[:, torch.arange(1, count) * terms.shape[1] // count].median(0)[0].tolist()
    parts = list(zip(range(count), [0, *cuts], [*cuts, len(out)], strict=True))
    scratch = _scratch(count, (ITEMS, width), (width // LANES, SIZE, LANES))
    arguments = groups.members, groups.items, terms, queries, np.float32(factor), out
    run(_scatter, parts, scratch, *arguments)
