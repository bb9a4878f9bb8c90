"""The one masked top-k scorer.

It is exact and works in float32. An item that is hidden, not allowed or scored ``-inf`` is in no
list, and a NaN score for any other item is an error.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import checks, extras
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops import selection
from graphrec.ops.backends import expect_shape
from graphrec.ops.selection import Ties
from graphrec.scoring import Ranking, Scorer

#: The most people that a model is asked about at a time.
MAX_PEOPLE = 4096

#: The most scores that are held at a time on the CPU, and on other devices.
MAX_SCORES, MAX_DEVICE_SCORES = 1 << 24, 1 << 26

#: Where there is room, a piece is a multiple of this, which suits products and sparse kernels.
ROUND = 64

#: The people whose scores show how large the catalogue is.
FIRST_PIECE = 32


def ties_of(histories: Ragged, num_items: int) -> Ties:
    """Ties go to the item that more of these people have had, and then to the lower number."""
    return Ties.by(cpu_kernels().count_people(histories.to("cpu"), num_items))


def screen_of(model: Scorer) -> Callable[[], Any]:
    """A coarse copy of the item vectors, made on first use, from which a few lists come faster."""
    return cache(lambda: cpu_kernels().Screen.of(model.item_vectors()))


def one_by_one(
    items: Tensor, ties: Ties, screen: Callable[[], Any]
) -> Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]:
    """:func:`rank` for one person after another on a CPU, with all that they share prepared once.

    The function takes a vector ``[1, dim]``, the hidden items and ``k``. Its list is not padded.
    """
    return cpu_kernels().one_by_one(items.float(), ties, screen)


def top_k(
    scores: Tensor,
    k: int,
    hidden: Ragged | None = None,
    allowed: Tensor | None = None,
    ties: Ties | None = None,
) -> Ranking:
    """The ``k`` best items in each row of ``scores [people, items]``, which stays as it is.

    Args:
        hidden: Each person's items to leave out, in any order and with any repeats.
        allowed: ``bool [items]``, the items that may be listed at all.
        ties: By default, they go to the lower number.
    """
    k = _depth(k, len(scores), scores.shape[1], hidden, allowed)
    if scores.is_cpu:
        return Ranking(*cpu_kernels().of_scores(scores.float(), k, hidden, allowed, ties))
    hidden = None if hidden is None else hidden.to(scores.device)
    allowed = None if allowed is None else allowed.to(scores.device)
    return Ranking(*selection.of_scores(scores.detach().float(), k, hidden, allowed, ties))


@torch.no_grad()
def rank(
    model: Scorer,
    query: Query,
    k: int,
    hidden: Ragged | None = None,
    allowed: Tensor | None = None,
    ties: Ties | None = None,
    screen: Callable[[], Any] | None = None,
) -> Ranking:
    """:func:`top_k` of a model's scores for ``query``, in bounded memory, on the model's device.

    Args:
        screen: The :func:`screen_of` the model, kept by a caller who asks again and again.
    """
    items, people, rules = model.item_vectors(), len(query), (k, hidden, allowed, ties)
    if items is None:
        return _in_pieces(lambda *piece: model.scores(query.between(*piece)), people, *rules)
    starts = range(0, max(people, 1), MAX_PEOPLE)
    pieces = [model.user_vectors(query.between(at, at + MAX_PEOPLE)) for at in starts]
    users = (pieces[0] if len(pieces) == 1 else torch.cat(pieces)).float()
    table = items.float()
    expect_shape("the user vectors", users, people, table.shape[1])
    if table.is_cpu:
        k = _depth(k, people, len(table), hidden, allowed)
        return Ranking(*cpu_kernels().of_products(users, table, k, hidden, allowed, ties, screen))
    with torch.autocast(table.device.type, enabled=False):
        return _in_pieces(
            lambda start, stop: selection.exact_product(users[start:stop], table), people, *rules
        )


@cache
def cpu_kernels() -> ModuleType:
    """The module of the kernels, ready to run. The first call takes tenths of a second."""
    with extras.uncollected():
        kernels = import_module("graphrec.ops.cpu.selection")
        kernels.count_people(Ragged.from_lists([]), 0)  # A first call imports the rest of Numba.
    return kernels


def _depth(k: int, people: int, count: int, hidden: Ragged | None, allowed: Tensor | None) -> int:
    """The length of the lists, once the arguments are found to agree."""
    if hidden is not None and len(hidden) != people:
        raise ValueError(f"hidden must have a row for each of {people} people, not {len(hidden)}")
    if allowed is not None and (allowed.shape != (count,) or allowed.dtype != torch.bool):
        raise ValueError(f"allowed must have one bool for each of {count} items")
    return min(checks.whole("k", k), count)


def _in_pieces(
    score: Callable[[int, int], Tensor],
    people: int,
    k: int,
    hidden: Ragged | None,
    allowed: Tensor | None,
    ties: Ties | None,
) -> Ranking:
    """Rank the people, for whom ``score(start, stop)`` gives the scores."""
    if people <= FIRST_PIECE:
        return top_k(score(0, people), k, hidden, allowed, ties)
    pieces, start, size = [], 0, FIRST_PIECE
    while start < people:
        stop = min(start + size, people)
        scores = score(start, stop)
        own = None if hidden is None else hidden.between(start, stop)
        pieces.append(top_k(scores, k, own, allowed, ties))
        room = MAX_SCORES if scores.is_cpu else MAX_DEVICE_SCORES
        start, size = stop, min(MAX_PEOPLE, max(1, room // max(scores.shape[1], 1)))
        size = size - size % ROUND or size
        del scores
    return Ranking(*map(torch.cat, zip(*pieces, strict=True)))
