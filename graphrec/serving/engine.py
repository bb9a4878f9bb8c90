"""Lists, likeness and explanations in numbers, from whichever part of a recommender has them."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from graphrec import ops, ranking
from graphrec.data.events import Events
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.composite import Composite
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer, Table
from graphrec.serving import lists
from graphrec.serving.contents import Contents
from graphrec.serving.strangers import Strangers
from graphrec.serving.unproven import Unproven


class Engine:
    """What is worked out from a recommender's ``contents`` to serve, each part on first use.

    Attributes:
        everyone: All the users, with the rows that speak for them and the items that are barred.
    """

    def __init__(self, contents: Contents) -> None:
        self.model, self.added, self.index = contents.model, contents.added, contents.index
        self.num_items, users = len(contents.items), contents.users
        self.everyone = Query.of(torch.arange(len(users)), contents.histories, contents.task)
        table = contents.catalogue.attributes("user")
        self.strangers = Strangers(self.everyone.histories, self.num_items, users, table)

    @cached_property
    def scorer(self) -> Scorer:
        """The model, with the added items too."""
        return self.model if self.added is None else self.extended(self.added)

    @cached_property
    def ties(self) -> Ties:
        """The order of items with equal scores."""
        return ranking.ties_of(self.everyone.histories, self.num_items)

    @cached_property
    def unproven(self) -> Tensor:
        """A mask of the added items that no history holds yet."""
        unproven = torch.bincount(self.everyone.histories.values, minlength=self.num_items) == 0
        unproven[: self.num_items - len(self.added or ())] = False
        return unproven

    @torch.no_grad()
    def extended(self, added: Added) -> Scorer:
        """The model with the ``added`` items. Users who have had one are read afresh."""
        # A copy, so that what the model works out from the histories is not kept with them.
        rows, users = replace(self.everyone.histories), self.everyone.users.clone()
        later = (rows.values >= self.num_items - len(added)).nonzero()[:, 0]
        users[torch.searchsorted(rows.ptr, later, right=True) - 1] = -1
        query = replace(self.everyone, users=users, histories=rows).to(self.model.device)
        model = self.model.extended(added).enrol(query).eval()
        if isinstance(model, Composite) and self.unproven.any():
            return Unproven(model, added, self.unproven.nonzero()[:, 0].to(model.device))
        return model

    def query(self, users: Tensor) -> Query:
        """The users with these numbers; -1 is a person with no rows."""
        everyone = self.everyone
        barred = everyone.barred and everyone.barred.select(users)
        return Query(users, everyone.histories.select(users), everyone.task, barred)

    def rank(
        self, query: Query, ids: Any, k: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> Ranking:
        """Lists by history. Those with none go by the attributes of their ``ids``, if given."""
        ptr = query.histories.ptr.numpy()
        if not (cold := ptr[1:] == ptr[:-1]).any():
            return self._by_history(query, k, hidden, allowed)
        by_attributes = partial(self._by_attributes, None if ids is None else ids[cold])
        chosen = torch.from_numpy(cold)
        return lists.either(chosen, by_attributes, self._by_history, query, k, hidden, allowed)

    def _by_history(
        self, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> Ranking:
        rank = lists.ranked if self.index is None else self.index.rank
        return rank(self.scorer, query, k, hidden, allowed, self.ties)

    def _by_attributes(
        self, ids: Any, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> Ranking:
        scorer = self.strangers.scorer(ids, len(query))
        numbered = Query(torch.arange(len(query)), query.histories)
        return lists.ranked(scorer, numbered, k, hidden, allowed, self.ties)

    def similar(self, items: Tensor, k: int) -> Ranking:
        """The ``k`` other items that are most like each of ``items``."""
        own = Events(torch.arange(len(items) + 1), items, None, self.everyone.histories.clock)
        if self._cosines is None:
            return lists.ranked(
                self.scorer.likeness(), Query.anonymous(own), k, own, None, self.ties
            )
        return lists.ranked(self._cosines, Query(items, own), k, own, None, self.ties)

    @cached_property
    def _cosines(self) -> Scorer | None:
        """The scorer in which user ``n`` is item ``n``. Damping has no part in likeness."""
        vectors = self.model.item_vectors()
        if vectors is not None and self.added is not None:
            with torch.no_grad():
                vectors = self.model.extended(self.added.damped(1)).item_vectors()
        if vectors is None or vectors.shape[1] == 1:  # One number an item has no direction.
            return None
        directions = ops.unit(vectors.detach())
        return Table(directions, directions)

    @torch.no_grad()
    def contributions(self, user: Tensor, item: int) -> tuple[Tensor, Tensor]:
        """As ``Scorer.contributions``, on the CPU, for the one ``user`` in a tensor."""
        query = self.query(user)
        if not len(query.histories.values):
            return query.histories.values, torch.empty(0)
        own, weights = self.scorer.contributions(query.to(self.model.device), item)
        return own.cpu(), weights.cpu()
