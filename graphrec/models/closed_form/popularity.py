"""The two rules that every other model has to beat."""

from typing import Self

import torch
from torch import Tensor

from graphrec.data.events import Events, product
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.closed_form.linear import ClosedForm
from graphrec.models.objective import Recipe
from graphrec.models.sparse import Sparse


class Counting(ClosedForm):
    """Keeps each item's number of users, which follows every update."""

    counts: Tensor

    def build(self, sizes: Sizes) -> None:
        self.register_buffer("counts", torch.empty(0, 1))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        self.counts = data.answers.lately(self.half_life).unsqueeze(1)

    def extended(self, added: Added) -> Self:
        extended = self.twin()
        extended.counts = torch.cat([self.counts, self.counts.new_zeros(len(added), 1)])
        return extended

    def enrol(self, query: Query) -> Self:
        enrolled = self.twin()
        enrolled.start(Feedback(query.histories, len(self.counts)), None)
        return enrolled


class Popularity(Counting):
    r"""The same list for everyone: an item's score is its number of distinct users.

    .. math:: s_i = \sum_u 2^{-a_{ui} / h}

    :math:`a_{ui}` is the age of the user's latest row of the item. Only rows of a target kind
    count, each user's by their weight.

    Args:
        half_life: :math:`h`, such as ``"7D"``. By default, every user counts 1.
    """

    def item_vectors(self) -> Tensor:
        return self.counts

    def user_vectors(self, query: Query) -> Tensor:
        return self.counts.new_ones(len(query), 1)


class BuyAgain(Counting):
    r"""A user's own items, by how often and how lately. Fit it with ``repeats=True``.

    .. math:: s_{ui} = \sum_{\text{rows of } (u, i)} 2^{-a / h}

    :math:`a` is how long before the user's latest row a row was. Other items follow, with scores
    below 0, in the order of :class:`Popularity` with the same half-life.

    Args:
        half_life: :math:`h`, such as ``"90D"``. By default, every row counts 1.
    """

    def scores(self, query: Query) -> Tensor:
        events = query.histories
        scores = self._of_others(self.counts.T).repeat(len(query), 1)
        scores[events.rows, events.values] = 0
        return self._own(events).add_to(scores)

    def scores_at(self, query: Query, candidates: Ragged) -> Tensor:
        had = Sparse.of(query.histories, len(self.counts)).at(candidates) > 0
        others = self._of_others(self.counts[candidates.values, 0])
        return self._own(query.histories).at(candidates).where(had, others)

    def _own(self, events: Events) -> Sparse:
        weights = product(events.fading(self.half_life), events.row_strengths())
        return Sparse.of(events, len(self.counts), weights)

    def _of_others(self, counts: Tensor) -> Tensor:
        # Unlike a difference from the largest count, this keeps small counts apart.
        return (counts / (2 * self.counts.max()).clamp(min=1e-38)).clamp(min=1e-38).log()

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        own = query.histories.values.unique()
        return own, (own == item) * self.scores(query)[0, item]
