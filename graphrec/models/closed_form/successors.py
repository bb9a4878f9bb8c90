"""Counting what followed what, an item at a time, so that weak successors are never all held."""

from itertools import pairwise

import numpy as np
import scipy  # It loads scipy.sparse on first use, which serving then does not wait for.
from numpy import ndarray as Array

from graphrec.data.arrays import stable_order
from graphrec.data.ragged import Ragged
from graphrec.ops.cpu.compiler import cached
from graphrec.ops.cpu.threads import array, each

#: About this many successors are counted at a time by each thread.
AT_ONCE = 2**21


def count(
    histories: Ragged, fresh: Array, gaps: Array, backward: float, num_items: int, keep: int
) -> "scipy.sparse.csr_array":
    """``T + backward * Tᵀ``, with the ``keep`` largest entries of each row.

    Args:
        fresh: The weight of each row of the histories, as the later one of a transition.
        gaps: The weight of a transition over 1, 2, … places.
    """
    ptr, items, users = array(histories.ptr), array(histories.values), array(histories.rows)
    sizes = np.bincount(items, minlength=num_items)
    starts, rows = np.append(0, sizes.cumsum()), stable_order(items)
    room = np.append(0, np.minimum(2 * len(gaps) * sizes, num_items).cumsum())
    cuts = np.unique([*room.searchsorted(np.arange(0, room[-1], AT_ONCE)), num_items])
    parts = {}

    def fill(first: int, last: int) -> None:
        size, ends = room[last] - room[first], np.zeros(last - first + 1, np.int32)
        columns, weights = np.empty(size, np.int32), np.zeros(size, np.float32)
        log = starts[first : last + 1], rows, ptr, users, items, fresh
        _count(*log, gaps, backward, np.zeros(num_items, np.int32), ends, columns, weights)
        for row in np.flatnonzero(np.diff(ends) > keep):
            own = weights[ends[row] : ends[row + 1]]
            own[own.argpartition(-keep)[:-keep]] = 0
        part = scipy.sparse.csr_array((weights, columns, ends), shape=(last - first, num_items))
        part.eliminate_zeros()
        parts[first] = part.copy()  # without the room that was not needed

    each(fill, list(pairwise(cuts)))
    return scipy.sparse.vstack([parts[first] for first in cuts[:-1]], format="csr")


@cached
def _count(
    starts: Array,
    rows: Array,
    ptr: Array,
    users: Array,
    items: Array,
    fresh: Array,
    gaps: Array,
    backward: float,
    slots: Array,
    ends: Array,
    columns: Array,
    weights: Array,
) -> None:
    used = 0
    for item in range(len(starts) - 1):
        for at in range(starts[item], starts[item + 1]):
            row = rows[at]
            first, last = ptr[users[row]], ptr[users[row] + 1]
            for other in range(max(row - len(gaps), first), min(row + len(gaps) + 1, last)):
                if other == row:
                    continue
                if slots[items[other]] <= ends[item]:  # A slot from an earlier item is stale.
                    columns[used] = items[other]
                    slots[items[other]] = used = used + 1
                weight = fresh[other] if other > row else backward * fresh[row]
                weights[slots[items[other]] - 1] += weight * gaps[abs(other - row) - 1]
        ends[item + 1] = used
