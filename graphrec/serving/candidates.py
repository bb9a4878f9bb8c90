"""Scores and lists among given items, at a cost that follows them. Results are on the CPU."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphrec import ranking
from graphrec.data import arrays
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer
from graphrec.serving import lists


@torch.no_grad()
def scores(model: Scorer, query: Query, candidates: Ragged, num_items: int) -> Tensor:
    """Each person's scores of their ``candidates``, flat, in bounded memory."""
    step, device = ranking.MAX_PEOPLE, model.device
    if model.item_vectors() is None:
        step = min(step, max(ranking.MAX_SCORES // num_items, 1))
    pieces = [torch.empty(0)]
    for start in range(0, len(query) if len(candidates.values) else 0, step):
        people, own = query.between(start, start + step), candidates.between(start, start + step)
        pieces.append(model.scores_at(people.to(device), own.to(device)).float().cpu())
    return torch.cat(pieces)


@dataclass(frozen=True, eq=False)
class Narrowed(Scorer):
    """A ``model`` of ``num_items`` items as a scorer of only these ``items``, in their order."""

    model: Scorer
    items: Tensor
    num_items: int

    @property
    def device(self) -> torch.device:
        return self.model.device

    @cached_property
    def _vectors(self) -> Tensor | None:
        vectors = self.model.item_vectors()
        return None if vectors is None else vectors.index_select(0, self.items.to(self.device))

    def item_vectors(self) -> Tensor | None:
        return self._vectors

    def user_vectors(self, query: Query) -> Tensor:
        return self.model.user_vectors(query)

    def scores(self, query: Query) -> Tensor:
        if self._vectors is not None:
            return super().scores(query)
        ptr = len(self.items) * torch.arange(len(query) + 1)
        everyone = Ragged(ptr, self.items.repeat(len(query)))
        found = scores(self.model, query, everyone, self.num_items)
        return found.view(len(query), len(self.items)).to(self.device)


def among_shared(
    model: Scorer, query: Query, k: int, hidden: Ragged | None, items: Tensor, ties: Ties
) -> Ranking:
    """Everyone's best of the same distinct ``items``."""
    if not len(items):
        return lists.empty(len(query))
    places = np.sort(ties.places.numpy()[items.numpy()])
    numbers = ties.order.numpy()[places]
    if hidden is not None:
        hidden = renumbered(hidden, ties.places.numpy()[hidden.values.numpy()], places)
    narrowed = Narrowed(model, torch.from_numpy(numbers), len(ties.order))
    found = lists.ranked(narrowed, query, k, hidden, None, None)
    return Ranking(torch.from_numpy(np.append(numbers, -1)[found.items.numpy()]), found.scores)


def renumbered(rows: Ragged, keys: np.ndarray, ordered: np.ndarray) -> Ragged:
    """For the values of ``rows`` whose ``keys`` are in the sorted array, their places there."""
    places = ordered.searchsorted(keys)
    kept = ordered.take(places, mode="clip") == keys
    ptr = np.append(0, kept.cumsum())[rows.ptr.numpy()]
    return Ragged(torch.from_numpy(ptr), torch.from_numpy(places[kept]))


def among_own(
    model: Scorer, query: Query, k: int, hidden: Ragged | None, own: Ragged, ties: Ties
) -> Ranking:
    """Each person's best of their ``own`` items, in lists of ``k`` places."""
    if not k:
        return lists.empty(len(query))
    own = _in_order_of_ties(own, hidden, ties)
    found = scores(model, query, own, len(ties.order)).numpy()
    ptr, numbers = own.ptr.numpy(), np.append(own.values.numpy(), -1)
    width = max(int(np.diff(ptr).max()), k)
    pieces, step = [], max(ranking.MAX_SCORES // width, 1)
    for start in range(0, len(query), step):
        ends = ptr[start : start + step + 1]
        padded = np.full((len(ends) - 1, width), -np.inf, np.float32)
        padded[np.arange(width) < np.diff(ends)[:, None]] = found[ends[0] : ends[-1]]
        places, best = ranking.top_k(torch.from_numpy(padded), k)
        at = np.where(places.numpy() < 0, -1, ends[:-1, None] + places.numpy())
        pieces.append((torch.from_numpy(numbers[at]), best))
    return Ranking(*map(torch.cat, zip(*pieces, strict=True)))


def _in_order_of_ties(own: Ragged, hidden: Ragged | None, ties: Ties) -> Ragged:
    """Each person's distinct items that are not ``hidden``."""
    order, places = (part.numpy() for part in ties)

    def keys(rows: Ragged) -> np.ndarray:
        return arrays.distinct(rows.rows.numpy() * len(order) + places[rows.values.numpy()])

    kept = keys(own)
    if hidden is not None:
        kept = kept[~arrays.contains(keys(hidden), kept)]
    ptr = kept.searchsorted(np.arange(len(own) + 1) * len(order))
    return Ragged(torch.from_numpy(ptr), torch.from_numpy(order[kept % len(order)]))
