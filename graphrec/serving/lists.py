"""From a model to ranked lists on the CPU, and from those to a DataFrame."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer

_PEOPLE_AT_ONCE = 4096


def empty(people: int) -> Ranking:
    """Lists with no places."""
    return Ranking(torch.empty(people, 0, dtype=torch.long), torch.empty(people, 0))


def ranked(
    model: Scorer,
    query: Query,
    k: int,
    hidden: Ragged | None,
    allowed: Tensor | None,
    ties: Ties | None,
    screen: Any = None,
) -> Ranking:
    """The scorer's lists, with arguments and results on the CPU wherever the model is."""
    if not len(query):
        return empty(0)
    device = model.device
    if device.type == "cpu":
        return ranking.rank(model, query, k, hidden, allowed, ties, screen)
    hidden = None if hidden is None else hidden.to(device)
    allowed = None if allowed is None else allowed.to(device)
    found = ranking.rank(model, query.to(device), k, hidden, allowed, ties)
    return Ranking(found.items.cpu(), found.scores.cpu())


@torch.no_grad()
def user_vectors(model: Scorer, query: Query) -> Tensor:
    """A new CPU tensor with the vector of each person, worked out a few thousand at a time."""
    starts = range(0, len(query), _PEOPLE_AT_ONCE)
    pieces = (query.between(start, start + _PEOPLE_AT_ONCE).to(model.device) for start in starts)
    return torch.cat([model.user_vectors(piece).cpu() for piece in pieces])


def table(
    names: tuple[str, str],
    people: Any,
    found: Ranking,
    items: Vocabulary,
    fallback: np.ndarray | None = None,
) -> pd.DataFrame:
    """A row for each item found. The first two columns, of ``people`` and items, have ``names``."""
    numbers = found.items.numpy()
    filled = numbers >= 0
    owners, places = filled.nonzero()
    columns = {
        names[0]: (as_array(people) if isinstance(people, pd.Index) else people).take(owners),
        names[1]: items.take(numbers[filled]),
        "score": found.scores.numpy()[filled],
        "rank": places + 1,
    }
    return frame(columns if fallback is None else columns | {"fallback": fallback[owners]})


def frame(columns: dict[str, Any]) -> pd.DataFrame:
    """The DataFrame of these arrays. Making its header anew would nearly double the time."""
    rows = pd.RangeIndex(len(columns["rank"]))
    made = pd.DataFrame(dict(enumerate(columns.values())), rows, copy=False)
    made.columns = _header(*columns).view()
    return made


def as_array(ids: pd.Index) -> Any:
    """``ids`` as a column."""
    return ids.to_numpy() if isinstance(ids.dtype, np.dtype) else ids.array


@cache
def _header(*names: str) -> pd.Index:
    return pd.Index(names)
