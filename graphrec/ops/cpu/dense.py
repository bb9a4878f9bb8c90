"""CPU kernels over the rows of a table. Each ``_kernel`` handles rows ``start`` to ``stop``."""

import numpy as np
import torch
from numpy import ndarray as Array
from numpy import uint32
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, exp, lane, load, maximum, splat, store
from graphrec.ops.cpu.threads import evenly, run
from graphrec.ops.formulas import MIN_SQUARE


@inlined
def random_bits(position: int, first: int, second: int) -> uint32:
    """Chris Wellons's ``lowbias32`` hash of a position, with two keys mixed in."""
    bits = uint32(position + first)
    bits = uint32(uint32(bits ^ (bits >> 16)) * 0x7FEB352D + second)
    bits = uint32(uint32(bits ^ (bits >> 15)) * 0x846CA68B)
    return uint32(bits ^ (bits >> 16))


@kernel
def _dropout(
    start: int, stop: int, x: Array, p: float, first: int, second: int, out: Array
) -> None:
    limit, scale = uint32(p * 2.0**32), np.float32(1 / (1 - p))
    x, out = x[start:stop], out[start:stop]
    for at in range(len(x)):
        kept = random_bits(start + at, first, second) >= limit
        out[at] = x[at] * (scale if kept else np.float32(0))


def dropout(x: Tensor, p: float, keys: list[int]) -> Tensor:
    """Dropout with the mask that two 32-bit ``keys`` stand for."""
    out = x.new_empty(x.shape)
    run(_dropout, evenly(x.numel()), x.reshape(-1), float(p), *keys, out.view(-1))
    return out


@kernel
def _unit(start: int, stop: int, x: Array, out: Array, scales: Array) -> None:
    for row in range(start, stop):
        square = np.float32(0)
        for d in range(x.shape[1]):
            square += x[row, d] * x[row, d]
        scale = np.float32(0 if square <= MIN_SQUARE else 1 / np.sqrt(square))
        scales[row] = scale
        for d in range(x.shape[1]):
            out[row, d] = x[row, d] * scale


def unit(x: Tensor) -> tuple[Tensor, Tensor]:
    out, scales = x.new_empty(x.shape), x.new_empty(len(x))
    run(_unit, evenly(*x.shape), x, out, scales)
    return out, scales


@kernel
def _unit_backward(start: int, stop: int, y: Array, scales: Array, grad: Array, out: Array) -> None:
    for row in range(start, stop):
        along, scale = np.float32(0), scales[row]
        for d in range(y.shape[1]):
            along += y[row, d] * grad[row, d]
        for d in range(y.shape[1]):
            out[row, d] = (grad[row, d] - along * y[row, d]) * scale


def unit_backward(y: Tensor, scales: Tensor, grad: Tensor) -> Tensor:
    out = y.new_empty(y.shape)
    run(_unit_backward, evenly(*y.shape), y, scales, grad, out)
    return out


@kernel
def _exponentiate(
    start: int, stop: int, logits: Array, bias: Array, peaks: Array, totals: Array
) -> None:
    for row in range(start, stop):
        own, highest, sums = logits[row], splat(-np.inf), splat(0.0)
        for at in range(0, len(own), LANES):
            highest = maximum(load(own, at) + load(bias, at), highest)
        peak, total = np.float32(-np.inf), np.float32(0)
        for index in range(LANES):
            peak = max(peak, lane(highest, index))
        for at in range(0, len(own), LANES):
            terms = exp(load(own, at) + load(bias, at) - splat(peak))
            store(own, at, terms)
            sums = sums + terms
        for index in range(LANES):
            total += lane(sums, index)
        peaks[row], totals[row] = peak, total


def exponentiate(logits: Tensor, bias: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    peaks, totals = bias.new_empty(len(logits)), bias.new_empty(len(logits))
    numbers = logits.view(torch.int16) if dtype == torch.bfloat16 else logits
    run(_exponentiate, evenly(*logits.shape), numbers, bias, peaks, totals)
    return logits, peaks, totals
