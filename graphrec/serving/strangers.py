"""Scores for people with no history: what is popular now, and among users with like attributes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.data.attributes import Attributes
from graphrec.data.catalogue import Catalogue
from graphrec.data.clock import latest_span
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback, Query
from graphrec.data.vocabulary import Vocabulary
from graphrec.models.closed_form.ridge import IterativeRidge
from graphrec.models.sparse import Sparse
from graphrec.randomness import CPU, seeding
from graphrec.scoring import Scorer, Table

#: For what is popular now, a user's weight halves in this share of the span of the latest rows.
POPULAR_NOW = 0.5
#: A group of about this many users is trusted half as far as a very large one.
RIDGE = 10.0


@dataclass(frozen=True, eq=False)
class Strangers:
    r"""A ridge regression from the attributes :math:`X` of the ``users`` to their items :math:`R`.

    .. math:: s = n \big(\bar r + x (X^\top X + \lambda I)^{-1} X^\top (R - \bar r)\big)

    Without attributes that is :math:`n \bar r`, each item's recent number of users.
    """

    histories: Events
    num_items: int
    users: Vocabulary
    table: Attributes | None

    def scorer(self, people: Any, count: int) -> Scorer:
        """The scorer whose users are ``count`` people in turn. ``people`` has any IDs of theirs."""
        if people is None or self.table is None or not self.table.describes(people).any():
            return Table(torch.ones(1, 1).expand(count, 1), self._counts)
        return _Regression(self, self._features(people))

    @cached_property
    def _log(self) -> Sparse:
        # A copy, so that the histories do not keep what is worked out from them.
        events, half_life = replace(self.histories.answers), None
        if events.clock and events.clock.real and (span := latest_span(events.ages)) < np.inf:
            half_life = events.clock.duration(POPULAR_NOW * span)
        data = Feedback(events, self.num_items)
        return Sparse.of(data.seen, self.num_items, data.strengths(half_life))

    @cached_property
    def _counts(self) -> Tensor:
        return self._log.column_sums()[:, None]

    @cached_property
    def _ridge(self) -> IterativeRidge:
        features = self._features(self.users)
        with seeding(0, CPU):
            (ridge := IterativeRidge(features.shape[1])).start(features, RIDGE)
        return ridge

    @cached_property
    def _catalogue(self) -> Catalogue:
        """Not that of training, so that users and columns that came later count too."""
        return Catalogue({"user": (self.table, self.users)})

    def _features(self, people: Any) -> Sparse:
        from scipy import sparse

        terms, dense, _ = self._catalogue.features("user", people)
        return Sparse.from_scipy(sparse.hstack([terms, sparse.csr_array(dense)], "csr"), CPU)


@dataclass(frozen=True, eq=False)
class _Regression(Scorer):
    known: Strangers
    features: Sparse

    @property
    def device(self) -> torch.device:
        return CPU

    def scores(self, query: Query) -> Tensor:
        known, own = self.known, self.features.select(query.users)
        ridge, parts = known._ridge, []
        for start in range(0, len(query), own.block):
            users = ridge.log.matrix @ ridge(own.columns(start, start + own.block))
            parts.append(len(users) * (known._log.T @ users) + known._counts * (1 - users.sum(0)))
        return torch.cat(parts, 1).T.contiguous()
