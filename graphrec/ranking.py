"""The one masked top-k scorer.

It is exact and works in float32. Ties go to the lower item number. An item that is hidden, not
allowed or scored ``-inf`` is in no list, and a NaN score for any other item is an error.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.ops import selection
from graphrec.ops.backends import expect_shape

#: The most people that a model is asked about at a time.
MAX_PEOPLE = 4096

#: The most scores that are held at a time on the CPU, and on other devices.
MAX_SCORES, MAX_DEVICE_SCORES = 1 << 24, 1 << 26

#: Where there is room, a piece is a multiple of this, which suits products and sparse kernels.
ROUND = 64

#: The people whose scores show how large the catalogue is.
FIRST_PIECE = 32


class Ranking(NamedTuple):
    """Each person's best items, best first.

    Attributes:
        items: ``int64 [people, min(k, items)]``, with -1 after the end of a short list.
        scores: ``float32``, of the same shape, with ``-inf`` after the end of a short list.
    """

    items: Tensor
    scores: Tensor


class Scorer(Protocol):
    """What :func:`rank` needs of a :class:`~graphrec.models.base.Model`."""

    def item_vectors(self) -> Tensor | None: ...
    def user_vectors(self, query: Query) -> Tensor: ...
    def scores(self, query: Query) -> Tensor: ...


def top_k(
    scores: Tensor, k: int, hidden: Ragged | None = None, allowed: Tensor | None = None
) -> Ranking:
    """The ``k`` best items in each row of ``scores [people, items]``, which stays as it is.

    Args:
        hidden: Each person's items to leave out, in any order and with any repeats.
        allowed: ``bool [items]``, the items that may be listed at all.
    """
    k = _depth(k, len(scores), scores.shape[1], hidden, allowed)
    if scores.is_cpu:
        return Ranking(*_kernels().of_scores(scores.float(), k, hidden, allowed))
    hidden = None if hidden is None else hidden.to(scores.device)
    allowed = None if allowed is None else allowed.to(scores.device)
    return Ranking(*selection.of_scores(scores.detach().float(), k, hidden, allowed))


@torch.no_grad()
def rank(
    model: Scorer, query: Query, k: int, hidden: Ragged | None = None, allowed: Tensor | None = None
) -> Ranking:
    """:func:`top_k` of a model's scores for ``query``, in bounded memory, on the model's device."""
    items = model.item_vectors()
    if items is None:
        return _in_pieces(
            lambda *piece: model.scores(_between(query, *piece)), len(query), k, hidden, allowed
        )
    starts = range(0, max(len(query), 1), MAX_PEOPLE)
    pieces = [model.user_vectors(_between(query, at, at + MAX_PEOPLE)) for at in starts]
    users = (pieces[0] if len(pieces) == 1 else torch.cat(pieces)).float()
    table = items.float()
    expect_shape("the user vectors", users, len(query), table.shape[1])
    if table.is_cpu:
        k = _depth(k, len(query), len(table), hidden, allowed)
        return Ranking(*_kernels().of_products(users, table, k, hidden, allowed))
    with torch.autocast(table.device.type, enabled=False):
        return _in_pieces(
            lambda start, stop: selection.exact_product(users[start:stop], table),
            len(query),
            k,
            hidden,
            allowed,
        )


@cache
def _kernels() -> ModuleType:
    return import_module("graphrec.ops.cpu.selection")


def _depth(k: int, people: int, count: int, hidden: Ragged | None, allowed: Tensor | None) -> int:
    """The length of the lists, once the arguments are found to agree."""
    if hidden is not None and len(hidden) != people:
        raise ValueError(f"hidden must have a row for each of {people} people, not {len(hidden)}")
    if allowed is not None and (allowed.shape != (count,) or allowed.dtype != torch.bool):
        raise ValueError(f"allowed must have one bool for each of {count} items")
    return min(checks.whole("k", k), count)


def _between(query: Query, start: int, stop: int) -> Query:
    return query if start == 0 and stop >= len(query) else query.between(start, stop)


def _in_pieces(
    score: Callable[[int, int], Tensor],
    people: int,
    k: int,
    hidden: Ragged | None,
    allowed: Tensor | None,
) -> Ranking:
    """Rank the people, for whom ``score(start, stop)`` gives the scores."""
    if people <= FIRST_PIECE:
        return top_k(score(0, people), k, hidden, allowed)
    pieces, start, size = [], 0, FIRST_PIECE
    while start < people:
        stop = min(start + size, people)
        scores = score(start, stop)
        pieces.append(
            top_k(scores, k, None if hidden is None else hidden.between(start, stop), allowed)
        )
        room = MAX_SCORES if scores.is_cpu else MAX_DEVICE_SCORES
        start, size = stop, min(MAX_PEOPLE, max(1, room // max(scores.shape[1], 1)))
        size = size - size % ROUND or size
        del scores
    return Ranking(*map(torch.cat, zip(*pieces, strict=True)))
