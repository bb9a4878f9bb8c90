"""The dense part of an NGCF layer on the CPU, a block of rows at a time.

Its two products and the steps between them stay in cache. For the backward pass, each output keeps
one byte: a bit for each of its two branches that is positive, and one for surviving dropout.
"""

import numpy as np
import torch
from numpy import ndarray as Array
from numpy import uint8, uint32
from torch import Tensor

from graphrec.ops.cpu.catalogue import add_tiles
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.dense import random_bits
from graphrec.ops.cpu.simd import LANES, ROWS, fma, item, load, splat, store
from graphrec.ops.cpu.threads import run

#: The rows in a block.
BLOCK = 8 * ROWS

#: Weights' gradients are summed in this many parts, whatever the number of threads.
PARTS = 32


def _parts(count: int) -> list[tuple[int, int, int]]:
    size = BLOCK * -(-count // (BLOCK * PARTS))
    return [(n, at, min(at + size, count)) for n, at in enumerate(range(0, count, size))]


@inlined
def _inputs(mean: Array, own: Array, first: int, count: int, inputs: Array) -> None:
    """Both branches' inputs, for ``count`` rows."""
    dim = mean.shape[1]
    for at in range(0, count * dim, LANES):
        s = load(mean, first * dim + at)
        store(inputs, at, s)
        store(inputs, BLOCK * dim + at, s * load(own, first * dim + at))


@kernel
def _activate(
    sums: Array, slope: float, p: float, keys: tuple[int, int], at: int, out: Array, bits: Array
) -> None:
    """Fill ``out``, which is flat and begins at position ``at`` of the whole."""
    limit, scale, half = uint32(p * 2.0**32), np.float32(1 / (1 - p)), sums.size // 2
    for n in range(len(out)):
        a, b = item(sums, n), item(sums, half + n)
        kept = random_bits(at + n, keys[0], keys[1]) >= limit
        total = (a if a > 0 else slope * a) + (b if b > 0 else slope * b)
        out[n] = total * (scale if kept else np.float32(0))
        bits[n] = (uint8(a > 0) | uint8(b > 0) << 1 | 4) if kept else 0


@kernel
def _forward(
    part: int,
    start: int,
    stop: int,
    inputs: Array,
    sums: Array,
    mean: Array,
    own: Array,
    weights: Array,
    biases: Array,
    slope: float,
    p: float,
    keys: tuple[int, int],
    out: Array,
    bits: Array,
) -> None:
    inputs, sums, (_, dim, width) = inputs[part], sums[part], weights.shape
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        _inputs(mean, own, first, count, inputs)
        for at in range(0, sums.size, LANES):
            store(sums, at, load(biases, at))
        for branch in range(2):
            add_tiles(sums[branch], inputs[branch], dim, 1, weights[branch:], LANES)
        low, high = first * width, (first + count) * width
        _activate(sums, slope, p, keys, low, out[low:high], bits[low:high])


def forward(
    mean: Tensor, own: Tensor, weights: Tensor, biases: Tensor, slope: float, p: float, keys: tuple
) -> tuple[Tensor, Tensor]:
    """:func:`graphrec.ops.interaction`, and its bytes."""
    _, width, dim = weights.shape
    out = mean.new_empty(len(mean), width)
    bits = torch.empty(out.numel(), dtype=torch.uint8)
    scratch = (mean.new_zeros(PARTS, 2, BLOCK, size) for size in (dim, width))
    given = mean, own, weights.mT, biases[:, None].expand(-1, BLOCK, -1), np.float32(slope)
    run(_forward, _parts(len(mean)), *scratch, *given, float(p), keys, out.view(-1), bits)
    return out, bits


@kernel
def _deactivate(
    grad: Array, bits: Array, sign: int, slope: float, scale: float, out: Array
) -> None:
    """The gradient of the branch whose bit is ``sign``, and then zeros. All are flat."""
    for n in range(len(grad)):
        factor = scale if bits[n] & sign else slope * scale
        out[n] = grad[n] * (factor if bits[n] else np.float32(0))
    for n in range(len(grad), len(out)):
        out[n] = 0


@kernel
def _backward(
    part: int,
    start: int,
    stop: int,
    inputs: Array,
    slopes: Array,
    flat: Array,
    grad: Array,
    bits: Array,
    mean: Array,
    own: Array,
    weights: Array,
    slope: float,
    scale: float,
    grad_mean: Array,
    grad_own: Array,
    grad_weights: Array,
    grad_biases: Array,
) -> None:
    inputs, (_, width, dim) = inputs[part], weights.shape
    for first in range(start, stop, BLOCK):
        count = min(BLOCK, stop - first)
        low, high = first * width, (first + count) * width
        _inputs(mean, own, first, count, inputs)
        for branch in range(2):
            _deactivate(grad[low:high], bits[low:high], 1 << branch, slope, scale, flat[part])
            for base in range(0, width, LANES):
                total = load(grad_biases[part, branch], base)
                for row in range(count):
                    total = total + load(flat[part], row * width + base)
                store(grad_biases[part, branch], base, total)
            add_tiles(grad_weights[part, branch], inputs[branch], 1, dim, slopes[part:], LANES)
            # The inputs have been used, and make room for their own gradient.
            for at in range(0, BLOCK * dim, LANES):
                store(inputs[branch], at, splat(0.0))
            add_tiles(inputs[branch], slopes[part], width, 1, weights[branch:], LANES)
        for at in range(0, count * dim, LANES):
            product, there = load(inputs, BLOCK * dim + at), first * dim + at
            store(grad_mean, there, fma(product, load(own, there), load(inputs, at)))
            store(grad_own, there, product * load(mean, there))


def backward(
    grad: Tensor, bits: Tensor, mean: Tensor, own: Tensor, weights: Tensor, slope: float, p: float
) -> tuple[Tensor, ...]:
    """The gradients of the four tensors of :func:`forward`."""
    _, width, dim = weights.shape
    # A weight's gradient has whole tiles, whose spare rows read just past the end of the inputs.
    inputs, slopes = mean.new_zeros(PARTS + 1, 2, BLOCK, dim), mean.new_empty(PARTS, BLOCK, width)
    sums = mean.new_zeros(PARTS, 2, dim + -dim % ROWS, width), mean.new_zeros(PARTS, 2, width)
    grads = mean.new_empty(mean.shape), own.new_empty(own.shape)
    given = grad.reshape(-1), bits, mean, own, weights, np.float32(slope), np.float32(1 / (1 - p))
    run(_backward, _parts(len(mean)), inputs, slopes, slopes.flatten(1), *given, *grads, *sums)
    return *grads, sums[0].sum(0)[:, :dim].mT, sums[1].sum(0)
