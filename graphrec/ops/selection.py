"""Exact top-k selection in plain torch, for devices other than the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphrec.data.ragged import Ragged

NOT_A_NUMBER = (
    "the model gives NaN scores, so its items cannot be ranked: "
    "train it again with a lower learning rate, or check its weights"
)


class Ties(NamedTuple):
    """The items in the ``order`` in which they win ties, and each one's place there; on the CPU."""

    order: Tensor
    places: Tensor

    @classmethod
    def by(cls, counts: Tensor) -> "Ties":
        """The higher count wins, and then the lower number."""
        order = counts.argsort(descending=True, stable=True)
        return cls(order, torch.empty_like(order).scatter_(0, order, torch.arange(len(order))))


def of_scores(
    scores: Tensor, k: int, hidden: Ragged | None, allowed: Tensor | None, ties: Ties | None = None
) -> tuple[Tensor, Tensor]:
    """The numbers and the values of the ``k`` best columns in each row of ``scores``."""
    scores = scores.clone() if allowed is None else scores.where(allowed, -torch.inf)
    if hidden is not None:
        scores[hidden.rows, hidden.values] = -torch.inf
    if ties is None:
        return _best(scores, k)
    order = ties.order.to(scores.device)
    places, best = _best(scores.index_select(1, order), k)
    return order[places].masked_fill_(places < 0, -1), best


def _best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The same with nothing left out, and ties going to the lower column."""
    count = scores.shape[1]
    best, items = scores.topk(min(k + 1, count))
    if best.isnan().any():
        raise ValueError(NOT_A_NUMBER)
    items = items[:, :k]
    if k < count:
        # `topk` breaks ties anyhow. Where one crosses the end of a list, choose again by number.
        last = best[:, k - 1]
        rows = ((last == best[:, k]) & (last > -torch.inf)).nonzero()[:, 0]
        tied, last = scores[rows], last[rows, None]
        numbers = torch.arange(count, dtype=torch.int32, device=scores.device)
        places = numbers.where(tied == last, count).masked_fill_(tied > last, -1)
        items[rows] = places.topk(k, largest=False).indices
    items = items.sort().values
    best, order = scores.gather(1, items).sort(descending=True, stable=True)
    return items.gather(1, order).masked_fill_(best == -torch.inf, -1), best


def exact_product(users: Tensor, items: Tensor) -> Tensor:
    """``users @ items.T`` in no less than float32, whatever torch has been allowed."""
    # The setting belongs to the whole process, so switching it off would race with other threads.
    if users.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32":
        return (users.double() @ items.double().T).float()
    return users @ items.T
