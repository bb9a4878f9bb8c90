"""Each person's best items, kept while the scores go by.

A person's list is a heap whose root is the worst entry. Nearly every score is below the root, and
is passed over in one vector comparison. Entries are keys of 64 bits, made by :func:`_key`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.data.ragged import Ragged
from graphrec.ops.cpu.compiler import inlined, kernel
from graphrec.ops.cpu.simd import LANES
from graphrec.ops.cpu.threads import array, each
from graphrec.ops.selection import NOT_A_NUMBER, Ties

#: The most people who go through the items together.
GROUP = 256

#: Called with a range of people, their heaps and hidden bits, and the items' places in a tie.
Scan = Callable[[slice, Array, Array, Array], None]

_LAST = 0xFFFFFFFE
_INFINITY = 0x7F800000
_NAN = np.iinfo(np.int64).max

#: The key of item -1 with a score of ``-inf``.
_EMPTY = (-_INFINITY << 32) + _LAST + 1

_NO_NUMBERS, _NO_BITS = np.empty(0, np.int64), np.empty(0, np.uint8)


@inlined
def _key(score: float, place: int) -> int:
    """One integer that rises with the score and then falls with the item's place in a tie."""
    bits = np.int64(np.float32(score).view(np.int32))
    size = bits & 0x7FFFFFFF
    key = ((-size if bits < 0 else size) << 32) + _LAST - place
    return _NAN if size > _INFINITY else int(key)


@inlined
def score_of(key: int) -> np.float32:
    """The score of an entry."""
    size = key >> 32
    return np.uint32(0x80000000 - size if size < 0 else size).view(np.float32)


@inlined
def is_set(bits: Array, number: int) -> int:
    """The bit of an item."""
    return bits[number >> 3] >> (number & 7) & 1


@inlined
def offer(heap: Array, hidden: Array, places: Array, score: float, number: int) -> None:
    """Put an item in a list, in place of the worst, if it belongs there."""
    key = _key(score, places[number] if len(places) else number)
    if key <= heap[0] or is_set(hidden, number):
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
def _begin(first: int, ptr: Array, values: Array, denied: Array, heaps: Array, bits: Array) -> None:
    for row in range(len(heaps)):
        own = bits[row]
        for place in range(heaps.shape[1]):
            heaps[row, place] = _EMPTY
        for at in range(len(denied)):
            own[at] = denied[at]
        if len(ptr):
            for number in values[ptr[first + row] : ptr[first + row + 1]]:
                if 0 <= number < 8 * len(own):
                    own[number >> 3] |= 1 << (number & 7)


@kernel
def _unpack(rising: Array, order: Array, numbers: Array, best: Array) -> bool:
    """Turn sorted keys into lists, best first. Says whether any of them stands for NaN."""
    failed = False
    for person in range(len(rising)):
        for place in range(rising.shape[1]):
            key = rising[person, -1 - place]
            number = _LAST - (key & 0xFFFFFFFF)
            numbers[person, place] = order[number] if 0 <= number < len(order) else number
            best[person, place] = score_of(key)
            failed |= key == _NAN
    return failed


class Rules(NamedTuple):
    """Which items each person may get, and which win ties. An empty array stands for no rule.

    Attributes:
        ptr, values: Each person's hidden items.
        denied: A bit for each item that nobody gets.
        order, places: Those of :class:`Ties`.
    """

    num_items: int
    ptr: Array
    values: Array
    denied: Array
    order: Array
    places: Array

    @classmethod
    def of(
        cls, num_items: int, hidden: Ragged | None, allowed: Tensor | None, ties: Ties | None
    ) -> "Rules":
        """From the arguments of :func:`graphrec.ranking.top_k`."""
        ptr = values = order = places = _NO_NUMBERS
        if hidden is not None:
            ptr, values = array(hidden.ptr), array(hidden.values)
        if ties is not None:
            order, places = map(array, ties)
        denied = _NO_BITS if allowed is None else np.packbits(~array(allowed), bitorder="little")
        return cls(num_items, ptr, values, denied, order, places)

    def lists(self, scan: Scan, start: int, stop: int, k: int) -> tuple[Array, Array]:
        """The numbers and scores of the ``k`` best items that ``scan`` offers these people."""
        shape = stop - start, k
        heaps, numbers = np.empty(shape, np.int64), np.empty(shape, np.int64)
        best = np.empty(shape, np.float32)
        bits = np.zeros((stop - start, (self.num_items + 7) // 8), np.uint8)
        _begin(start, self.ptr, self.values, self.denied, heaps, bits)
        scan(slice(start, stop), heaps, bits, self.places)
        heaps.sort()
        if _unpack(heaps, self.order, numbers, best):
            raise ValueError(NOT_A_NUMBER)
        return numbers, best

    def in_groups(self, scan: Scan, people: int, k: int) -> tuple[Tensor, Tensor]:
        """:meth:`lists` of all ``people``, on all threads."""
        numbers, best = np.empty((people, k), np.int64), np.empty((people, k), np.float32)

        def fill(start: int, stop: int) -> None:
            numbers[start:stop], best[start:stop] = self.lists(scan, start, stop, k)

        size = min(GROUP, LANES * (people // (LANES * torch.get_num_threads()) + 1))
        each(fill, [(at, min(at + size, people)) for at in range(0, people if k else 0, size)])
        return torch.from_numpy(numbers), torch.from_numpy(best)
