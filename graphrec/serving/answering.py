"""What a recommender can be asked, in the caller's IDs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.feedback import Query
from graphrec.scoring import Ranking
from graphrec.serving import arguments, audience, lists, requests, rows
from graphrec.serving.contents import Contents
from graphrec.serving.engine import Engine
from graphrec.serving.filters import Filters
from graphrec.serving.single import Single


class Answering(Contents):
    """The methods of a :class:`~graphrec.Recommender` that give lists and scores."""

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        allow: Any = None,
        deny: Any = None,
        where: str | Sequence[str] | None = None,
        diversity: float = 0.0,
        recent: Any = None,
        unknown: Literal["error", "popular"] = "error",
    ) -> pd.DataFrame:
        """The best items for each user, as columns ``user``, ``item``, ``score`` and ``rank``.

        Args:
            users: One ID or several; all users by default. A repeated ID gets one list. A user
                who is known only by attributes gets what is popular among users like them.
            k: The length of a list. It is shorter where fewer items are left.
            exclude_seen: Whether to hide the items of the user's history; by default, unless
                :attr:`repeats` is set. Items that they have not liked are always hidden.
            allow: The only items to choose from, or a table of ``user`` and ``item`` pairs with
                each user's own candidates.
            deny: Items to hide from everyone, or a table of pairs.
            where: Conditions on the items' attributes, such as ``["shelf == tea", "price < 20"]``.
            diversity: From 0 to 1: how far to prefer items that are unlike those above them.
            recent: Rows to add to these users' histories for this call alone, given as to
                :meth:`recommend_for`. A user may be known by them alone.
            unknown: With ``"popular"``, unknown users get the items that are popular now, and a
                ``fallback`` column marks their rows.
        """
        fallback, diversity = arguments.falls_back(unknown), arguments.diversity(diversity)
        single = self._single_unless(diversity, exclude_seen, allow, deny, where, recent)
        if single and (table := single.of_user(users, k, fallback)) is not None:
            return table
        lately = None if recent is None else rows.Recent(*rows.histories(recent, self, "recent"))
        people, query = requests.of_users(self, self._engine, users, lately, fallback)
        filters = self._filters(allow, deny, where, people).hiding(query.hiding(exclude_seen))
        return self._serve(people, people, query, k, filters, diversity, fallback)

    def recommend_for(
        self,
        histories: Any,
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        allow: Any = None,
        deny: Any = None,
        where: str | Sequence[str] | None = None,
        diversity: float = 0.0,
        unknown: Literal["error", "popular"] = "error",
    ) -> pd.DataFrame:
        """Like :meth:`recommend`, for people who are known by the given items alone.

        Args:
            histories: A mapping from any label to items, oldest first; or a log, or its table.
                Unknown items are counted in a warning.
            unknown: What a person gets who has no known item.
        """
        fallback, diversity = arguments.falls_back(unknown), arguments.diversity(diversity)
        single = self._single_unless(diversity, exclude_seen, allow, deny, where)
        if single and (table := single.of_visitor(histories, k, fallback)) is not None:
            return table
        people, events = rows.histories(histories, self)
        empty = (events.lengths == 0).numpy()
        if empty.any() and not fallback:
            raise ValueError(
                f"the history of {arguments.some(people, empty)} has no known item: "
                f"pass {checks.option('unknown', 'popular')} to give such people popular items"
            )
        query = Query.anonymous(events, self.task)
        filters = self._filters(allow, deny, where, people).hiding(query.hiding(exclude_seen))
        return self._serve(people, None, query, k, filters, diversity, fallback)

    def rank(self, user_numbers: Tensor, k: int, exclude_seen: bool | None = None) -> Ranking:
        """The lists of :meth:`recommend`, in numbers instead of IDs."""
        query, ids = self._engine.query(user_numbers), self.users.take(user_numbers.numpy())
        return self._engine.rank(query, ids, k, Filters(query.hiding(exclude_seen)))

    def score_pairs(
        self, pairs: Any, *, unknown: Literal["error", "popular"] = "error"
    ) -> pd.DataFrame:
        """A table of ``user`` and ``item`` as a DataFrame, in its order, with a column ``score``.

        That is the score which :meth:`recommend` gives the pair, even if it would hide the item.

        Args:
            unknown: With ``"popular"``, an unknown user scores items by how popular they are now,
                a ``fallback`` column marks those rows, and an unknown item scores NaN.
        """
        return requests.scored(self, self._engine, pairs, arguments.falls_back(unknown))

    def similar(
        self,
        items: Any,
        k: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        where: str | Sequence[str] | None = None,
        diversity: float = 0.0,
    ) -> pd.DataFrame:
        """The items most like each of ``items``: columns ``query``, ``item``, ``score``, ``rank``.

        The score is the cosine of the item vectors. For a model without vectors, it is the score
        that a person would get whose history is that one item. The options are those of
        :meth:`recommend`, and a table of pairs has the columns ``query`` and ``item``.
        """
        k, diversity = checks.whole("k", k), arguments.diversity(diversity)
        ids, numbers = arguments.people(items, self.items, requests.NEW_ITEM, kind="item")
        filters = self._filters(allow, deny, where, ids, "query")
        found = self._engine.similar(torch.from_numpy(numbers), k, filters, diversity)
        return lists.table(("query", "item"), ids, found, self.items)

    def audience(
        self, items: Any, k: int = 10, *, exclude_seen: bool | None = None, allow: Any = None
    ) -> pd.DataFrame:
        """The users who score each item highest: columns ``item``, ``user``, ``score``, ``rank``.

        The scores are those of :meth:`score_pairs`. A user is left out if :meth:`recommend` would
        hide the item from them, or if they have liked nothing.

        Args:
            allow: The only users to choose from.
        """
        k, engine = checks.whole("k", k), self._engine
        ids, numbers = arguments.people(items, self.items, requests.NEW_ITEM, kind="item")
        if allow is not None:
            allow = arguments.known_numbers("allow", allow, self.users, "user", "name them")
        asked = torch.from_numpy(numbers), k, exclude_seen, allow, len(self.items)
        found = audience.ranked(engine.scorer, engine.everyone, *asked)
        return lists.table(("item", "user"), ids, found, self.users)

    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """The user's own items behind the score of ``item``: columns ``item`` and ``weight``.

        The largest weight comes first. An item with a negative weight counts against ``item``.
        """
        _, users = arguments.people(user, self.users, "add their rows with update first")
        _, items = arguments.people(item, self.items, requests.NEW_ITEM, kind="item")
        if len(users) != 1 or len(items) != 1:
            raise ValueError("explain takes one user and one item: call it once for each pair")
        found = self._engine.contributions(torch.from_numpy(users), int(items[0]))
        own, weights = (part.numpy() for part in found)
        order = np.lexsort((own, -weights))
        return pd.DataFrame({"item": self.items.take(own[order]), "weight": weights[order]})

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in ("_engine", "_single")}

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)

    @cached_property
    def _single(self) -> Single | None:
        return Single.of(self, self._engine)

    def _single_unless(self, diversity: float, *options: Any) -> Single | None:
        return None if diversity or any(one is not None for one in options) else self._single

    def _filters(
        self, allow: Any, deny: Any, where: Any, people: Any, role: str = "user"
    ) -> Filters:
        return Filters.of(allow, deny, self._engine.where(where), people, self.items, role)

    def _serve(
        self,
        people: Any,
        ids: Any,
        query: Query,
        k: int,
        filters: Filters,
        diversity: float,
        fallback: bool,
    ) -> pd.DataFrame:
        """The table of lists. ``ids`` are the ``people`` again, unless those are only labels."""
        found = self._engine.rank(query, ids, checks.whole("k", k), filters, diversity)
        popular = requests.unknown(self, query, ids) if fallback else None
        return lists.table(("user", "item"), people, found, self.items, popular)
