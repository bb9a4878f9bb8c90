"""A log as models see it: numbers in tensors, with no IDs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from graphrec.data.interactions import Interactions, require_rows
from graphrec.data.ragged import Ragged, offsets

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


class Sizes(NamedTuple):
    """All that a model must know to give its parameters their shapes."""

    num_users: int
    num_items: int
    num_attributes: int = 0


@dataclass(frozen=True, eq=False)
class Feedback:
    """Training data. Every user and every item has at least one interaction.

    Attributes:
        histories: Each user's items, repeats included, in time order (in log order if untimed).
        timed: Whether the log had times.
        attributes: Each item's attribute numbers, if the log had any.
    """

    histories: Ragged
    num_items: int
    timed: bool = False
    attributes: Ragged | None = None
    num_attributes: int = 0

    @classmethod
    def from_log(cls, log: Interactions) -> "Feedback":
        """Number ``log`` by its own vocabularies."""
        require_rows(log)
        lengths = torch.bincount(torch.from_numpy(log.user_numbers))
        items = torch.from_numpy(log.item_numbers[log.history_order()])
        data = cls(Ragged(offsets(lengths), items), log.num_items, log.timed)
        if log.attributes is None:
            return data
        edges, names = log.attributes.edges(log.items)
        if not len(names):
            return data
        owners, numbers = torch.from_numpy(edges)
        attributes = Ragged.from_pairs(owners, numbers, log.num_items)
        return replace(data, attributes=attributes, num_attributes=len(names))

    @property
    def num_users(self) -> int:
        return len(self.histories)

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.num_users, self.num_items, self.num_attributes)

    @property
    def device(self) -> torch.device:
        return self.histories.ptr.device

    @cached_property
    def seen(self) -> Ragged:
        """Each user's distinct items, sorted: the edges of the graph."""
        return self.histories.distinct()

    @cached_property
    def popularity(self) -> Tensor:
        """The number of distinct users of each item."""
        return torch.bincount(self.seen.values, minlength=self.num_items)

    def to_hetero(self) -> "HeteroData":
        """The bipartite graph; its edges are ``graph["user", "interacts", "item"]``."""
        from graphrec.data import graphs  # importing PyG takes seconds, and few models need it

        edge_index = torch.stack([self.seen.rows, self.seen.values])
        graph = graphs.bipartite(edge_index, self.num_users, self.num_items)
        if self.attributes is not None:
            edge_index = torch.stack([self.attributes.rows, self.attributes.values])
            graphs.add_attributes(graph, edge_index, self.num_attributes)
        return graph

    def to(self, device: torch.device | str) -> "Feedback":
        """The same data on ``device``."""
        attributes = None if self.attributes is None else self.attributes.to(device)
        return replace(self, histories=self.histories.to(device), attributes=attributes)


@dataclass(frozen=True, eq=False)
class Query:
    """The people to score items for.

    Attributes:
        users: Each person's number in the model, or -1 for one who is known by history alone.
        histories: Each person's items, as in :class:`Feedback`. A row may be empty.
    """

    users: Tensor
    histories: Ragged

    @classmethod
    def anonymous(cls, histories: Ragged) -> "Query":
        """People who are known by history alone."""
        return cls(histories.ptr.new_full((len(histories),), -1), histories)

    def __len__(self) -> int:
        return len(self.users)

    def between(self, start: int, stop: int) -> "Query":
        """People ``start`` to ``stop``."""
        return Query(self.users[start:stop], self.histories.between(start, stop))

    def to(self, device: torch.device | str) -> "Query":
        """The same people on ``device``."""
        return Query(self.users.to(device), self.histories.to(device))
