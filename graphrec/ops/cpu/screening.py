"""Upper bounds on dot products, from a quarter of the bytes.

One person's list waits for memory, not for arithmetic. So a scan reads the items in 8 bits, and
only those whose bound could get them into the list are then read whole.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, dot, fma, item, load, splat, store
from graphrec.ops.cpu.threads import array, each, evenly, run

#: Keeps a length above its true value where squares underflow.
TINY = np.float32(1e-18)
#: The items in a panel. Four sums at once keep the processor from waiting for each other's result.
PANEL = 4 * LANES


def rounding(dim: int) -> float:
    """More than the error of a dot product in float32, as a share of the two lengths' product."""
    return (dim + 8) * 2.0**-22


class Screen(NamedTuple):
    r"""Each item as :math:`v = s \hat v + r`, with whole numbers :math:`\hat v` of 8 bits.

    .. math:: u \cdot v \le s \, u \cdot \hat v + \lVert u \rVert \, \lVert r \rVert

    Attributes:
        codes: ``[panels, dim, PANEL]``.
        slacks: :math:`\lVert r \rVert`, and room for rounding.
    """

    codes: Array
    scales: Array
    slacks: Array

    @classmethod
    def of(cls, items: Tensor) -> "Screen":
        """The screen of ``[items, dim]``."""
        table, panels, dim = array(items.float()), -(-len(items) // PANEL), items.shape[1]
        codes = torch.zeros(panels, dim, PANEL, dtype=torch.int8).numpy()  # Torch aligns it.
        screen = cls(codes, *np.zeros((2, panels * PANEL), np.float32))
        run(
            _encode,
            evenly(panels, PANEL * dim),
            table,
            table.view(np.int32),
            rounding(dim),
            *screen,
        )
        return screen

    def bounds(self, users: Array) -> Array:
        """``[people, places in the panels]``. No score is above its bound, unless either is NaN."""
        bounds = np.empty((len(users), len(self.scales)), np.float32)
        parts = evenly(len(self.codes), users.size * PANEL // 12)
        each(lambda start, stop: _bounds(start, stop, users, *self, bounds), parts)
        return bounds


@inlined
def _length(vector: Array) -> np.float32:
    return np.sqrt(dot(vector, vector)) + TINY


@kernel
def _encode(
    start: int,
    stop: int,
    table: Array,
    bits: Array,
    error: float,
    codes: Array,
    scales: Array,
    slacks: Array,
) -> None:
    for number in range(start * PANEL, min(stop * PANEL, len(table))):
        vector, panel, largest = table[number], codes[number // PANEL], np.int32(0)
        for d in range(len(vector)):  # As integers, sizes keep their order, and this vectorises.
            largest = max(largest, np.int32(bits[number, d] & 0x7FFFFFFF))
        scale, missed = max(np.int32(largest).view(np.float32), TINY) / np.float32(127), TINY * TINY
        for d in range(len(vector)):
            code = np.rint(vector[d] / scale)
            panel[d, number % PANEL] = np.int32(code)
            missed += (vector[d] - code * scale) * (vector[d] - code * scale)
        scales[number], slacks[number] = scale, np.sqrt(missed) + 4 * error * _length(vector)


@kernel
def _bounds(
    start: int, stop: int, users: Array, codes: Array, scales: Array, slacks: Array, out: Array
) -> None:
    dim = users.shape[1]
    for person in range(len(users)):
        own, length = users[person], splat(_length(users[person]))
        for panel in range(start, stop):
            a = b = c = e = splat(0.0)
            for d in range(dim):
                x, at = splat(item(own, d)), (panel * dim + d) * PANEL
                a, b = fma(x, load(codes, at), a), fma(x, load(codes, at + LANES), b)
                c, e = (
                    fma(x, load(codes, at + 2 * LANES), c),
                    fma(x, load(codes, at + 3 * LANES), e),
                )
            for part, total in enumerate((a, b, c, e)):
                at = panel * PANEL + part * LANES
                store(out[person], at, fma(total, load(scales, at), length * load(slacks, at)))
