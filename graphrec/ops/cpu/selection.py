"""Exact top-k selection on the CPU: from scores, or from vectors by the way that suits the job."""

from collections.abc import Callable

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.cpu import tiles
from graphrec.ops.cpu.compiler import kernel
from graphrec.ops.cpu.heaps import Rules, Scan, is_set, offer, score_of
from graphrec.ops.cpu.screening import Screen
from graphrec.ops.cpu.simd import LANES, ROWS, dot, first_lane, load, reaches, splat
from graphrec.ops.cpu.threads import array, evenly, run
from graphrec.ops.selection import Ties

#: Fewer people than this would leave too many lanes of a tile idle.
MIN_TILED = 4

#: Behind a screen, as many people as this for each thread are still faster without tiles.
MAX_SCREENED = 8

#: A screen pays from this many items for each place in a list, and from this width on.
ITEMS_FOR_A_PLACE, MIN_WIDTH = 100, 16

#: Stands for the vectors where scores are given.
_NO_VECTORS = np.empty((0, 0), np.float32)


@kernel
def _scan_scores(
    heaps: Array, hidden: Array, places: Array, scores: Array, users: Array, items: Array
) -> None:
    """Where there are ``items``, the ``scores`` are only upper bounds on their products."""
    count = len(items) or scores.shape[1]
    for row in range(len(scores)):
        own, heap, limit = scores[row], heaps[row], splat(-np.inf)
        for at in range(0, count, LANES):
            hits = reaches(load(own, at), limit) if at + LANES <= count else (1 << count - at) - 1
            while hits:
                number, hits = at + first_lane(hits), hits & (hits - 1)
                if own[number] < score_of(heap[0]) or is_set(hidden[row], number):
                    continue
                score = dot(users[row], items[number]) if len(items) else own[number]
                offer(heap, hidden[row], places, score, number)
                limit = splat(score_of(heap[0]))


@kernel
def _products(start: int, stop: int, users: Array, items: Array, out: Array) -> None:
    for number in range(start, stop):
        for person in range(len(users)):
            out[person, number] = dot(users[person], items[number])


def of_scores(
    scores: Tensor, k: int, hidden: Ragged | None, allowed: Tensor | None, ties: Ties | None = None
) -> tuple[Tensor, Tensor]:
    """The numbers and the values of the ``k`` best columns in each row of ``scores``."""
    own, rules = array(scores), Rules.of(scores.shape[1], hidden, allowed, ties)
    return rules.in_groups(_scan_of(own, _NO_VECTORS, _NO_VECTORS), len(own), k)


def of_products(
    users: Tensor,
    items: Tensor,
    k: int,
    hidden: Ragged | None,
    allowed: Tensor | None,
    ties: Ties | None = None,
    screen: Callable[[], Screen] | None = None,
) -> tuple[Tensor, Tensor]:
    """:func:`of_scores` for ``users @ items.T``, which is never formed for many people.

    Args:
        screen: Gives that of ``items``, from a caller who keeps it. It is asked where it would pay.
    """
    vectors, table = array(users), array(items)
    people, rules = len(vectors), Rules.of(len(table), hidden, allowed, ties)
    few = people <= MAX_SCREENED * torch.get_num_threads() and people < LANES
    screen = screen if few and _screen_pays(table, k) else None
    if screen is not None or people < MIN_TILED or len(table) < ROWS:
        return rules.in_groups(_scan_of(*_untiled(vectors, table, screen)), people, k)
    return rules.in_groups(tiles.scan_of(vectors, table, k, allowed), people, k)


def one_by_one(
    items: Tensor, ties: Ties, screen: Callable[[], Screen]
) -> Callable[[Array, Array, int], tuple[Array, Array]]:
    """See :func:`graphrec.ranking.one_by_one`."""
    table, shared = array(items), Rules.of(len(items), None, None, ties)[3:]

    def best(vector: Array, hidden: Array, k: int) -> tuple[Array, Array]:
        found = _untiled(vector, table, screen if _screen_pays(table, k) else None)
        rules = Rules(len(table), np.array([0, len(hidden)]), hidden, *shared)
        numbers, scores = rules.lists(
            lambda _, *lists: _scan_scores(*lists, *found), 0, 1, min(k, len(table))
        )
        size = numbers.shape[1] if numbers[0, -1] >= 0 else np.count_nonzero(numbers >= 0)
        return numbers[0, :size], scores[0, :size]

    return best


def _screen_pays(items: Array, k: int) -> bool:
    return items.shape[1] >= MIN_WIDTH and len(items) >= ITEMS_FOR_A_PLACE * k


def _untiled(
    users: Array, items: Array, screen: Callable[[], Screen] | None
) -> tuple[Array, Array, Array]:
    """The last three arguments of :func:`_scan_scores`, for a few people."""
    if screen is not None:
        return screen().bounds(users), users, items
    scores = np.empty((len(users), len(items)), np.float32)
    # One thread gets through a catalogue that fits the cache before another has woken.
    run(_products, evenly(len(items), users.size // 8 + 1), users, items, scores)
    return scores, _NO_VECTORS, _NO_VECTORS


def _scan_of(scores: Array, users: Array, items: Array) -> Scan:
    return lambda people, *lists: _scan_scores(*lists, scores[people], users[people], items)


@kernel
def _count_people(ptr: Array, values: Array, counts: Array, latest: Array) -> None:
    for person in range(len(ptr) - 1):
        for item in values[ptr[person] : ptr[person + 1]]:
            counts[item] += latest[item] != person
            latest[item] = person


def count_people(histories: Ragged, num_items: int) -> Tensor:
    """How many of the ``histories`` hold each item. With no sort, a first list is quick."""
    counts, latest = np.zeros(num_items, np.int64), np.full(num_items, -1)
    _count_people(array(histories.ptr), array(histories.values), counts, latest)
    return torch.from_numpy(counts)
