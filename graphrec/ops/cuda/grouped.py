# mypy: allow-untyped-defs
"""The grouped softmax on a GPU: three products, which read and write items where they lie."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops import formulas
from graphrec.ops.cuda.chunks import launch
from graphrec.ops.cuda.sparse import weighted_sum
from graphrec.ops.groups import SIZE, Groups
from graphrec.ops.pairs import dots


@triton.jit
def _rows(table, rows, first, DIM: tl.constexpr, SIZE: tl.constexpr):
    """Pointers to ``SIZE`` columns of ``rows`` from ``first`` on, and which of them exist."""
    columns = first + tl.arange(0, SIZE)[None, :]
    return table + rows[:, None] * DIM + columns, columns < DIM


@triton.jit
def _read(table, rows, first, DIM: tl.constexpr, SIZE: tl.constexpr):
    at, inside = _rows(table, rows, first, DIM, SIZE)
    return tl.load(at, mask=inside, other=0.0)


@triton.jit
def _span(first, SIZE: tl.constexpr):
    return first.to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def _logits(queries, items, drawn, out, TILES: tl.constexpr, DIM: tl.constexpr, SIZE: tl.constexpr):
    draws, slots = _span(tl.program_id(0), SIZE), _span(tl.program_id(0) // TILES, SIZE)
    own, sums = tl.load(drawn + draws), tl.zeros([SIZE, SIZE], tl.float32)
    for first in range(0, DIM, SIZE):
        right = tl.trans(_read(queries, slots, first, DIM, SIZE))
        sums += tl.dot(_read(items, own, first, DIM, SIZE), right, input_precision="tf32x3")
    tl.store(_rows(out, draws, 0, SIZE, SIZE)[0], sums)


@triton.jit
def _gather(terms, items, drawn, out, TILES: tl.constexpr, DIM: tl.constexpr, SIZE: tl.constexpr):
    group, first = tl.program_id(0), tl.program_id(1) * SIZE
    sums = tl.zeros([SIZE, SIZE], tl.float32)
    for tile in range(TILES):
        draws = _span(group * TILES + tile, SIZE)
        rows = _read(items, tl.load(drawn + draws), first, DIM, SIZE)
        left = tl.trans(_read(terms, draws, 0, SIZE, SIZE))
        sums += tl.dot(left, rows, input_precision="tf32x3")
    at, inside = _rows(out, _span(group, SIZE), first, DIM, SIZE)
    tl.store(at, sums, mask=inside)


@triton.jit
def _scatter(
    terms, queries, drawn, out, TILES: tl.constexpr, DIM: tl.constexpr, SIZE: tl.constexpr
):
    draws, slots = _span(tl.program_id(0), SIZE), _span(tl.program_id(0) // TILES, SIZE)
    first = tl.program_id(1) * SIZE
    left, right = _read(terms, draws, 0, SIZE, SIZE), _read(queries, slots, first, DIM, SIZE)
    at, inside = _rows(out, tl.load(drawn + draws), first, DIM, SIZE)
    tl.atomic_add(at, tl.dot(left, right, input_precision="tf32x3"), mask=inside, sem="relaxed")


def _launch(
    kernel: Any, grid: tuple[int, ...], a: Tensor, b: Tensor, drawn: Tensor, out: Tensor
) -> Tensor:
    launch(kernel, grid, a, b, drawn, out, TILES=drawn.shape[1] // SIZE, DIM=b.shape[-1], SIZE=SIZE)
    return out


def grouped_forward(
    queries: Tensor, items: Tensor, groups: Groups, weights: Tensor, pulls: Tensor, scale: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    drawn, own, padded = groups.items, groups.own, groups.padded(queries)
    room = items.new_empty(*drawn.shape, SIZE)
    drawn_dots = _launch(_logits, (drawn.numel() // SIZE,), padded, items, drawn, room)
    products = [
        x.requires_grad_() for x in (drawn_dots, dots(queries, items, Ragged(own.ptr, own.col)))
    ]
    with torch.enable_grad():
        loss = formulas.grouped_softmax(
            scale * products[0], scale * products[1], groups, weights, pulls
        )
        terms, slopes = torch.autograd.grad(loss, products)
    grid = len(drawn), triton.cdiv(items.shape[1], SIZE)
    sums = _launch(_gather, grid, terms, items, drawn, padded).flatten(0, 1)[groups.slots]
    return loss.detach(), sums + weighted_sum(own, slopes, items), terms, slopes


def group_scatter(
    terms: Tensor, queries: Tensor, groups: Groups, factor: Tensor, out: Tensor
) -> None:
    grid = groups.items.numel() // SIZE, triton.cdiv(out.shape[1], SIZE)
    _launch(_scatter, grid, terms, groups.padded(factor * queries), groups.items, out)
