"""Vectors for users who were not trained on."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphrec import ops
from graphrec.data.ragged import Ragged

#: The lengths of the steps on the unit sphere.
STEPS = np.linspace(0.4, 0, 6, endpoint=False)
MOMENTUM = 0.5
#: In the softmax, a catalogue of more than ``MAX_EXACT`` items is this many clusters.
CLUSTERS, MAX_EXACT = 512, 4096
#: The most items that the clusters are made from.
MAX_CLUSTERED = 50_000
USERS_AT_ONCE = 256
#: Up to this many users, a CPU is faster with one after another.
FEW = 4


class Rivals(NamedTuple):
    """What stands for the catalogue in a softmax: ``vectors``, each for so many items."""

    vectors: Tensor
    log_counts: Tensor

    @classmethod
    def of(cls, items: Tensor) -> "Rivals":
        """The ``items`` themselves, or the clusters around evenly spaced ones.

        A cluster is its members' mean, at a length between its own and theirs. Its own would make
        too little of the nearest members, and theirs too much of the rest.
        """
        if len(items) <= MAX_EXACT:
            return cls(items.clone(), items.new_zeros(len(items)))  # A view would keep them alive.
        items = items[:: -(-len(items) // MAX_CLUSTERED)]
        seeds = F.normalize(items[:: len(items) // CLUSTERS][:CLUSTERS])
        nearest = torch.cat([ops.linear(some, seeds).argmax(1) for some in items.split(4096)])
        counts = torch.bincount(nearest, minlength=CLUSTERS).to(items.dtype)
        sums = torch.zeros_like(seeds).index_add_(0, nearest, items)
        lengths = torch.zeros_like(counts).index_add_(0, nearest, items.norm(dim=1))
        between = (lengths * sums.norm(dim=1)).sqrt() / counts.clamp(min=1)
        return cls(F.normalize(sums) * between[:, None], counts.log())


def mean_items(seen: Ragged, vectors: Tensor, weights: Tensor | None) -> Tensor:
    """Each user's weighted mean of ``vectors``, which has a row for each of ``seen``; or 0."""
    weights = vectors.new_ones(len(vectors)) if weights is None else weights
    totals = weights.new_zeros(len(seen)).index_add_(0, seen.rows, weights)
    shares = weights / totals[seen.rows].clamp(min=1e-30)
    means = vectors.new_zeros(len(seen), vectors.shape[1])
    return means.index_add_(0, seen.rows, vectors * shares[:, None])


def fold_in(means: Tensor, rivals: Rivals, sharpness: float, kappa: float) -> Tensor:
    r"""Unit vectors that minimise the softmax loss of their histories, with the items frozen.

    .. math:: \kappa \ln \sum_j \exp(x \cdot v_j / \tau) - x \cdot \bar v / \tau

    The mean :math:`\bar v` of the user's items is the start. By itself it ranks far worse, because
    it ignores which items the user passed over.

    Args:
        sharpness: :math:`1 / \tau`.
    """
    if len(means) <= FEW and means.is_cpu and ops.is_fused(means):
        from graphrec.ops.cpu.folding import descend

        return descend(means, *rivals, sharpness, kappa, STEPS, MOMENTUM)
    x, velocity = F.normalize(means), torch.zeros_like(means)
    # Steps of a set length suit items of any scale. The floor keeps rounding noise at an optimum
    # from being blown up into a step.
    floor = 1e-3 * _lengths(means) + 1e-12
    vectors, columns = rivals.vectors, rivals.vectors.T
    for step in STEPS.tolist():
        shares = torch.addmm(rivals.log_counts, x, columns, alpha=sharpness).softmax(1)
        gradient = torch.addmm(means, shares, vectors, beta=-1, alpha=kappa)
        tangent = gradient.addcmul_(x, (gradient * x).sum(1, keepdim=True), value=-1)
        velocity = tangent.div_(_lengths(tangent).add_(floor)).add_(velocity, alpha=MOMENTUM)
        x = x.sub_(velocity, alpha=step)
        x = x.div_(_lengths(x).clamp_(min=1e-12))
    return x


def _lengths(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True)
