"""CPU kernels that keep each person's best items while the scores go by.

A person's list is a heap whose root is the worst entry. Nearly every score is below the root, and
is passed over in one vector comparison. Entries are keys of 64 bits, made by :func:`_key`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.screening import TINY, Screen, rounding
from graphrec.ops.cpu.simd import LANES, ROWS, dot, first_lane, lane, load, reaches, splat, tile
from graphrec.ops.cpu.threads import array, each, evenly, run
from graphrec.ops.selection import NOT_A_NUMBER, Ties

#: The most people who go through the items together.
GROUP = 256

#: The floats of item vectors that a group works on at a time, which stay in the L2 cache.
BLOCK = 1 << 15

#: Fewer people than this would leave too many lanes of a tile idle.
MIN_TILED = 4

#: Behind a screen, as many people as this for each thread are still faster without tiles.
MAX_SCREENED = 8

#: A screen pays from this many items for each place in a list, and from this width on.
ITEMS_FOR_A_PLACE, MIN_WIDTH = 100, 16

#: From this many people on, it pays to sort the items by the length of their vectors.
MIN_SORTED = 1024

_LAST = 0xFFFFFFFE
_INFINITY = 0x7F800000
_NAN = np.iinfo(np.int64).max

#: The key of item -1 with a score of ``-inf``.
_EMPTY = (-_INFINITY << 32) + _LAST + 1

#: Stands for an order of ties in which each item's place is its number.
_BY_NUMBER = np.empty(0, np.int64)

#: Stands for the vectors where scores are given.
_NO_VECTORS = np.empty((0, 0), np.float32)


@inlined
def _key(score: float, place: int) -> int:
    """One integer that rises with the score and then falls with the item's place in a tie."""
    bits = np.int64(np.float32(score).view(np.int32))
    size = bits & 0x7FFFFFFF
    key = ((-size if bits < 0 else size) << 32) + _LAST - place
    return _NAN if size > _INFINITY else int(key)


@inlined
def _score(key: int) -> np.float32:
    size = key >> 32
    return np.uint32(0x80000000 - size if size < 0 else size).view(np.float32)


@inlined
def _is_set(bits: Array, number: int) -> int:
    return bits[number >> 3] >> (number & 7) & 1


@inlined
def _offer(heap: Array, hidden: Array, places: Array, score: float, number: int) -> None:
    """Put an item in a list, in place of the worst, if it belongs there."""
    key = _key(score, places[number] if len(places) else number)
    if key <= heap[0] or _is_set(hidden, number):
        return
    at, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key


@kernel
def _unpack(rising: Array, order: Array, numbers: Array, best: Array) -> bool:
    """Turn sorted keys into lists, best first. Says whether any of them stands for NaN."""
    failed = False
    for person in range(len(rising)):
        for place in range(rising.shape[1]):
            key = rising[person, -1 - place]
            number = _LAST - (key & 0xFFFFFFFF)
            numbers[person, place] = order[number] if 0 <= number < len(order) else number
            best[person, place] = _score(key)
            failed |= key == _NAN
    return failed


@kernel
def _mark(ptr: Array, values: Array, bits: Array) -> None:
    for person in range(len(bits)):
        for at in range(ptr[person], ptr[person + 1]):
            if 0 <= values[at] < 8 * bits.shape[1]:
                bits[person, values[at] >> 3] |= 1 << (values[at] & 7)


@kernel
def _scan_scores(
    heaps: Array, hidden: Array, places: Array, scores: Array, users: Array, items: Array
) -> None:
    """Where there are ``items``, the ``scores`` are only upper bounds on their products."""
    count = len(items) or scores.shape[1]
    for person in range(len(scores)):
        own, heap, limit = scores[person], heaps[person], splat(-np.inf)
        for at in range(0, count, LANES):
            hits = reaches(load(own, at), limit) if at + LANES <= count else (1 << count - at) - 1
            while hits:
                number, hits = at + first_lane(hits), hits & (hits - 1)
                if own[number] < _score(heap[0]) or _is_set(hidden[person], number):
                    continue
                score = dot(users[person], items[number]) if len(items) else own[number]
                _offer(heap, hidden[person], places, score, number)
                limit = splat(_score(heap[0]))


@kernel
def _scan_products(
    heaps: Array,
    hidden: Array,
    places: Array,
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
        for base in range(0, len(heaps), LANES):
            real = (1 << min(LANES, len(heaps) - base)) - 1
            # No score is above the product of the two lengths, and later items are no longer.
            limit = load(limits, base)
            if not reaches(load(user_lengths, base) * splat(item_lengths[first]), limit):
                continue
            for fresh in range(first, min(first + block, count), ROWS):
                at = min(fresh, count - ROWS)
                scores, hits = tile(table, at * dim, dim, 1, panels, base * dim, LANES, dim), 0
                for row in range(ROWS):
                    hits |= reaches(scores[row], limit)
                if not hits:
                    continue
                for row in range(fresh - at, ROWS):
                    hits = reaches(scores[row], limit) & real
                    while hits:
                        index, hits = first_lane(hits), hits & (hits - 1)
                        heap, score = heaps[base + index], lane(scores[row], index)
                        _offer(heap, hidden[base + index], places, score, order[at + row])
                        limits[base + index] = _score(heap[0])
                limit = load(limits, base)


@kernel
def _products(start: int, stop: int, users: Array, items: Array, out: Array) -> None:
    for number in range(start, stop):
        for person in range(len(users)):
            out[person, number] = dot(users[person], items[number])


def _select(
    scan: Callable[..., None],
    shape: tuple[int, int, int],
    hidden: Ragged | None,
    allowed: Tensor | None,
    ties: Ties | None,
) -> tuple[Tensor, Tensor]:
    """Lists of ``shape`` (people, items, k), which ``scan`` fills for one group at a time."""
    people, count, k = shape
    best, numbers = np.empty((people, k), np.float32), np.empty((people, k), np.int64)
    denied = None if allowed is None else np.packbits(~array(allowed), bitorder="little")
    ptr, values = (None, None) if hidden is None else (array(hidden.ptr), array(hidden.values))
    order, places = (_BY_NUMBER, _BY_NUMBER) if ties is None else map(array, ties)

    def fill(start: int, stop: int) -> None:
        heaps = np.full((min(stop, people) - start, k), _EMPTY)
        bits = np.zeros((len(heaps), (count + 7) // 8), np.uint8)
        if denied is not None:
            bits[:] = denied
        if ptr is not None:
            _mark(ptr[start:], values, bits)
        scan(start, stop, heaps, bits, places)
        heaps.sort()
        if _unpack(heaps, order, numbers[start:stop], best[start:stop]):
            raise ValueError(NOT_A_NUMBER)

    size = min(GROUP, LANES * (people // (LANES * torch.get_num_threads()) + 1))
    each(fill, [(start, start + size) for start in range(0, people if k else 0, size)])
    return torch.from_numpy(numbers), torch.from_numpy(best)


def _of_array(
    scores: Array, k: int, *rules: Any, users: Array = _NO_VECTORS, items: Array = _NO_VECTORS
) -> tuple[Tensor, Tensor]:
    def scan(start: int, stop: int, *lists: Array) -> None:
        _scan_scores(*lists, scores[start:stop], users[start:stop], items)

    return _select(scan, (len(scores), len(items) or scores.shape[1], k), *rules)


def of_scores(
    scores: Tensor, k: int, hidden: Ragged | None, allowed: Tensor | None, ties: Ties | None = None
) -> tuple[Tensor, Tensor]:
    """The numbers and the values of the ``k`` best columns in each row of ``scores``."""
    return _of_array(array(scores), k, hidden, allowed, ties)


def _lengths(vectors: Array) -> Array:
    """Lengths, rounded up by more than the error of a dot product in float32."""
    lengths = torch.from_numpy(vectors).norm(dim=1).numpy()
    return lengths * np.float32(1 + rounding(vectors.shape[1])) + TINY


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
    people, (count, dim) = len(vectors), table.shape
    few = people <= MAX_SCREENED * torch.get_num_threads() and people < LANES
    if screen is not None and few and dim >= MIN_WIDTH and count >= ITEMS_FOR_A_PLACE * k:
        bounds = screen().bounds(vectors)
        return _of_array(bounds, k, hidden, allowed, ties, users=vectors, items=table)
    if people < MIN_TILED or count < ROWS:
        scores = np.empty((people, count), np.float32)
        # One thread gets through a catalogue that fits the cache before another has woken.
        run(_products, evenly(count, people * dim // 8 + 1), vectors, table, scores)
        return _of_array(scores, k, hidden, allowed, ties)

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
        # Memory from torch is aligned, so that no vector straddles two cache lines.
        panels = array(torch.from_numpy(padded).view(-1, LANES, dim).mT)
        _scan_products(*lists, panels, limits, _lengths(padded), table, order, lengths)

    return _select(scan, (people, count, k), hidden, allowed, ties)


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
