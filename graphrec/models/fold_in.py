"""Vectors for users who were not trained on."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphrec.data.ragged import Ragged

STEPS = 6
#: The length of the first step on the unit sphere. Later steps fall linearly.
FIRST_STEP = 0.4
MOMENTUM = 0.5
#: A larger catalogue is thinned to this many items in the softmax, as it is in training.
MAX_CANDIDATES = 50_000
USERS_AT_ONCE = 256


def fold_in(
    seen: Ragged,
    items: Tensor,
    sharpness: float,
    kappa: float,
    weights: Tensor | None = None,
    added: Tensor | None = None,
) -> Tensor:
    r"""Unit vectors that minimise the softmax loss of their histories, with ``items`` frozen.

    .. math:: \kappa \ln \sum_j \exp(x \cdot v_j / \tau) - x \cdot \bar v / \tau

    :math:`\bar v` is the mean of the user's items, and the start. By itself it ranks only about
    half as well, because it ignores which items the user passed over. An empty history gives 0.

    Args:
        seen: Each user's distinct items.
        items: ``[items, dim]``.
        sharpness: :math:`1 / \tau`.
        weights: Of ``seen`` in the mean; by default, equal.
        added: The vectors of further items, which histories may hold and the softmax does not.
    """
    candidates = items[:: -(-len(items) // MAX_CANDIDATES)]
    weights = torch.ones_like(seen.values, dtype=items.dtype) if weights is None else weights
    folded = []
    for start in range(0, len(seen), USERS_AT_ONCE):
        some, first = seen.between(start, start + USERS_AT_ONCE), int(seen.ptr[start])
        own = weights[first : first + len(some.values), None]
        totals = items.new_zeros(len(some), items.shape[1])
        vectors = items[some.values.clamp(max=len(items) - 1)]
        if added is not None and len(added):
            later = some.values >= len(items)
            vectors[later] = added[some.values[later] - len(items)]
        totals.index_add_(0, some.rows, vectors * own)
        means = totals / own.new_zeros(len(some), 1).index_add_(0, some.rows, own).clamp(min=1e-30)
        vectors = _descend(means, candidates, sharpness, kappa)
        folded.append(vectors * (some.lengths > 0).unsqueeze(1))
    return torch.cat(folded)


def _descend(means: Tensor, candidates: Tensor, sharpness: float, kappa: float) -> Tensor:
    x, velocity = F.normalize(means), torch.zeros_like(means)
    for step in range(STEPS):
        gradient = kappa * ((sharpness * x) @ candidates.T).softmax(1) @ candidates - means
        tangent = gradient - (gradient * x).sum(1, keepdim=True) * x
        # Steps of a set length suit items of any scale. The floor keeps rounding noise at an
        # optimum from being blown up into a step.
        floor = 1e-3 * means.norm(dim=1, keepdim=True) + 1e-12
        velocity = MOMENTUM * velocity + tangent / (tangent.norm(dim=1, keepdim=True) + floor)
        x = F.normalize(x - FIRST_STEP * (1 - step / STEPS) * velocity)
    return x
