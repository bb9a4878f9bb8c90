"""Batches and negatives, drawn on the device of the data without waiting for it."""

import torch
from torch import Generator, Tensor

from graphrec.data.ragged import Ragged


def seeded(seed: int, device: torch.device | str = "cpu") -> Generator:
    """A random generator of its own."""
    return Generator(device).manual_seed(seed)


def shuffled(count: int, batch_size: int, generator: Generator) -> tuple[Tensor, ...]:
    """The numbers below ``count`` in random order, cut into batches."""
    return torch.randperm(count, generator=generator, device=generator.device).split(batch_size)


def below(limits: Tensor, generator: Generator) -> Tensor:
    """One uniform whole number in ``[0, limit)`` for each limit; 0 where the limit is 0."""
    draws = torch.randint(2**62, limits.shape, generator=generator, device=limits.device)
    return draws % limits.clamp(min=1)


class UnseenSampler:
    """Draws, uniformly and without rejection, an item that the user has not had.

    The r-th unseen item is r plus the number of seen items before it, which one binary search
    finds. So the cost is the same for a user who has had nearly everything.

    Args:
        seen: Each user's distinct items, sorted.
    """

    def __init__(self, seen: Ragged, num_items: int) -> None:
        self.ptr, self.num_items = seen.ptr, num_items
        self.num_unseen = num_items - seen.lengths
        place = torch.arange(len(seen.values), device=seen.ptr.device) - seen.ptr[seen.rows]
        self.unseen_before = seen.rows * num_items + seen.values - place

    def __call__(self, users: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """A negative for each of ``users``, and whether the user has any unseen item at all."""
        num_unseen = self.num_unseen[users]
        rank = below(num_unseen, generator)
        found = torch.searchsorted(self.unseen_before, users * self.num_items + rank, right=True)
        return (rank + found - self.ptr[users]).clamp(max=self.num_items - 1), num_unseen > 0


class CandidateSampler:
    """Draws the items that stand in for the catalogue in a sampled softmax.

    Half of the probability follows popularity, where most of the softmax's mass lies, and half is
    uniform, which bounds the correction of a rare item.
    """

    def __init__(self, popularity: Tensor) -> None:
        probability = (popularity.double() / popularity.sum() + 1 / len(popularity)) / 2
        self.cumulative = probability.cumsum(0)
        self.probability = probability.float()

    def __call__(self, count: int, generator: Generator) -> tuple[Tensor, Tensor]:
        """``count`` items, with repeats, and the log of each one's expected count (log-Q)."""
        device = self.cumulative.device
        # One draw in each of `count` equal slices has less variance than independent draws.
        within = torch.rand(count, generator=generator, device=device, dtype=torch.double)
        points = (torch.arange(count, device=device) + within) / count
        items = torch.searchsorted(self.cumulative, points).clamp(max=len(self.cumulative) - 1)
        return items, (count * self.probability[items]).log()
