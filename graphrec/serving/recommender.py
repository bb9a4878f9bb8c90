"""A fitted model with the IDs and histories that it needs to serve."""

import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks, ops, ranking
from graphrec.data.clock import latest_span
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.task import Task
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.models.objective import Recipe
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer, Table
from graphrec.serving import arguments, lists, storage
from graphrec.serving.index import Index

_NEW_ITEM = "only items with a training row have scores"
#: For what is popular now, a user's weight halves in this share of the span of the latest rows.
POPULAR_NOW = 0.5


class Embeddings(NamedTuple):
    """One row a user and one an item, indexed by ID. A score is the dot product of two rows."""

    users: pd.DataFrame
    items: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(storage.Contents):
    """What ``fit``, ``auto`` and ``load`` return. It never changes, so threads can share it.

    Attributes:
        model: The fitted model, in eval mode.
        users: The users with a history.
        items: The items that can be recommended: those with a training row.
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
        task: Task | None = None,
    ) -> "Recommender":
        """Serve ``model``, fitted on ``train``, with the rows of ``val`` as further history."""
        num_attributes = len(train.attributes.edges(train.items)[1]) if train.attributes else 0
        sizes, task = Sizes(train.num_users, train.num_items, num_attributes), task or Task()
        model.eval().zero_grad()
        users, histories = _known_rows(train + val if val is not None else train, train.items)
        if val is not None and len(val):
            model = _enrolled(model, torch.from_numpy(train.users.numbers(users)), histories, task)
        untrained = len(histories.values) - len(train)
        return cls(
            model, users, train.items, histories, history, sizes, task, untrained, recipe=recipe
        )

    def with_model(self, model: Model) -> "Recommender":
        """The same users and items, served by another fitted model that numbers them alike."""
        return replace(self, model=model.eval(), index=None)

    @property
    def repeats(self) -> bool:
        """Whether a user's own items can be in their list, unless ``exclude_seen`` says."""
        return self.task.repeats

    def to_log(self) -> Interactions:
        """Every row that this recommender knows, user by user."""
        rows = self.histories
        owners = np.arange(len(rows)).repeat(rows.lengths.numpy())
        return Interactions._numbered(
            (self.users, owners), (self.items, rows.values.numpy()), rows.times
        )

    def __repr__(self) -> str:
        return (
            f"Recommender({self.model!r}, users={len(self.users):,}, items={len(self.items):,}, "
            f"interactions={len(self.histories.values):,}{', repeats' if self.repeats else ''}"
            f"{', indexed' if self.index else ''})"
        )

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        allow: Any = None,
        deny: Any = None,
        unknown: Literal["error", "popular"] = "error",
    ) -> pd.DataFrame:
        """The best items for each user, as columns ``user``, ``item``, ``score`` and ``rank``.

        Args:
            users: One ID or several; all users by default. A repeated ID gets one list.
            k: The length of a list. It is shorter where fewer items are left.
            exclude_seen: Whether to hide the items of the user's history; by default, unless
                :attr:`repeats` is set.
            allow: The only items to choose from.
            deny: Items to hide from everyone, or a DataFrame of ``user`` and ``item`` pairs.
            unknown: With ``"popular"``, unknown users get the items that are popular now, and a
                ``fallback`` column marks their rows.
        """
        fallback = arguments.falls_back(unknown)
        if users is None:
            people, numbers = self.users.ids, np.arange(len(self.users))
        else:
            advice = None if fallback else _new_user_advice()
            people, numbers = arguments.people(users, self.users, advice)
        query = self._query(torch.from_numpy(numbers))
        return self._serve(people, query, k, exclude_seen, allow, deny, fallback)

    def recommend_for(
        self,
        histories: Any,
        k: int = 10,
        *,
        exclude_seen: bool | None = None,
        allow: Any = None,
        deny: Any = None,
        unknown: Literal["error", "popular"] = "error",
    ) -> pd.DataFrame:
        """Like :meth:`recommend`, for people who are known by the given items alone.

        Args:
            histories: A mapping from any label to items, oldest first; or a log, or its DataFrame.
                Unknown items are counted in a warning.
            unknown: What a person gets who has no known item.
        """
        fallback = arguments.falls_back(unknown)
        people, rows = arguments.histories(histories, self.items, self.model, self.histories)
        empty = (rows.lengths == 0).numpy()
        if empty.any() and not fallback:
            raise ValueError(
                f"the history of {arguments.some(people, empty)} has no known item: "
                f"pass {checks.option('unknown', 'popular')} to give such people popular items"
            )
        query = Query.anonymous(rows, self.task)
        return self._serve(people, query, k, exclude_seen, allow, deny, fallback)

    def rank(self, user_numbers: Tensor, k: int, exclude_seen: bool | None = None) -> Ranking:
        """The lists of :meth:`recommend`, in numbers instead of IDs."""
        query = self._query(user_numbers)
        return self._rank(query, k, self.task.hidden(query.histories, exclude_seen), None)

    def similar(self, items: Any, k: int = 10) -> pd.DataFrame:
        """The items most like each of ``items``: columns ``query``, ``item``, ``score``, ``rank``.

        The score is the cosine of the item vectors. For a model without vectors, it is the score
        that a person would get whose history is that one item.
        """
        k = checks.whole("k", k)
        ids, numbers = arguments.people(items, self.items, _NEW_ITEM, kind="item")
        own = Events(
            torch.arange(len(numbers) + 1), torch.from_numpy(numbers), None, self.histories.clock
        )
        query = Query.anonymous(own) if self._cosines is None else Query(own.values, own)
        found = lists.ranked(
            self._cosines or self.model.likeness(), query, k, own, None, self._ties
        )
        return lists.table("query", ids, found, self.items)

    @torch.no_grad()
    def explain(self, user: Any, item: Any) -> pd.DataFrame:
        """The user's own items behind the score of ``item``: columns ``item`` and ``weight``.

        The largest weight comes first. An item with a negative weight counts against ``item``.
        """
        _, users = arguments.people(user, self.users, "add their rows with update first")
        _, items = arguments.people(item, self.items, _NEW_ITEM, kind="item")
        if len(users) != 1 or len(items) != 1:
            raise ValueError("explain takes one user and one item: call it once for each pair")
        query = self._query(torch.from_numpy(users)).to(self.model.device)
        own, weights = (t.cpu().numpy() for t in self.model.contributions(query, int(items[0])))
        order = np.lexsort((own, -weights))
        return pd.DataFrame({"item": self.items.take(own[order]), "weight": weights[order]})

    def update(self, new_log: Interactions | pd.DataFrame) -> "Recommender":
        """A recommender that also knows the rows and users of ``new_log``, without retraining.

        Users with new rows are served from their whole history, as in :meth:`recommend_for`.
        "Now" moves to the latest row, and counts and trends follow. Rows with an unknown item are
        counted in a warning; ``fit(warm_start=)`` learns such items.
        """
        log = arguments.log(new_log, self.model)
        strange = self.items.numbers(log.items) < 0
        if strange.any():
            warnings.warn(
                f"set aside {strange.sum():,} unknown items, in "
                f"{strange[log.item_numbers].sum():,} of {len(log):,} rows "
                f"({arguments.some(log.items.ids, strange)}): fit(warm_start=) learns new items",
                stacklevel=2,
            )
        if strange.all():
            return replace(self)
        changed, new = _known_rows(log, self.items)
        users = self.users.union(changed)
        places, new_places = (torch.from_numpy(users.numbers(v)) for v in (self.users, changed))
        histories = self.histories.merged(places, new, new_places, len(users))
        numbers = places.new_full((len(users),), -1)
        numbers[places], numbers[new_places] = torch.arange(len(places)), -1
        model = _enrolled(self.model, numbers, histories, self.task)
        untrained = self.untrained + len(new.values)
        return replace(self, model=model, users=users, histories=histories, untrained=untrained)

    @torch.no_grad()
    def embeddings(self) -> Embeddings:
        """Copies of the user and item vectors, for a model that scores by dot product."""
        items = self._item_vectors("embeddings")
        query = self._query(torch.arange(len(self.users)))
        users = lists.user_vectors(self.model, query).numpy()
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
        return replace(self, index=Index.build(self._item_vectors("an index"), breadth))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder that :func:`load` reads, atomically.

        ``path`` must be new, empty, or a saved model. Other files beside a saved model stay.
        """
        storage.write(path, self)

    def _query(self, users: Tensor) -> Query:
        return Query(users, self.histories.select(users), self.task)

    def _serve(
        self,
        people: Any,
        query: Query,
        k: int,
        exclude_seen: bool | None,
        allow: Any,
        deny: Any,
        fallback: bool,
    ) -> pd.DataFrame:
        k = checks.whole("k", k)
        allowed, denied = arguments.filters(allow, deny, people, self.items)
        hidden = arguments.joined(self.task.hidden(query.histories, exclude_seen), denied)
        if not fallback:
            return lists.table("user", people, self._rank(query, k, hidden, allowed), self.items)
        cold = query.histories.lengths == 0
        found = lists.either(cold, self._rank_popular, self._rank, query, k, hidden, allowed)
        return lists.table("user", people, found, self.items, fallback=cold)

    def _rank(self, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None) -> Ranking:
        rank = lists.ranked if self.index is None else self.index.rank
        return rank(self.model, query, k, hidden, allowed, self._ties)

    def _rank_popular(
        self, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None
    ) -> Ranking:
        everyone = Query(torch.zeros_like(query.users), query.histories)
        return lists.ranked(self._popularity, everyone, k, hidden, allowed, self._ties)

    def _item_vectors(self, purpose: str) -> Tensor:
        vectors = self.model.item_vectors()
        if vectors is None:
            raise TypeError(
                f"{type(self.model).__name__} does not score by dot product, so it has no vectors "
                f"for {purpose}: fit a graph or sequence model"
            )
        return vectors.detach()

    @cached_property
    def _ties(self) -> Ties:
        return ranking.ties_of(self.histories, len(self.items))

    @cached_property
    def _popularity(self) -> Scorer:
        # A copy, so that the histories do not keep what is worked out from them.
        events, half_life = replace(self.histories), None
        if events.clock and events.clock.real and (span := latest_span(events.ages)) < np.inf:
            half_life = events.clock.duration(POPULAR_NOW * span)
        return Table(torch.ones(1, 1), Feedback(events, len(self.items)).lately(half_life)[:, None])

    @cached_property
    def _cosines(self) -> Scorer | None:
        """The scorer in which user ``n`` is item ``n``."""
        vectors = self.model.item_vectors()
        if vectors is None or vectors.shape[1] == 1:  # One number an item has no direction.
            return None
        directions = ops.unit(vectors.detach())
        return Table(directions, directions)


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
    contents.model.to(device)
    return Recommender(**vars(contents))


def _known_rows(log: Interactions, items: Vocabulary) -> tuple[Vocabulary, Events]:
    """The users and histories of those rows of ``log`` whose item is one of ``items``."""
    numbers = items.numbers(log.items)
    if (numbers < 0).any():
        log = log.take(numbers[log.item_numbers] >= 0)
        numbers = items.numbers(log.items)
    return log.users, Events.of(log, numbers)


@torch.no_grad()
def _enrolled(model: Model, numbers: Tensor, histories: Events, task: Task) -> Model:
    # A copy, so that what the model works out from the histories is not kept with them.
    return model.enrol(Query(numbers, replace(histories), task).to(model.device)).eval()


def _new_user_advice() -> str:
    ways = (
        "--items"
        if checks.on_command_line
        else "recommend_for with their items, update with their rows"
    )
    return f"use {ways}, or {checks.option('unknown', 'popular')}"
