"""Sorting and grouping of long arrays of numbers.

A temporary array as long as a large log misses the cache, and the system must clear fresh pages
for it. So these functions work in place, or on one block at a time.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

BLOCK = 2**15


def blocks(size: int) -> Iterator[slice]:
    """``range(size)`` in slices that fit the cache."""
    return (slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK))


def group_blocks(lengths: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """:func:`blocks` of whole groups with these ``lengths``: the groups, and their members."""
    ptr = np.append(0, lengths.cumsum())
    cuts = np.unique([0, *ptr.searchsorted(np.arange(0, ptr[-1], BLOCK)), len(lengths)])
    return ((slice(first, last), slice(ptr[first], ptr[last])) for first, last in pairwise(cuts))


def is_sorted(keys: np.ndarray) -> bool:
    """Whether no key is below the one before it, as in most logs' times."""
    return bool((keys[1:] >= keys[:-1]).all())


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The positions that sort ``keys``; equal keys keep their order."""
    return np.arange(len(keys)) if is_sorted(keys) else sort_runs(keys.copy())[0]


def sort_runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """:func:`stable_order`, and :func:`run_starts` of the keys in it. Overwrites ``keys``."""
    if keys.dtype.kind == "M":
        keys = keys.view(np.int64)
    bits = len(keys).bit_length()
    low = int(keys.min()) if bits and keys.dtype == np.int64 else None
    if low is None or (int(keys.max()) - low).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return order, run_starts(keys[order])
    # With each position packed under its key, NumPy's vectorised sort does the job, several
    # times faster than its stable one.
    for block in blocks(len(keys)):
        keys[block] = (keys[block] - low) << bits | np.arange(block.start, block.stop)
    keys.sort()
    starts, before = np.empty(len(keys), dtype=bool), -1
    for block in blocks(len(keys)):
        ordered = keys[block] >> bits
        starts[block] = run_starts(ordered)
        starts[block.start], before = ordered[0] != before, ordered[-1]
        keys[block] &= (1 << bits) - 1
    return keys, starts


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """A mask of the values that differ from the one before them."""
    starts = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct ``keys``, sorted. Overwrites them, and is far faster than ``numpy.unique``."""
    keys.sort()
    starts = run_starts(keys)
    return keys if starts.all() else keys[starts]


def first_occurrences(keys: np.ndarray) -> np.ndarray:
    """A mask of the keys that have not occurred before. Overwrites ``keys``."""
    order, starts = sort_runs(keys)
    first = np.ones(len(keys), dtype=bool)
    first[order[~starts]] = False
    return first


def contains(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A mask of the ``keys`` that occur in the sorted array ``ordered``."""
    flat, found = keys.ravel(), np.zeros(keys.size, dtype=bool)
    for block in blocks(keys.size):
        # Keys come user by user, so a block of them needs only a short stretch.
        some = flat[block]
        start, stop = ordered.searchsorted([some.min(), some.max() + 1])
        if len(near := ordered[start:stop]):
            found[block] = near.take(near.searchsorted(some), mode="clip") == some
    return found.reshape(keys.shape)


def pair_keys(firsts: np.ndarray, seconds: np.ndarray, width: int) -> np.ndarray:
    """One number for each pair, which sorts as the pair does. ``seconds`` are below ``width``."""
    keys = np.empty(len(firsts), dtype=np.int64)
    for block in blocks(len(keys)):
        np.add(firsts[block] * width, seconds[block], out=keys[block])
    return keys


def select(mask: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """``column[mask]`` for each of ``columns``."""
    size, start = np.count_nonzero(mask), 0
    chosen = [np.empty(size, dtype=column.dtype) for column in columns]
    for block in blocks(len(mask)):
        rows = np.flatnonzero(mask[block])
        for column, into in zip(columns, chosen, strict=True):
            column[block].take(rows, out=into[start : start + len(rows)], mode="clip")
        start += len(rows)
    return chosen


def interleave(from_first: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The values of ``first`` where the mask ``from_first`` is set, and of ``second`` elsewhere."""
    both, taken = np.empty(len(from_first), dtype=np.result_type(first, second)), 0
    for block in blocks(len(both)):
        ours, theirs = np.flatnonzero(from_first[block]), np.flatnonzero(~from_first[block])
        both[block][ours] = first[taken:][: len(ours)]
        both[block][theirs] = second[block.start - taken :][: len(theirs)]
        taken += len(ours)
    return both


def relabel(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """``labels[numbers]``, written over ``numbers``."""
    if not np.array_equal(labels, np.arange(len(labels))):
        if labels.max() < 2**31:
            labels = labels.astype(np.int32)  # more of them fit the cache
        for block in blocks(len(numbers)):
            numbers[block] = labels.take(numbers[block])
    return numbers


def places(lengths: np.ndarray) -> np.ndarray:
    """``0, 1, ..., length - 1`` for each of ``lengths``, laid end to end."""
    return spans(np.zeros_like(lengths), lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges ``[start, start + length)``, laid end to end."""
    members = np.repeat(starts + lengths - lengths.cumsum(), lengths)
    members += np.arange(len(members))
    return members


def compact(numbers: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ``numbers`` (all below ``size``), sorted, and each number's place among them.

    Overwrites ``numbers``.
    """
    numbers, present = numbers.astype(np.int64, copy=False), np.zeros(size, dtype=bool)
    present[numbers] = True
    kept = np.flatnonzero(present)
    if not len(kept) or kept[-1] < len(kept):  # no gaps to close
        return kept, numbers
    return kept, relabel(numbers, present.cumsum() - 1)
