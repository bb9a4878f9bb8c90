"""From a model to ranked lists on the CPU, and from those to a DataFrame."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import ops, ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model
from graphrec.ranking import Ranking

try:
    import pandas.api.internals as _internals
except ImportError:  # before pandas 3
    _internals = None

Ranker = Callable[[Query, int, Ragged | None, Tensor | None], Ranking]

_PEOPLE_AT_ONCE = 4096


class Table(Model):
    """Given vectors, in the form that the scorer takes."""

    def __init__(self, users: Tensor, items: Tensor) -> None:
        super().__init__()
        self.users, self.items = users, items

    @classmethod
    def of_cosines(cls, items: Tensor) -> "Table":
        """The table in which user ``n`` is item ``n``, and scores are cosines."""
        directions = ops.unit(items)
        return cls(directions, directions)

    @property
    def device(self) -> torch.device:
        return self.items.device

    def item_vectors(self) -> Tensor:
        return self.items

    def user_vectors(self, query: Query) -> Tensor:
        return self.users[query.users]


def ranked(
    model: Model, query: Query, k: int, hidden: Ragged | None, allowed: Tensor | None = None
) -> Ranking:
    """The scorer's lists, with arguments and results on the CPU wherever the model is."""
    if not len(query):
        return Ranking(torch.empty(0, 0, dtype=torch.long), torch.empty(0, 0))
    device = model.device
    if device.type == "cpu":
        return ranking.rank(model, query, k, hidden, allowed)
    hidden = None if hidden is None else hidden.to(device)
    allowed = None if allowed is None else allowed.to(device)
    found = ranking.rank(model, query.to(device), k, hidden, allowed)
    return Ranking(found.items.cpu(), found.scores.cpu())


def either(
    chosen: Tensor,
    first: Ranker,
    second: Ranker,
    query: Query,
    k: int,
    hidden: Ragged | None,
    allowed: Tensor | None,
) -> Ranking:
    """The lists of ``first`` for the ``chosen`` people, and of ``second`` for the others."""
    if chosen.all() or not chosen.any():
        return (first if chosen.any() else second)(query, k, hidden, allowed)
    groups = chosen.nonzero()[:, 0], (~chosen).nonzero()[:, 0]
    parts = []
    for ranker, rows in zip((first, second), groups, strict=True):
        people = Query(query.users[rows], query.histories.select(rows))
        parts.append(ranker(people, k, None if hidden is None else hidden.select(rows), allowed))
    order = torch.cat(groups).argsort()
    return Ranking(*(torch.cat(halves)[order] for halves in zip(*parts, strict=True)))


@torch.no_grad()
def user_vectors(model: Model, query: Query) -> Tensor:
    """A new CPU tensor with the vector of each person, worked out a few thousand at a time."""
    starts = range(0, len(query), _PEOPLE_AT_ONCE)
    pieces = (query.between(start, start + _PEOPLE_AT_ONCE).to(model.device) for start in starts)
    return torch.cat([model.user_vectors(piece).cpu() for piece in pieces])


def table(
    name: str, people: Any, found: Ranking, items: Vocabulary, fallback: Tensor | None = None
) -> pd.DataFrame:
    """A row for each item found, with ``people`` in the column ``name``."""
    numbers = found.items.numpy()
    filled = numbers >= 0
    owners, places = filled.nonzero()
    columns = {
        name: (_array(people) if isinstance(people, pd.Index) else people).take(owners),
        "item": items.take(numbers[filled]),
        "score": found.scores.numpy()[filled],
        "rank": places + 1,
    }
    if fallback is not None:
        columns["fallback"] = fallback.numpy()[owners]
    if _internals is None:
        return pd.DataFrame(columns, copy=False)
    # The constructor's checks would take as long as ranking one user does.
    blocks = [
        (column[None] if isinstance(column, np.ndarray) else column, np.array([place]))
        for place, column in enumerate(columns.values())
    ]
    header = _header(*columns).view()
    return _internals.create_dataframe_from_blocks(blocks, pd.RangeIndex(len(owners)), header)


def _array(ids: pd.Index) -> Any:
    return ids.to_numpy() if isinstance(ids.dtype, np.dtype) else ids.array


@cache
def _header(*names: str) -> pd.Index:
    return pd.Index(names)
