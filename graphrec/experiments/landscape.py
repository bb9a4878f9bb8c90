"""The training loss on a random plane through the fitted weights."""

import itertools

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.data import Interactions
from graphrec.experiments.surface import Surface
from graphrec.sampling import seeded
from graphrec.serving import Recommender


def loss_landscape(
    rec: Recommender,
    train: Interactions,
    *,
    points: int = 21,
    span: float = 1.0,
    batches: int = 2,
    seed: int = 0,
) -> pd.DataFrame:
    r"""Columns ``a``, ``b`` and ``loss``: :math:`L(w + a \delta_1 + b \delta_2)` on a square grid.

    The directions are filter-normalised (`Li et al. <https://arxiv.org/abs/1712.09913>`__): each
    row has the length of the same row of the weights, and biases and gains do not move. So
    landscapes of two models compare, given one loss and one ``seed``.

    Args:
        rec: What ``fit`` returned.
        train: The log that it was fitted on.
        points: Along each axis.
        span: ``a`` and ``b`` run from ``-span`` to ``span``.
        batches: How many training batches the loss is averaged over.
    """
    axis = checks.positive("span", span) * np.linspace(-1, 1, checks.whole("points", points, 2))
    surface, generator, rows = Surface(rec, train, batches, seed), seeded(seed), []
    centre = [parameter.detach().clone() for parameter in surface.parameters]
    first, second = (list(map(filter_normalised, surface.noise(generator), centre)) for _ in "ab")
    for a, b in itertools.product(axis.tolist(), repeat=2):
        for parameter, w, x, y in zip(surface.parameters, centre, first, second, strict=True):
            parameter.data = w + a * x + b * y
        rows.append((a, b, surface.loss()))
    return pd.DataFrame(rows, columns=["a", "b", "loss"])


def filter_normalised(direction: Tensor, weight: Tensor) -> Tensor:
    """``direction`` with each row as long as that of ``weight``; 0 for a vector or a number."""
    if weight.ndim < 2:
        return torch.zeros_like(weight)
    lengths = weight.flatten(1).norm(dim=1, keepdim=True)
    return (lengths * ops.unit(direction.flatten(1))).view_as(weight)
