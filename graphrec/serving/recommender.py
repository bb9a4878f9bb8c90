"""A fitted model with the IDs and histories that it needs to serve."""

import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.attributes import Attributes
from graphrec.data.feedback import Feedback
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import Interactions
from graphrec.data.reading import catalogues
from graphrec.models import Model, VectorModel, mimic
from graphrec.models.objective import Recipe
from graphrec.scoring import Scorer
from graphrec.serving import arguments, arrivals, display, forgetting, lists, rows, storage
from graphrec.serving.answering import Answering
from graphrec.serving.contents import enrolled, known_rows, served_by, with_rows
from graphrec.serving.index import Index


class Embeddings(NamedTuple):
    """One row a user and one an item, indexed by ID. A score is the dot product of two rows."""

    users: pd.DataFrame
    items: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Recommender(Answering):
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

    def __repr__(self) -> str:
        sizes = f"users={len(self.users):,}, items={len(self.items):,}"
        parts = [repr(self.model), sizes, f"interactions={len(self.histories.values):,}"]
        parts += ["repeats"] if self.repeats else []
        parts += [f"target={self.target}"] if self.target else []
        parts += ["indexed"] if self.index else []
        return f"Recommender({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return display.summary(self)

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

    def add_items(
        self,
        table: Any,
        item: str | int | None = None,
        *,
        encoding: str | None = None,
        member: str | None = None,
    ) -> "Recommender":
        """A recommender that also serves the items of ``table``, from their attributes alone.

        They can be in lists, in :meth:`similar`, and in histories. Until a later fit has learned
        them, their scores are damped so that the other items are expected to lose under 1% of
        their NDCG; ``allow=`` ranks them among themselves.

        Args:
            table: A frame or a file, with the columns that ``with_attributes`` was given. IDs
                alone, also as a list, do for items that were described there. An item that is
                known gets the new values.
            item: The column of IDs, if its name is neither a usual one nor the earlier one.
            encoding, member: For a file, as in :func:`read`.
        """
        table = catalogues.located(as_pandas(table), encoding, member)
        if not isinstance(table, pd.DataFrame | catalogues.File):
            arrivals.require_described(ids := arguments.listed("table", table), self)
            table, item = pd.DataFrame({"item": ids}), "item"
        known = self.catalogue.attributes("item")
        return arrivals.with_table(self, Attributes.of(table, "item", item, like=known))

    def forget(self, users: Any = None, items: Any = None) -> "Recommender":
        """A recommender with no ID, row, attribute or vector of these users and items.

        Nor does a folder have any once this result is saved to it. Closed-form models are solved
        again from the other rows. Trained weights keep what they learned until a fit from scratch.
        IDs that are not known are counted in a warning.
        """
        return forgetting.without(self, users, items)

    def with_vectors(self, dim: int = 256) -> "Recommender":
        """A recommender with vectors that are fitted to this one's lists, for any model.

        Its :meth:`embeddings` suit a vector database, and ``evaluate`` tells what they lose. They
        are a snapshot for the known users: after new rows, call this again on the full model.
        """
        dim, everyone = checks.whole("dim", dim), torch.arange(len(self.users))
        found = self.rank(everyone, mimic.DEPTH).items.to(self.model.device)
        model = VectorModel.of(*mimic.mimic(found, len(self.items), dim))
        return Recommender(**served_by(self, model))

    @torch.no_grad()
    def embeddings(self) -> Embeddings:
        """Copies of the user and item vectors, for a model that scores by dot product.

        For any other, such as most results of ``auto``, call :meth:`with_vectors` first.
        """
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

    def _item_vectors(self, scorer: Scorer, purpose: str) -> Tensor:
        vectors = scorer.item_vectors()
        if vectors is None:
            raise TypeError(
                f"{type(self.model).__name__} does not score by dot product, so it has no vectors "
                f"for {purpose}: call with_vectors() first, which fits vectors to its lists, or "
                "fit a graph or sequence model"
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
