"""The contract between a fitted model and whatever makes lists from it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from graphrec import ops
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops.pairs import dots

#: :meth:`Scorer.contributions` tries the removal of at most this many of the latest items.
MAX_REMOVALS = 200


class Ranking(NamedTuple):
    """Each person's best items, best first.

    Attributes:
        items: ``int64 [people, min(k, items)]``, with -1 after the end of a short list.
        scores: ``float32``, of the same shape, with ``-inf`` after the end of a short list.
    """

    items: Tensor
    scores: Tensor


class Scorer:
    """Gives people's scores of items: from :meth:`item_vectors` and :meth:`user_vectors`, or else
    from :meth:`scores`. That happens without gradients, and changes nothing in the scorer.
    """

    @property
    def device(self) -> torch.device:
        """Where queries must be."""
        raise NotImplementedError

    def enrol(self, query: Query) -> Self:
        """A scorer for all the people of ``query``, of whom person ``n`` is user ``n``.

        Their rows are all that is known from now on. This scorer stays as it is.
        """
        return self

    def item_vectors(self) -> Tensor | None:
        """``float32 [items, dim]``, ready-made, if scores are dot products; else ``None``."""
        return None

    def user_vectors(self, query: Query) -> Tensor:
        """``float32 [people, dim]``, for a model that has :meth:`item_vectors`."""
        raise NotImplementedError(f"{type(self).__name__} must define user_vectors")

    def scores(self, query: Query) -> Tensor:
        """``float32 [people, items]``. Callers keep ``query`` small enough for that."""
        items = self.item_vectors()
        if items is None:
            raise NotImplementedError(f"{type(self).__name__} must define scores or item_vectors")
        return ops.linear(self.user_vectors(query), items)

    def scores_at(self, query: Query, candidates: Ragged) -> Tensor:
        """The scores of each person's ``candidates`` alone, flat. With vectors, only they are read.

        Callers keep ``query`` small enough for :meth:`scores`, unless there are vectors.
        """
        items = self.item_vectors()
        if items is None:
            return self.scores(query)[candidates.rows, candidates.values]
        return dots(self.user_vectors(query), items, candidates)

    def likeness(self) -> "Scorer":
        """Without vectors, similar items are this scorer's best for a history of one item."""
        return self

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        """Distinct items of one person's history, and how much each adds to the score of ``item``.

        By default, that is how far the score falls when the item is taken out of the history.
        """
        latest_first = reversed(query.histories.values.tolist())
        own = query.users.new_tensor(list(dict.fromkeys(latest_first))[:MAX_REMOVALS])
        copies = query.histories.select(own.new_zeros(len(own) + 1))
        gone = torch.cat([own.new_tensor([-1]), own])
        people = Query.anonymous(copies.where(copies.values != gone[copies.rows]), query.task)
        ptr = torch.arange(len(people) + 1, device=own.device)
        scores = self.scores_at(people, Ragged(ptr, own.new_full((len(people),), item)))
        return own, scores[0] - scores[1:]


@dataclass(frozen=True, eq=False)
class Table(Scorer):
    """Scores by given vectors: a row of ``users`` for each user, and of ``items`` for each item."""

    users: Tensor
    items: Tensor

    @property
    def device(self) -> torch.device:
        return self.items.device

    def item_vectors(self) -> Tensor:
        return self.items

    def user_vectors(self, query: Query) -> Tensor:
        return self.users[query.users]
