"""CPU kernels that keep each person's best items while the scores go by.

A person's list is a heap whose root is the worst entry. Nearly every score is below the root, and
is passed over in one vector comparison. Lists start full of ``(-inf, -1)``.
"""

from collections.abc import Callable

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES, ROWS, lane, load, reaches, splat, tile
from graphrec.ops.cpu.threads import array, each, evenly, run
from graphrec.ops.selection import NOT_A_NUMBER

#: The most people who go through the items together.
GROUP = 256

#: The floats of item vectors that a group works on at a time, which stay in the L2 cache.
BLOCK = 1 << 15

#: Fewer people than this would leave too many lanes of a tile idle.
MIN_TILED = 4

#: From this many people on, it pays to sort the items by the length of their vectors.
MIN_SORTED = 1024


@inlined
def _worse(score: float, number: int, other_score: float, other_number: int) -> bool:
    return score < other_score or (score == other_score and number > other_number)


@kernel
def _replace_root(best: Array, numbers: Array, size: int, score: float, number: int) -> None:
    at, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        if _worse(best[right], numbers[right], best[child], numbers[child]):
            child = right
        if not _worse(best[child], numbers[child], score, number):
            break
        best[at], numbers[at] = best[child], numbers[child]
        at, child = child, 2 * child + 1
    best[at], numbers[at] = score, number


@inlined
def _offer(best: Array, numbers: Array, hidden: Array, score: float, number: int) -> None:
    """Put an item in a list if it belongs there. NaN goes in as the best of all, numbered -2."""
    if not (_worse(score, number, best[0], numbers[0]) or hidden[number >> 3] >> (number & 7) & 1):
        if np.isnan(score):
            score, number = np.float32(np.inf), -2
        _replace_root(best, numbers, len(best), score, number)


@kernel
def _sort(best: Array, numbers: Array) -> bool:
    """Turn heaps into lists, best first. Says whether any of them met a NaN."""
    failed = False
    for person in range(len(best)):
        scores, items = best[person], numbers[person]
        for size in range(len(scores) - 1, 0, -1):
            score, number = scores[size], items[size]
            scores[size], items[size] = scores[0], items[0]
            _replace_root(scores, items, size, score, number)
        failed |= items[0] == -2
    return failed


@kernel
def _mark(ptr: Array, values: Array, bits: Array) -> None:
    for person in range(len(bits)):
        for at in range(ptr[person], ptr[person + 1]):
            if 0 <= values[at] < 8 * bits.shape[1]:
                bits[person, values[at] >> 3] |= 1 << (values[at] & 7)


@kernel
def _scan_scores(best: Array, numbers: Array, hidden: Array, scores: Array) -> None:
    count = scores.shape[1]
    for person in range(len(scores)):
        own = scores[person]
        for at in range(0, count, LANES):
            if at + LANES > count or reaches(load(own, at), splat(best[person, 0])):
                for number in range(at, min(at + LANES, count)):
                    _offer(best[person], numbers[person], hidden[person], own[number], number)


@kernel
def _scan_products(
    best: Array,
    numbers: Array,
    hidden: Array,
    panels: Array,
    limits: Array,
    user_lengths: Array,
    table: Array,
    order: Array,
    item_lengths: Array,
) -> None:
    """Multiply and scan at once. ``panels[p, d]`` is column ``d`` of ``LANES`` people's vectors."""
    count, dim = table.shape
    block = ROWS * (BLOCK // (ROWS * dim) + 1)
    for first in range(0, count, block):
        for base in range(0, len(best), LANES):
            # No score is above the product of the two lengths, and later items are no longer.
            limit = load(limits, base)
            if not reaches(load(user_lengths, base) * splat(item_lengths[first]), limit):
                continue
            for fresh in range(first, min(first + block, count), ROWS):
                at = min(fresh, count - ROWS)
                scores, hits = tile(table, at * dim, dim, 1, panels, base * dim, LANES, dim), 0
                for row in range(ROWS):
                    hits |= reaches(scores[row], limit)
                while hits:
                    index = trailing_zeros(hits)
                    hits, person = hits & (hits - 1), base + index
                    if person < len(best):
                        heap = best[person], numbers[person], hidden[person]
                        for row in range(fresh - at, ROWS):
                            _offer(*heap, lane(scores[row], index), order[at + row])
                        limits[person] = best[person, 0]
                limit = load(limits, base)


@kernel
def _products(start: int, stop: int, users: Array, items: Array, out: Array) -> None:
    for number in range(start, stop):
        for person in range(len(users)):
            score = np.float32(0)
            for d in range(items.shape[1]):
                score += users[person, d] * items[number, d]
            out[person, number] = score


def _select(
    scan: Callable[..., None],
    shape: tuple[int, int, int],
    hidden: Ragged | None,
    allowed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Lists of ``shape`` (people, items, k), which ``scan`` fills for one group at a time."""
    people, count, k = shape
    best, numbers = np.empty((people, k), np.float32), np.empty((people, k), np.int64)
    denied = None if allowed is None else np.packbits(~array(allowed), bitorder="little")
    ptr, values = (None, None) if hidden is None else (array(hidden.ptr), array(hidden.values))

    def fill(start: int, stop: int) -> None:
        heaps = best[start:stop], numbers[start:stop]
        heaps[0].fill(-np.inf)
        heaps[1].fill(-1)
        bits = np.zeros((len(heaps[0]), (count + 7) // 8), np.uint8)
        if denied is not None:
            bits[:] = denied
        if ptr is not None:
            _mark(ptr[start:], values, bits)
        scan(start, stop, *heaps, bits)
        if _sort(*heaps):
            raise ValueError(NOT_A_NUMBER)

    size = min(GROUP, LANES * (people // (LANES * torch.get_num_threads()) + 1))
    each(fill, [(start, start + size) for start in range(0, people if k else 0, size)])
    return torch.from_numpy(numbers), torch.from_numpy(best)


def _of_array(
    scores: Array, k: int, hidden: Ragged | None, allowed: Tensor | None
) -> tuple[Tensor, Tensor]:
    def scan(start: int, stop: int, *lists: Array) -> None:
        _scan_scores(*lists, scores[start:stop])

    return _select(scan, (len(scores), scores.shape[1], k), hidden, allowed)


def of_scores(
    scores: Tensor, k: int, hidden: Ragged | None, allowed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The numbers and the values of the ``k`` best columns in each row of ``scores``."""
    return _of_array(array(scores), k, hidden, allowed)


def _lengths(vectors: Array) -> Array:
    """Lengths, rounded up by more than the error of a dot product in float32."""
    lengths = torch.from_numpy(vectors).norm(dim=1).numpy()
    return lengths * np.float32(1 + (vectors.shape[1] + 8) * 2.0**-22) + np.float32(1e-18)


def of_products(
    users: Tensor, items: Tensor, k: int, hidden: Ragged | None, allowed: Tensor | None
) -> tuple[Tensor, Tensor]:
    """:func:`of_scores` for ``users @ items.T``, which is never formed for many people."""
    vectors, table = array(users), array(items)
    people, (count, dim) = len(vectors), table.shape
    if people < MIN_TILED or count < ROWS:
        scores = np.empty((people, count), np.float32)
        run(_products, evenly(count, people * dim), vectors, table, scores)
        return _of_array(scores, k, hidden, allowed)

    order, lengths = np.arange(count), np.full(count, np.inf, np.float32)
    if people >= MIN_SORTED:
        lengths = _lengths(table)
        order = np.argsort(lengths)[::-1]
    if allowed is not None and int(allowed.sum()) >= ROWS:
        order = order[array(allowed)[order]]
    if people >= MIN_SORTED or len(order) < count:
        table, lengths, order = table.take(order, 0), lengths[order], order.copy()

    def scan(start: int, stop: int, *lists: Array) -> None:
        group = vectors[start:stop]
        padded = np.zeros((len(group) + -len(group) % LANES, dim), np.float32)
        padded[: len(group)] = group
        limits = np.full(len(padded), np.inf, np.float32)
        limits[: len(group)] = -np.inf
        panels = padded.reshape(-1, LANES, dim).transpose(0, 2, 1).copy()
        _scan_products(*lists, panels, limits, _lengths(padded), table, order, lengths)

    return _select(scan, (people, count, k), hidden, allowed)
