"""Sorting and grouping of long arrays of numbers."""

import numpy as np


def stable_order(keys: np.ndarray) -> np.ndarray:
    """The positions that sort ``keys``; equal keys keep their order."""
    if keys.dtype.kind == "M":
        keys = keys.view(np.int64)
    if (keys[1:] >= keys[:-1]).all():  # logs often come sorted
        return np.arange(len(keys))
    if keys.dtype == np.int64:
        low, bits = int(keys.min()), len(keys).bit_length()
        if (int(keys.max()) - low).bit_length() + bits < 64:
            # With each position packed under its key, NumPy's vectorised sort does the job,
            # several times faster than its stable one.
            packed = keys - low
            packed <<= bits
            packed |= np.arange(len(keys))
            packed.sort()
            packed &= (1 << bits) - 1
            return packed
    return np.argsort(keys, kind="stable")


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """A mask of the values that differ from the one before them."""
    starts = np.ones(len(ordered), dtype=bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct ``keys``, sorted. On long arrays, :func:`numpy.unique` is many times slower."""
    keys = np.sort(keys)
    return keys[run_starts(keys)]


def first_occurrences(keys: np.ndarray) -> np.ndarray:
    """A mask of the keys that have not occurred before."""
    order = stable_order(keys)
    first = np.empty(len(keys), dtype=bool)
    first[order] = run_starts(keys[order])
    return first


def contains(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """A mask of the ``keys`` that occur in the sorted array ``ordered``."""
    if not len(ordered):
        return np.zeros(keys.shape, dtype=bool)
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys


def places(lengths: np.ndarray) -> np.ndarray:
    """``0, 1, ..., length - 1`` for each of ``lengths``, laid end to end."""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)


def compact(numbers: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ``numbers`` (all below ``size``), sorted, and each number's place among them."""
    present = np.zeros(size, dtype=bool)
    present[numbers] = True
    kept = np.flatnonzero(present)
    if not len(kept) or kept[-1] < len(kept):  # no gaps to close
        return kept, numbers.astype(np.int64, copy=False)
    return kept, (present.cumsum() - 1)[numbers]
