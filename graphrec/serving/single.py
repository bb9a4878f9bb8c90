"""One person's list with no filter: the commonest call, in as few steps as it can take.

The general way makes some dozens of small tensors, which take longer than scanning a catalogue.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch

from graphrec import checks, ranking
from graphrec.models.vectors import VectorModel, is_stored
from graphrec.serving import arguments, lists
from graphrec.serving.contents import Contents
from graphrec.serving.engine import Engine


class Single:
    """Gives the table that the general way would, or ``None`` for any unusual case."""

    def __init__(self, known: Contents, engine: Engine, model: VectorModel) -> None:
        self.model, self.users, self.items = model, known.users, known.items
        self.best = ranking.one_by_one(model.items, engine.ties, engine.screen)
        self.vectors, self.hides = model.users.detach().float().numpy(), known.task.hides_seen()
        self.has_history = engine.everyone.histories.lengths.numpy() > 0
        hidden = engine.everyone.hidden
        self.ptr = np.zeros(len(self.users) + 1, int) if hidden is None else hidden.ptr.numpy()
        self.hidden = self.ptr[:0] if hidden is None else hidden.values.numpy()

    @classmethod
    def of(cls, known: Contents, engine: Engine) -> "Single | None":
        """``None`` unless exact lists come from vectors that are kept on a CPU."""
        model = engine.scorer
        if known.index or not is_stored(model) or model.device.type != "cpu":
            return None
        return cls(known, engine, model)

    def of_user(self, users: Any, k: int, fallback: bool) -> pd.DataFrame | None:
        """For ``recommend``, if ``users`` is one user who has liked something."""
        ids = [users] if isinstance(users, str | int | np.integer) else users
        if not isinstance(ids, list | tuple | np.ndarray | pd.Index):
            return None
        if len(ids := arguments.listed("users", ids)) != 1:
            return None
        number = self.users.numbers(ids).item()
        if number < 0 or not self.has_history[number]:
            return None
        hidden = self.hidden[self.ptr[number] : self.ptr[number + 1]]
        found = self.best(self.vectors[number : number + 1], hidden, checks.whole("k", k))
        return self._table(self.users.take(np.full(len(found[0]), number)), *found, fallback)

    def of_visitor(self, histories: Any, k: int, fallback: bool) -> pd.DataFrame | None:
        """For ``recommend_for``, if ``histories`` maps one label to a list of distinct items."""
        if not isinstance(histories, Mapping) or len(histories) != 1:
            return None
        ((label, ids),) = histories.items()
        if not isinstance(ids, list | np.ndarray):
            return None
        own = self.items.numbers(arguments.listed("a history", ids))
        if not 0 < len(own) == len(set(own.tolist()) - {-1}):
            return None
        vector = self.model.visitor(torch.from_numpy(np.sort(own))).numpy()
        found = self.best(vector, own if self.hides else own[:0], checks.whole("k", k))
        people = lists.as_array(arguments.labels([label] * max(len(found[0]), 1)))
        return self._table(people if len(found[0]) else people[:0], *found, fallback)

    def _table(
        self, people: Any, numbers: np.ndarray, scores: np.ndarray, fallback: bool
    ) -> pd.DataFrame:
        columns = {"user": people, "item": self.items.take(numbers), "score": scores}
        columns["rank"] = np.arange(1, len(numbers) + 1)
        if fallback:
            columns["fallback"] = np.zeros(len(numbers), bool)
        return lists.frame(columns)
