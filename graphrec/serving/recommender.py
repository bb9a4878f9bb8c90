"""A fitted model with the IDs and histories that it needs to serve."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.attributes import Attributes
from graphrec.data.feedback import Feedback, Query
from graphrec.data.interactions import Interactions
from graphrec.models import Model
from graphrec.models.objective import Recipe
from graphrec.scoring import Ranking, Scorer
from graphrec.serving import (
    arguments,
    arrivals,
    audience,
    display,
    lists,
    requests,
    rows,
    storage,
)
from graphrec.serving.contents import Contents, enrolled, known_rows, with_rows
from graphrec.serving.engine import Engine
from graphrec.serving.filters import Filters
from graphrec.serving.index import Index


class Embeddings(NamedTuple):
    """One row a user and one an item, indexed by ID. A score is the dot product of two rows."""

    users: pd.DataFrame
    items: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Contents):
    """What ``fit``, ``auto`` and ``load`` return. It never changes, so threads can share it.

    Attributes:
        model: The fitted model, in eval mode.
        users: The users with a history.
        items: The items that can be recommended: those with a training row, then the added ones.
        histories: Each user's item numbers in time order, on the CPU.
        history: One row an epoch of training, with ``loss`` and ``seconds``.
        sizes: The numbers of users, items and attributes that the model was trained on.
        recipe: How the model was trained; ``None`` if it is closed-form or was loaded.
    """

    recipe: Recipe | None = None

    @classmethod
    def from_logs(
        cls,
        model: Model,
        train: Interactions,
        val: Interactions | None = None,
        *,
        history: pd.DataFrame,
        recipe: Recipe | None = None,
        data: Feedback | None = None,
    ) -> "Recommender":
        """Serve ``model``, fitted on ``train`` as ``data``, with ``val`` as further history."""
        data = data or Feedback.from_log(train)
        model.eval().zero_grad()
        users, histories = known_rows(train + val if val else train, train.items)
        known = model, users, train.items, histories, history, data.sizes, data.task
        untrained = len(histories.values) - len(train)
        rec = cls(*known, untrained, catalogue=data.catalogue.joined(val), recipe=recipe)
        return enrolled(rec, torch.from_numpy(train.users.numbers(users))) if val else rec

    def with_model(self, model: Model) -> "Recommender":
        """The same users and items, served by another fitted model that numbers them alike."""
        return replace(self, model=model.eval(), index=None)

    @property
    def repeats(self) -> bool:
        """Whether a user's own items can be in their list, unless ``exclude_seen`` says."""
        return self.task.repeats

    @property
    def target(self) -> tuple[str, ...] | None:
        """The kinds of event that count as having an item; ``None`` for all."""
        return self.task.target

    def to_log(self) -> Interactions:
        """Every row that this recommender knows, user by user, with its attributes."""
        events = self.histories
        owners = np.arange(len(events)).repeat(events.lengths.numpy())
        numbered = (self.users, owners), (self.items, events.values.numpy())
        log = Interactions._numbered(*numbered, events.times, events.signals)
        log.attributes, log.user_attributes = map(self.catalogue.attributes, ("item", "user"))
        return log

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_engine"}

    def __repr__(self) -> str:
        sizes = f"users={len(self.users):,}, items={len(self.items):,}"
        parts = [repr(self.model), sizes, f"interactions={len(self.histories.values):,}"]
        parts += ["repeats"] if self.repeats else []
        parts += [f"target={self.target}"] if self.target else []
        parts += ["indexed"] if self.index else []
        return f"Recommender({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return display.summary(self)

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
        fallback = arguments.falls_back(unknown)
        lately = None if recent is None else rows.Recent(*rows.histories(recent, self))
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
        fallback = arguments.falls_back(unknown)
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
        self, items: Any, k: int = 10, *, exclude_seen: bool | None = None
    ) -> pd.DataFrame:
        """The users who score each item highest: columns ``item``, ``user``, ``score``, ``rank``.

        The scores are those of :meth:`score_pairs`. A user is left out if :meth:`recommend` would
        hide the item from them, or if they have liked nothing.
        """
        k, engine = checks.whole("k", k), self._engine
        ids, numbers = arguments.people(items, self.items, requests.NEW_ITEM, kind="item")
        asked = torch.from_numpy(numbers), k, exclude_seen, len(self.items)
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

    def update(self, new_log: Interactions | pd.DataFrame) -> "Recommender":
        """A recommender that also knows the rows and users of ``new_log``, without retraining.

        Users with new rows are served from their whole history, as in :meth:`recommend_for`.
        "Now" moves to the latest row, and counts and trends follow. Rows with an unknown item are
        counted in a warning: call :meth:`add_items` first. The log's attributes are taken in too.
        """
        log = rows.log(new_log, self)
        self.task.require_kinds(log)
        rows.warn_of_unknown_items(log, self.items)
        return with_rows(replace(self, catalogue=self.catalogue.joined(log)), log)

    def add_items(self, table: Any, item: str | int | None = None) -> "Recommender":
        """A recommender that also serves the items of ``table``, from their attributes alone.

        They can be in lists, in :meth:`similar`, and in histories. Until a later fit has learned
        them, their scores are damped so that the other items are expected to lose under 1% of
        their NDCG; ``allow=`` ranks them among themselves.

        Args:
            table: A frame or a file, with the columns that ``with_attributes`` was given. IDs
                alone, also as a list, do for items that were described there. An item that is
                known gets the new values.
            item: The column of IDs, if its name is neither a usual one nor the earlier one.
        """
        if isinstance(table, list | tuple | range | np.ndarray | pd.Index | pd.Series):
            table, item = pd.DataFrame({"item": arguments.listed("table", table)}), "item"
        known = self.catalogue.attributes("item")
        return arrivals.with_table(self, Attributes.of(table, "item", item, like=known))

    @torch.no_grad()
    def embeddings(self) -> Embeddings:
        """Copies of the user and item vectors, for a model that scores by dot product."""
        engine = self._engine
        items = self._item_vectors(engine.scorer, "embeddings")
        users = lists.user_vectors(engine.scorer, engine.query(engine.everyone.users)).numpy()
        return Embeddings(
            pd.DataFrame(users, self.users.ids.rename("user"), copy=False),
            pd.DataFrame(items.cpu().numpy(), self.items.ids.rename("item"), copy=True),
        )

    def with_index(self, breadth: int = 250) -> "Recommender":
        """A recommender that finds its lists approximately, in a graph of nearest neighbours.

        It needs the extra ``graphrec[index]`` and a model that scores by dot product.

        Args:
            breadth: The candidates that a search keeps. More are slower and miss fewer items.
        """
        breadth = checks.whole("breadth", breadth)
        if self.index is not None:
            return replace(self, index=self.index.with_breadth(breadth))
        return replace(self, index=Index.build(self._item_vectors(self.model, "an index"), breadth))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder that :func:`load` reads, atomically.

        ``path`` must be new, empty, or a saved model. Other files beside a saved model stay.
        """
        storage.write(path, self)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)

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
        k, diversity = checks.whole("k", k), arguments.diversity(diversity)
        found = self._engine.rank(query, ids, k, filters, diversity)
        popular = requests.unknown(self, query, ids) if fallback else None
        return lists.table(("user", "item"), people, found, self.items, popular)

    def _item_vectors(self, scorer: Scorer, purpose: str) -> Tensor:
        vectors = scorer.item_vectors()
        if vectors is None:
            raise TypeError(
                f"{type(self.model).__name__} does not score by dot product, so it has no vectors "
                f"for {purpose}: fit a graph or sequence model"
            )
        return vectors.detach()


def load(
    path: str | os.PathLike[str],
    model: Model | None = None,
    device: str | torch.device | None = None,
) -> Recommender:
    """Read the folder that :meth:`Recommender.save` wrote. No code in or named by it is run.

    Args:
        model: Needed only where the saved model had the caller's own class or layers: that model
            as it was passed to ``fit``. It is left untouched. Without it, such a model serves
            from its saved vectors.
        device: A GPU by default, if there is one.
    """
    device = arguments.device(device)
    contents = storage.read(path, model)
    for part in filter(None, (contents.model, contents.added)):
        part.to(device)
    return Recommender(**vars(contents))
