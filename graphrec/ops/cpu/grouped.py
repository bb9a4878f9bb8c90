"""The three products of the grouped softmax, which read and write items where they lie."""

from typing import Any

import numpy as np
import torch.nn.functional as F
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, ROWS, load, prefetch, store, tile
from graphrec.ops.cpu.sparse import LINE
from graphrec.ops.cpu.threads import evenly, run
from graphrec.ops.groups import SIZE

#: The items that are worked on at a time.
ITEMS = 8 * ROWS


@inlined
def _fetch(table: Array, drawn: Array, first: int) -> None:
    """Start to fetch the rows of ``ROWS`` draws."""
    for draw in range(first, min(first + ROWS, len(drawn))):
        for column in range(0, table.shape[1], LINE):
            prefetch(table, drawn[draw] * table.shape[1] + column)


@inlined
def _copy(items: Array, drawn: Array, first: int, rows: Array) -> None:
    for row in range(len(rows)):
        source, target = items[drawn[first + row]], rows[row]
        for d in range(len(source)):
            target[d] = source[d]


@kernel
def _logits(
    part: int,
    start: int,
    stop: int,
    scratch: Array,
    by_query: Array,
    items: Array,
    drawn: Array,
    out: Array,
) -> None:
    rows, dim, width = scratch[part], items.shape[1], scratch.shape[2]
    for group in range(start, stop):
        own, queries, logits = drawn[group], by_query[group], out[group]
        for first in range(0, len(own), ITEMS):
            _copy(items, own, first, rows)
            for base in range(0, SIZE, LANES):
                for at in range(0, ITEMS, ROWS):
                    if base == 0:
                        _fetch(items, own, first + ITEMS + at)
                    sums = tile(rows, at * width, width, 1, queries, base * dim, LANES, dim)
                    for row in range(ROWS):
                        store(logits, (first + at + row) * SIZE + base, sums[row])


@kernel
def _gather(
    part: int,
    start: int,
    stop: int,
    scratch: Array,
    terms: Array,
    items: Array,
    drawn: Array,
    out: Array,
) -> None:
    rows, width = scratch[part], scratch.shape[2]
    for group in range(start, stop):
        own, weights, total = drawn[group], terms[group], out[group]
        for first in range(0, len(own), ITEMS):
            _copy(items, own, first, rows)
            coming = first + ITEMS
            for base in range(0, SIZE, LANES):
                for d in range(0, width, ROWS):
                    if d % (4 * ROWS) == 0 and coming < first + 2 * ITEMS:
                        _fetch(items, own, coming)
                        coming += ROWS
                    sums = tile(rows, d, 1, width, weights, first * SIZE + base, SIZE, ITEMS)
                    for row in range(ROWS):
                        at = (d + row) * SIZE + base
                        store(total, at, load(total, at) + sums[row])


@inlined
def _below(drawn: Array, limit: int) -> int:
    count = 0
    for draw in range(len(drawn)):
        if drawn[draw] < limit:
            count += 1
    return count


@kernel
def _scatter(
    part: int,
    start: int,
    stop: int,
    scratch: Array,
    terms: Array,
    by_column: Array,
    drawn: Array,
    out: Array,
) -> None:
    """A thread has the items ``start`` to ``stop`` of all groups, so no two write one row."""
    rows, width = scratch[part], scratch.shape[2]
    for group in range(len(drawn)):
        own, weights, queries = drawn[group], terms[group], by_column[group]
        low, high = _below(own, start), _below(own, stop)
        for first in range(low - low % ROWS, high, ITEMS):
            last = min(first + ITEMS, high)
            for base in range(0, width, LANES):
                _fetch(out, own[:last], first + base // LANES * ROWS)
                for at in range(first, last, ROWS):
                    sums = tile(weights, at * SIZE, SIZE, 1, queries, base * SIZE, LANES, SIZE)
                    for row in range(ROWS):
                        store(rows, (at - first + row) * width + base, sums[row])
            for draw in range(max(first, low), last):
                source, target = rows[draw - first], out[own[draw]]
                for d in range(len(target)):
                    target[d] += source[d]


def _panels(matrices: Tensor) -> Tensor:
    """``[groups, panels, rows, LANES]``: their columns, ``LANES`` at a time, then zeros."""
    padded = F.pad(matrices, (0, -matrices.shape[2] % LANES))
    return padded.unflatten(2, (-1, LANES)).transpose(1, 2).contiguous()


def _shared_out(function: Any, count: int, work: int, width: int, *arguments: Tensor) -> None:
    """Run a kernel over ``count`` things, with a scratch of its own for each part."""
    parts = [(part, *span) for part, span in enumerate(evenly(count, work // count + 1))]
    run(function, parts, np.zeros((len(parts), ITEMS, width), np.float32), *arguments)


def group_logits(queries: Tensor, items: Tensor, drawn: Tensor) -> Tensor:
    out, dim = items.new_empty(*drawn.shape, SIZE), items.shape[1]
    arguments = _panels(queries.mT), items, drawn, out
    _shared_out(_logits, len(drawn), drawn.numel() * dim, dim + -dim % ROWS, *arguments)
    return out


def group_gather(terms: Tensor, items: Tensor, drawn: Tensor) -> Tensor:
    dim = items.shape[1]
    out = items.new_zeros(len(drawn), dim + -dim % ROWS, SIZE)
    _shared_out(_gather, len(drawn), drawn.numel() * dim, out.shape[1], terms, items, drawn, out)
    return out[:, :dim].mT


def group_scatter(terms: Tensor, queries: Tensor, drawn: Tensor, out: Tensor) -> None:
    dim, arguments = out.shape[1], (terms, _panels(queries), drawn, out)
    _shared_out(_scatter, len(out), drawn.numel() * dim, dim + -dim % LANES, *arguments)
