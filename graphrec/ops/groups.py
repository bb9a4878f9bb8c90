"""Groups of similar queries, each with the items that stand in for the catalogue there."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from graphrec.ops.adjacency import Adjacency

#: The most queries in a group.
SIZE = 64
#: The number of items that a group draws is a multiple of this, which all kernels' tiles divide.
GRAIN = 192


@dataclass(frozen=True, eq=False)
class Groups:
    """Which items each query is compared with.

    Attributes:
        slots: ``[batch]``, each query's group times :data:`SIZE`, plus its place in the group.
        items: ``[groups, draws]``, ascending in each group.
        log_q: ``[groups, draws]``, the log of the chance that an item had; inf for a spare draw.
        own: For each query, the distinct items that count exactly.
    """

    slots: Tensor
    items: Tensor
    log_q: Tensor
    own: Adjacency

    @cached_property
    def members(self) -> Tensor:
        """``[groups, SIZE]``: the query in each slot, or -1."""
        return self.padded(torch.arange(1, len(self.slots) + 1, device=self.slots.device)) - 1

    def padded(self, rows: Tensor) -> Tensor:
        """``[groups, SIZE, ...]``: each query's row in its slot, and zeros in the others."""
        room = rows.new_zeros(len(self.items) * SIZE, *rows.shape[1:])
        return room.index_copy_(0, self.slots, rows).unflatten(0, (len(self.items), SIZE))

    @cached_property
    def doubles(self) -> Tensor:
        """The flat places in ``[groups, draws, SIZE]`` at which a query meets an own item."""
        slots, span = self.slots[self.own.row], self.own.num_sources
        first = span * torch.arange(len(self.items), device=slots.device)
        drawn, own = (self.items + first[:, None]).flatten(), slots // SIZE * span + self.own.col
        found = torch.searchsorted(drawn, own).clamp_(max=len(drawn) - 1)
        return (found * SIZE + slots % SIZE)[drawn[found] == own]
