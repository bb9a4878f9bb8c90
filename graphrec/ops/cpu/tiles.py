"""Many people's lists at once. Their scores are never all held.

A product in float32 runs at the processor's peak, so a large job gains only by doing less of it.
No score is above the product of the two lengths, which rules out short items. That says nothing
where all are equally long, as they are after training on cosines. A processor with bfloat16 finds
rough scores at twice the rate, and only items that those leave a chance are scored in float32.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops import has_bfloat16
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.heaps import Scan, is_set, offer, score_of
from graphrec.ops.cpu.screening import TINY, rounding
from graphrec.ops.cpu.simd import (
    LANES,
    ROWS,
    dot,
    first_lane,
    lane,
    load,
    maximum,
    reaches,
    splat,
    tile,
)
from graphrec.ops.cpu.threads import array

#: The floats of item vectors that a group works on at a time, which stay in the L2 cache.
BLOCK = 1 << 15

#: From this many people on, it pays to sort the items by the length of their vectors.
MIN_SORTED = 1024

#: Rough scores pay from this many floats of item vectors for each place in a list.
FLOATS_FOR_A_PLACE = 1 << 15

#: The items whose rough scores are held at a time. A multiple of ``LANES``.
ROUGH_BLOCK = 4096

#: More than a rough score's error, as a share of the two lengths' product. Each of the two
#: factors, and their sum, is rounded by at most ``2**-8``.
ROUGH_ERROR = np.float32(3.2 * 2**-8)


class Items(NamedTuple):
    """The items in the order of a scan. None is longer than one of the ``lengths`` before it."""

    vectors: Array
    numbers: Array
    lengths: Array


def scan_of(users: Array, items: Array, k: int, allowed: Tensor | None) -> Scan:
    """The scan of ``users @ items.T``, for lists of ``k``."""
    order, lengths = np.arange(len(items)), np.full(len(items), np.inf, np.float32)
    if many := len(users) >= MIN_SORTED:
        lengths = _lengths(items)
        order = np.argsort(lengths)[::-1].copy()
    if allowed is not None and int(allowed.sum()) >= ROWS:
        order = order[array(allowed)[order]]
    if many or len(order) < len(items):
        items, lengths = items.take(order, 0), lengths[order]
    rough = many and items.size >= FLOATS_FOR_A_PLACE * k and has_bfloat16(torch.device("cpu"))
    return (_in_bfloat16 if rough else _in_float32)(users, Items(items, order, lengths))


def _lengths(vectors: Array) -> Array:
    """Lengths, rounded up by more than the error of a dot product in float32."""
    lengths = torch.from_numpy(vectors).norm(dim=1).numpy()
    return lengths * np.float32(1 + rounding(vectors.shape[1])) + TINY


def _in_float32(users: Array, items: Items) -> Scan:
    def scan(people: slice, *lists: Array) -> None:
        group = users[people]
        padded = np.zeros((len(group) + -len(group) % LANES, group.shape[1]), np.float32)
        padded[: len(group)] = group
        limits = np.full(len(padded), np.inf, np.float32)
        limits[: len(group)] = -np.inf
        # Memory from torch is aligned, so that no vector straddles two cache lines.
        panels = array(torch.from_numpy(padded).view(-1, LANES, group.shape[1]).mT)
        _scan_products(*lists, panels, limits, _lengths(padded), *items)

    return scan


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
                        offer(heap, hidden[base + index], places, score, order[at + row])
                        limits[base + index] = score_of(heap[0])
                limit = load(limits, base)


def _in_bfloat16(users: Array, items: Items) -> Scan:
    count = len(items.numbers)
    table = torch.zeros(count + -count % LANES, users.shape[1], dtype=torch.bfloat16)
    table[:count] = torch.from_numpy(items.vectors)
    blocks = [block.T for block in table.split(ROUGH_BLOCK)]

    def scan(people: slice, *lists: Array) -> None:
        group = users[people]
        lengths, short = _lengths(group), torch.from_numpy(group).bfloat16()
        rows, left = np.arange(len(group)), short
        for number, block in enumerate(blocks):
            out = left.new_empty(len(left), block.shape[1])  # With this, autocast has no say.
            rough = torch.mm(left, block, out=out).view(torch.int16).numpy()
            kept = _scan_rough(*lists, rough, number * ROUGH_BLOCK, rows, group, lengths, *items)
            if not kept:
                break
            if kept < len(rows):  # Torch compiles a product for each shape, so there are only few.
                rows, left = rows[:kept], short[np.resize(rows[:kept], kept + -kept % LANES)]

    return scan


@inlined
def _likely(rough: Array, k: int) -> np.float32:
    """A score that about ``2 k`` of these reach: the mean of each lane's highest in a part."""
    highest = load(rough, 0)
    for at in range(LANES, min(len(rough) * LANES // (4 * k), len(rough)), LANES):
        highest = maximum(highest, load(rough, at))
    total = np.float32(0)
    for index in range(LANES):
        total += lane(highest, index)
    return total / np.float32(LANES)


@kernel
def _scan_rough(
    heaps: Array,
    hidden: Array,
    places: Array,
    rough: Array,
    first: int,
    rows: Array,
    users: Array,
    user_lengths: Array,
    table: Array,
    order: Array,
    item_lengths: Array,
) -> int:
    """``rough`` has the scores of the people ``rows``, for the items from ``first`` on.

    Those whose lists a later item could enter move to the front of ``rows``, and are counted.
    """
    stop, kept = min(first + rough.shape[1], len(table)), 0
    for place, row in enumerate(rows):
        own, heap = rough[place], heaps[row]
        error = ROUGH_ERROR * user_lengths[row] * item_lengths[first] + TINY
        # Taken as they come, several times as many items would enter an empty list as stay in it.
        # So a first round takes only likely ones, and a second all others that have a chance.
        likely = np.float32(np.inf) if first else _likely(own, len(heap))
        for second in range(1 if first else 0, 2):
            least = np.float32(-np.inf) if second else likely
            limit = splat(max(least, score_of(heap[0]) - error))
            for at in range(first, stop, LANES):
                scores = load(own, at - first)
                hits = reaches(scores, limit)
                if hits and second and not first:
                    hits &= ~reaches(scores, splat(likely))
                while hits:
                    item, hits = at + first_lane(hits), hits & (hits - 1)
                    if item < stop and not is_set(hidden[row], order[item]):
                        offer(heap, hidden[row], places, dot(users[row], table[item]), order[item])
                        limit = splat(max(least, score_of(heap[0]) - error))
        if stop < len(table) and not user_lengths[row] * item_lengths[stop] < score_of(heap[0]):
            rows[kept] = row
            kept += 1
    return kept
