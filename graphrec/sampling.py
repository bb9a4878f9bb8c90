"""Negatives, neighbours and walks, drawn on the device of the data."""

import torch
from torch import Generator, Tensor

from graphrec.data.ragged import Ragged, offsets, spans
from graphrec.ops import Adjacency

_PRIME = 2**31 - 1
_VISITS_AT_ONCE = 2**22


def seeded(seed: int, device: torch.device | str = "cpu") -> Generator:
    """A random generator of its own."""
    return Generator(device).manual_seed(seed)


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


def sample_neighbours(
    graph: Adjacency, rows: Tensor, fanout: int, generator: Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """At most ``fanout`` distinct edges of each of ``rows``, every edge as likely as any other.

    A row's draw does not depend on the other rows, so workers that split a batch agree on it.

    Returns:
        The rows' offsets, the edges' positions in ``graph``, and how many edges each stands for.
    """
    lengths = graph.lengths[rows]
    kept = lengths.clamp(max=fanout)
    ptr, place = spans(torch.zeros_like(kept), kept)
    row = torch.repeat_interleave(kept, output_size=len(place))
    factor, shift = torch.randint(1, _PRIME, (2,), generator=generator, device=rows.device)
    start, lengths, kept = ((rows * factor + shift) % _PRIME)[row], lengths[row], kept[row]
    return ptr, graph.ptr[rows][row] + (start + place * lengths // kept) % lengths, lengths / kept


def random_walks(graph: Adjacency, starts: Tensor, steps: int, generator: Generator) -> Tensor:
    """``[steps + 1, starts]``: the nodes of uniform walks. One from an isolated node stays."""
    path = [starts]
    for _ in range(steps):
        here = path[-1]
        edges = graph.ptr[here] + below(lengths := graph.lengths[here], generator)
        path.append(graph.col[edges.clamp(max=len(graph.col) - 1)].where(lengths > 0, here))
    return torch.stack(path)


def most_visited(
    graph: Adjacency, count: int, walks: int, steps: int, generator: Generator
) -> tuple[Adjacency, Tensor]:
    """For each node, the ``count`` others that walks from it visit most, and their visits."""
    size = graph.num_rows
    everyone = torch.arange(size, device=graph.ptr.device)
    parts = []
    for nodes in everyone.split(max(1, _VISITS_AT_ONCE // (walks * steps))):
        path = random_walks(graph, nodes.repeat_interleave(walks), steps, generator)
        starts, visited = path[:1], path[1:]
        pairs, visits = (starts * size + visited)[visited != starts].unique(return_counts=True)
        # Random tie-breaks: most nodes are visited once, and low numbers must not win.
        priority = visits * 256 + below(torch.full_like(visits, 256), generator)
        row = pairs // size
        order = (row * 256 * (walks * steps + 1) - priority).argsort(stable=True)
        kept = order[
            torch.arange(len(row), device=row.device) - torch.searchsorted(row, row) < count
        ]
        parts.append((pairs[kept], visits[kept]))
    pairs, visits = (torch.cat(column) for column in zip(*parts, strict=True))
    ptr = offsets(torch.bincount(pairs // size, minlength=size))
    return Adjacency(ptr, pairs % size, size), visits.float()
