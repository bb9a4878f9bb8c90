"""The steps of :func:`graphrec.models.fold_in.fold_in` for a few people.

In torch they are a hundred operations on tiny tensors, which take longer to call than to do.
"""

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, dot, exp, load, splat, store
from graphrec.ops.cpu.threads import array


@inlined
def _length(vector: Array) -> np.float32:
    return np.sqrt(dot(vector, vector))


@inlined
def _add(total: Array, factor: float, vector: Array) -> None:
    own = np.float32(factor)
    for d in range(len(total)):
        total[d] += own * vector[d]


@inlined
def _scale(vector: Array, factor: float) -> None:
    own = np.float32(factor)
    for d in range(len(vector)):
        vector[d] *= own


@kernel
def _descend(
    mean: Array,
    rivals: Array,
    log_counts: Array,
    sharpness: float,
    kappa: float,
    steps: Array,
    momentum: float,
    x: Array,
    spare: Array,
    shares: Array,
) -> None:
    """``x`` and the two rows of ``spare`` start at 0. ``shares`` has room beyond the rivals."""
    gradient, velocity = spare[0], spare[1]
    floor = 1e-3 * _length(mean) + 1e-12
    _add(x, 1 / max(_length(mean), 1e-12), mean)
    for step in steps:
        peak, total = np.float32(-np.inf), np.float32(0)
        for j in range(len(rivals)):
            shares[j] = np.float32(sharpness) * dot(x, rivals[j]) + log_counts[j]
            peak = max(peak, shares[j])
        for at in range(0, len(rivals), LANES):
            store(shares, at, exp(load(shares, at) - splat(peak)))
        _scale(gradient, 0)
        for j in range(len(rivals) - 1, -1, -1):  # The last are still in the cache.
            _add(gradient, shares[j], rivals[j])
            total += shares[j]
        _scale(gradient, kappa / total)
        _add(gradient, -1, mean)
        _add(gradient, -dot(gradient, x), x)
        _scale(velocity, momentum)
        _add(velocity, 1 / (_length(gradient) + floor), gradient)
        _add(x, -step, velocity)
        _scale(x, 1 / max(_length(x), 1e-12))


def descend(means: Tensor, rivals: Tensor, log_counts: Tensor, *settings: object) -> Tensor:
    """A unit vector for each of ``means``. The ``settings`` are those of :func:`_descend`."""
    starts, others = array(means), (array(rivals), array(log_counts))
    found = np.zeros_like(starts)
    for mean, x in zip(starts, found, strict=True):
        spare, shares = (
            np.zeros((2, len(x)), np.float32),
            np.zeros(len(others[0]) + LANES, np.float32),
        )
        _descend(mean, *others, *settings, x, spare, shares)
    return torch.from_numpy(found)
