"""The one masked top-k scorer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged


class Ranking(NamedTuple):
    """Each person's best items, best first, with -1 after a short list, and their scores."""

    items: Tensor
    scores: Tensor


def top_k(
    scores: Tensor, k: int, hidden: Ragged | None = None, allowed: Tensor | None = None
) -> Ranking:
    """The ``k`` best columns of each row of ``scores``."""
    scores = scores.detach().float().clone()
    if hidden is not None:
        scores[hidden.rows, hidden.values] = -torch.inf
    if allowed is not None:
        scores[:, ~allowed] = -torch.inf
    best, items = (part[:, :k] for part in scores.sort(descending=True, stable=True))
    return Ranking(items.masked_fill(best == -torch.inf, -1), best.clone())


@torch.no_grad()
def rank(
    model: Any, query: Query, k: int, hidden: Ragged | None = None, allowed: Tensor | None = None
) -> Ranking:
    """The ``k`` items that ``model`` scores highest for each person of ``query``."""
    return top_k(model.scores(query), k, hidden, allowed)
