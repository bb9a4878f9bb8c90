# mypy: allow-untyped-defs
"""Triton kernels over the rows of a table."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphrec.ops.cuda.chunks import launch
from graphrec.ops.formulas import MIN_SQUARE

#: The numbers that a program holds at a time.
BLOCK = 2048


def _over_rows(kernel: Any, x: Tensor, *arguments: Any) -> None:
    count, width = x.shape
    columns = triton.next_power_of_2(max(width, 1))
    rows = max(1, BLOCK // columns)
    grid = (triton.cdiv(count, rows),)
    launch(kernel, grid, x, *arguments, count, WIDTH=width, ROWS=rows, COLUMNS=columns)


@triton.jit
def _block(count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = tl.arange(0, COLUMNS)
    inside = (rows < count)[:, None] & (columns < WIDTH)[None, :]
    return rows, rows[:, None] * WIDTH + columns[None, :], inside


@triton.jit
def _unit(
    x, out, scales, least, count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    rows, at, inside = _block(count, WIDTH, ROWS, COLUMNS)
    own = tl.load(x + at, mask=inside, other=0.0)
    square = tl.sum(own * own, 1)
    scale = tl.where(square <= least, 0.0, 1 / tl.sqrt(tl.maximum(square, least)))
    tl.store(scales + rows, scale, mask=rows < count)
    tl.store(out + at, own * scale[:, None], mask=inside)


def unit(x: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = x.new_empty(x.shape), x.new_empty(len(x))
    _over_rows(_unit, x, out, scales, MIN_SQUARE)
    return out, scales


@triton.jit
def _unit_backward(
    y, scales, grad, out, count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    rows, at, inside = _block(count, WIDTH, ROWS, COLUMNS)
    own = tl.load(y + at, mask=inside, other=0.0)
    incoming = tl.load(grad + at, mask=inside, other=0.0)
    scale = tl.load(scales + rows, mask=rows < count, other=0.0)
    along = tl.sum(own * incoming, 1)
    tl.store(out + at, (incoming - along[:, None] * own) * scale[:, None], mask=inside)


def unit_backward(y: Tensor, scales: Tensor, grad: Tensor) -> Tensor:
    out = y.new_empty(y.shape)
    _over_rows(_unit_backward, y, scales, grad, out)
    return out


@triton.jit
def _exponentiate(logits, bias, terms, peaks, totals, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    highest = tl.full([BLOCK], float("-inf"), tl.float32)
    for start in range(0, WIDTH, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        own = tl.load(logits + row * WIDTH + columns, mask=columns < WIDTH, other=float("-inf"))
        highest = tl.maximum(
            highest, own + tl.load(bias + columns, mask=columns < WIDTH, other=0.0)
        )
    peak = tl.max(highest, 0)
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, WIDTH, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        own = tl.load(logits + row * WIDTH + columns, mask=columns < WIDTH, other=float("-inf"))
        own = tl.exp(own + tl.load(bias + columns, mask=columns < WIDTH, other=0.0) - peak)
        tl.store(
            terms + row * WIDTH + columns, own.to(terms.dtype.element_ty), mask=columns < WIDTH
        )
        sums += own
    tl.store(peaks + row, peak)
    tl.store(totals + row, tl.sum(sums, 0))


def exponentiate(logits: Tensor, bias: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    count, width = logits.shape
    outputs = (
        logits.new_empty(count, width, dtype=dtype),
        bias.new_empty(count),
        bias.new_empty(count),
    )
    # Large programs, so that few rows are open at a time and the second pass finds them in cache.
    launch(
        _exponentiate, (count,), logits, bias, *outputs, WIDTH=width, BLOCK=4 * BLOCK, num_warps=16
    )
    return outputs
