"""Metrics of what lists show, whether or not it is a hit.

:math:`U_i` is the users who have had item :math:`i` in the training rows, of :math:`n` in all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray as Array

from graphrec.data import Interactions
from graphrec.data.arrays import distinct, stable_order
from graphrec.evaluation.lists import Lists


@dataclass(frozen=True, eq=False)
class Had:
    """The distinct pairs of the training rows, by user, with items numbered as in the lists."""

    users: Array
    items: Array
    num_users: int

    @classmethod
    def of(cls, train: Interactions, lists: Lists) -> "Had":
        """The pairs of ``train`` whose item could be in the ``lists``."""
        users, items = np.divmod(distinct(train.pair_keys()), train.num_items)
        items = lists.catalogue.numbers(train.items)[items]
        if (items < 0).all():
            raise ValueError("no item of train is in the lists: check that both use the same IDs")
        return cls(users[items >= 0], items[items >= 0], train.num_users)


def novelty(lists: Lists, had: Had, k: int) -> Array:
    r"""The mean of :math:`\log_2(n / |U_i|)` over a list. An item with no user counts as 1."""
    people, items, lengths = _top(lists, k)
    counts = np.bincount(had.items, minlength=len(lists.catalogue)).clip(min=1)
    bits = np.log2(had.num_users / counts)
    return np.bincount(people, bits[items], len(lengths)) / lengths.clip(min=1)


def diversity(lists: Lists, had: Had, k: int) -> Array:
    r"""The mean of :math:`1 - |U_i \cap U_j| / \sqrt{|U_i| |U_j|}` over a list's pairs, or 0."""
    (people, items, lengths), size = _top(lists, k), len(lists.catalogue)
    kept = np.isin(had.items, items, kind="table")
    log = _both_ways(had.users[kept], had.items[kept], had.num_users, size)
    cosines = np.zeros(len(lengths))
    _compiled()(*log, *_both_ways(people, items, len(lengths), size), cosines)
    pairs = lengths * (lengths - 1)
    return (pairs - cosines) / pairs.clip(min=1)


def _top(lists: Lists, k: int) -> tuple[Array, Array, Array]:
    people, items = (column[lists.ranks <= k] for column in (lists.people, lists.items))
    return people, items, np.bincount(people, minlength=len(lists.served))


def _both_ways(people: Array, items: Array, num_people: int, num_items: int) -> list[Any]:
    """Pairs that are sorted by person: each person's items, and each item's people, as CSR."""
    starts = (np.bincount(x, minlength=n) for x, n in ((people, num_people), (items, num_items)))
    by_person, by_item = (np.append(0, lengths.cumsum()) for lengths in starts)
    return [(by_person, items), (by_item, people[stable_order(items)])]


@cache
def _compiled() -> Any:
    from graphrec.ops.cpu.compiler import cached  # which needs torch, unlike the other metrics

    return cached(_add_cosines)


def _add_cosines(items_of: Any, users_of: Any, list_of: Any, shown_to: Any, totals: Array) -> None:
    """One item at a time, so that no items × items array is held."""
    sizes = np.diff(users_of[0])
    shared, counted_for = np.zeros(len(sizes)), np.full(len(sizes), -1)
    for item in range(len(sizes)):
        for user in users_of[1][users_of[0][item] : users_of[0][item + 1]]:
            for other in items_of[1][items_of[0][user] : items_of[0][user + 1]]:
                shared[other] = shared[other] + 1 if counted_for[other] == item else 1
                counted_for[other] = item
        for person in shown_to[1][shown_to[0][item] : shown_to[0][item + 1]]:
            for other in list_of[1][list_of[0][person] : list_of[0][person + 1]]:
                if other != item and counted_for[other] == item:
                    totals[person] += shared[other] / np.sqrt(sizes[item] * sizes[other])


METRICS: dict[str, Callable[[Lists, Had, int], Array]] = {
    "novelty": novelty,
    "diversity": diversity,
}
