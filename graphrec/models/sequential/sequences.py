"""Cutting sequences up and drawing parts of them, for all rows of a ``Ragged`` at once."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from graphrec import ops
from graphrec.data.ragged import Ragged, spans
from graphrec.sampling import below

#: Stands for a hidden item. It has a vector of its own and is never ranked.
MASK = -1


class Windows(NamedTuple):
    """Stretches of histories: whose each one is, where it starts in the values, and its length."""

    users: Tensor
    starts: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, histories: Ragged, length: int) -> "Windows":
        """Cut each history, from its end, into windows of 2 to ``length`` items.

        Neighbouring windows share one item, so each step from an item to the next is in exactly
        one window.
        """
        stride = length - 1
        counts = (histories.lengths + stride - 2).clamp(min=0) // stride
        ptr, back = spans(torch.zeros_like(counts), counts)
        users = Ragged(ptr, back).rows
        stops = histories.ptr[users + 1] - back * stride
        starts = torch.maximum(stops - length, histories.ptr[users])
        return cls(users, starts, stops - starts)

    def select(self, index: Tensor) -> "Windows":
        """The windows ``index``, in that order."""
        return Windows(self.users[index], self.starts[index], self.lengths[index])


def cut(values: Tensor, starts: Tensor, lengths: Tensor) -> Ragged:
    """One row for each stretch ``values[start:start + length]``."""
    ptr, positions = spans(starts, lengths)
    return Ragged(ptr, values[positions])


def places(sequences: Ragged) -> Tensor:
    """The number of values before each one in its row."""
    index = torch.arange(len(sequences.values), device=sequences.values.device)
    return index - sequences.ptr[sequences.rows]


def ages(sequences: Ragged) -> Tensor:
    """The number of values after each one in its row."""
    index = torch.arange(len(sequences.values), device=sequences.values.device)
    return sequences.ptr[sequences.rows + 1] - 1 - index


def uniform(like: Tensor, generator: Generator) -> Tensor:
    """A number in ``[0, 1)`` for each entry."""
    dtype = ops.widest(like.device)
    return torch.rand(len(like), generator=generator, device=like.device, dtype=dtype)


def order_of_sums(indices: Tensor, shifts: Tensor) -> Tensor:
    """``(indices + shifts).argsort()``, in fixed point: float32 would round the shifts away."""
    return (indices * 2**32 + (shifts * 2**32).long()).argsort()


def random_places(sequences: Ragged, counts: Tensor, generator: Generator) -> Tensor:
    """For each value, whether it is among ``counts[row]`` that are drawn from its row."""
    shuffle = order_of_sums(sequences.rows, uniform(sequences.values, generator))
    return places(sequences)[shuffle] < counts[sequences.rows]


def random_span(sequences: Ragged, sizes: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Draw ``sizes[row]`` adjacent places in each row.

    Returns:
        For each value, how far it lies past the start of its row's span, and whether it is in it.
    """
    starts = below(sequences.lengths - sizes + 1, generator)
    offset = places(sequences) - starts[sequences.rows]
    return offset, (offset >= 0) & (offset < sizes[sequences.rows])


def masked(sequences: Ragged, hidden: Tensor) -> Ragged:
    """A copy with :data:`MASK` in place of the ``hidden`` values."""
    return Ragged(sequences.ptr, sequences.values.masked_fill(hidden, MASK))
