"""Lists, likeness and explanations in numbers, from whichever part of a recommender has them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import ops, ranking
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback, Query
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.composite import Composite
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer, Table
from graphrec.serving import candidates, lists
from graphrec.serving.contents import Contents
from graphrec.serving.filters import Filters
from graphrec.serving.strangers import Strangers
from graphrec.serving.unproven import Unproven
from graphrec.serving.where import Where

#: A varied list is chosen from this many times as many of the best items, or from this many.
REACH, MIN_POOL = 5, 50


class Engine:
    """What is worked out from a recommender's ``contents`` to serve, each part on first use.

    Attributes:
        rows: Every user's rows, liked or not.
        everyone: All the users, with the rows that speak for them and the items that are barred.
    """

    def __init__(self, contents: Contents) -> None:
        self.model, self.added, self.index = contents.model, contents.added, contents.index
        self.num_items, users = len(contents.items), contents.users
        self.rows = contents.histories
        self.everyone = Query.of(torch.arange(len(users)), self.rows, contents.task)
        self.where = Where(contents.catalogue.attributes("item"), contents.items)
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

    def query_after(self, users: Tensor, new: Events) -> Query:
        """The same with each one's ``new`` rows. Those who have any are read afresh."""
        rows = self.rows.select(users).followed_by(new)
        return Query.of(users.masked_fill(new.lengths > 0, -1), rows, self.everyone.task)

    def rank(
        self, query: Query, ids: Any, k: int, filters: Filters, diversity: float = 0.0
    ) -> Ranking:
        """Lists by history. Those with none go by the attributes of their ``ids``, if given."""
        depth, groups = _depth(k, filters, diversity), self._groups(query, ids)
        if len(groups) == 1:
            return self._varied(self._ranked(*groups[0][1:], depth, filters), k, diversity)
        parts = [self._ranked(one, who, depth, filters.select(rows)) for rows, one, who in groups]
        order = torch.cat([rows for rows, *_ in groups]).argsort()
        found = Ranking(*(torch.cat(halves)[order] for halves in zip(*parts, strict=True)))
        return self._varied(found, k, diversity)

    def scores(self, query: Query, ids: Any, owners: Tensor, items: Tensor) -> Tensor:
        """The score of each pair of a place in ``query`` and an item, as :meth:`rank` has it."""
        scores = torch.empty(len(items))
        pairs = Ragged.from_pairs(owners, torch.arange(len(items)), len(query))
        for rows, scorer, people in self._groups(query, ids):
            own = pairs if rows is None else pairs.select(rows)
            wanted = Ragged(own.ptr, items[own.values])
            scores[own.values] = candidates.scores(scorer, people, wanted, self.num_items)
        return scores

    def _groups(self, query: Query, ids: Any) -> list[tuple[Any, Scorer, Query]]:
        """The places, scorer and query of those with a history, and of those without.

        The places are ``None`` if a group has everyone.
        """
        ptr = query.histories.ptr.numpy()
        if not (cold := ptr[1:] == ptr[:-1]).any():
            return [(None, self.scorer, query)]
        without, known = (torch.from_numpy(np.flatnonzero(mask)) for mask in (cold, ~cold))
        scorer = self.strangers.scorer(None if ids is None else ids[cold], len(without))
        numbered = Query(torch.arange(len(without)), query.histories.select(without))
        if not len(known):
            return [(None, scorer, numbered)]
        return [(without, scorer, numbered), (known, self.scorer, query.select(known))]

    def _ranked(
        self, scorer: Scorer, query: Query, k: int, filters: Filters, similar: bool = False
    ) -> Ranking:
        hidden, allowed, shared, own = filters
        if own is not None:
            return candidates.among_own(scorer, query, k, hidden, own, self.ties)
        if shared is not None:
            return candidates.among_shared(scorer, query, k, hidden, shared, self.ties)
        if similar or scorer is not self.scorer:
            screen = self._cosine_screen if similar else None
            return lists.ranked(scorer, query, k, hidden, allowed, self.ties, screen)
        if self.index:
            return self.index.rank(scorer, query, k, hidden, allowed, self.ties)
        return lists.ranked(scorer, query, k, hidden, allowed, self.ties, self.screen)

    @cached_property
    def screen(self) -> Any:
        """That of the scorer's item vectors."""
        return ranking.screen_of(self.scorer)

    @cached_property
    def _cosine_screen(self) -> Any:
        return self._cosines and ranking.screen_of(self._cosines)

    def _varied(self, pool: Ranking, k: int, diversity: float) -> Ranking:
        if not diversity:
            return pool
        from graphrec.serving.variety import varied

        return varied(pool, k, diversity, self._directions)

    @cached_property
    def _directions(self) -> Tensor:
        """The vectors whose cosines say how alike two items of a list are, on the CPU."""
        from graphrec.serving.variety import directions_in

        if self._cosines is not None:
            return self._cosines.items.cpu()
        directions = directions_in(Feedback(replace(self.everyone.histories), self.num_items))
        if self.added is not None:
            trained = self.num_items - len(self.added)
            guessed = self.added.vectors(directions[:trained].to(self.model.device)).cpu()
            directions[self.unproven] = ops.unit(guessed)[self.unproven[trained:]]
        return directions

    def similar(self, items: Tensor, k: int, filters: Filters, diversity: float) -> Ranking:
        """The ``k`` other items that are most like each of ``items``."""
        own = Events(torch.arange(len(items) + 1), items, None, self.everyone.histories.clock)
        scorer = self._cosines or self.scorer.likeness()
        query = Query(items, own) if self._cosines else Query.anonymous(own)
        depth = _depth(k, filters, diversity)
        found = self._ranked(scorer, query, depth, filters.hiding(own), similar=True)
        return self._varied(found, k, diversity)

    @cached_property
    def _cosines(self) -> Table | None:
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


def _depth(k: int, filters: Filters, diversity: float) -> int:
    """How many of the best items to find for lists of ``k``."""
    depth = max(REACH * k, MIN_POOL) if diversity else k
    own = filters.own
    return depth if own is None else min(depth, int(own.lengths.numpy().max(initial=0)))
