"""A log as models see it: numbers in tensors, with no IDs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from graphrec.data.clock import Duration
from graphrec.data.events import Events
from graphrec.data.interactions import Interactions, require_rows
from graphrec.data.ragged import Ragged
from graphrec.data.task import Task

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

#: The least weight of a pair where none may vanish.
FAINT = 1e-4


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
        attributes: Each item's attribute numbers, if the log had any.
    """

    histories: Events
    num_items: int
    task: Task = field(default_factory=Task)
    attributes: Ragged | None = None
    num_attributes: int = 0

    @classmethod
    def from_log(cls, log: Interactions, task: Task | None = None) -> "Feedback":
        """Number ``log`` by its own vocabularies."""
        require_rows(log)
        data = cls(Events.of(log), log.num_items, task or Task())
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

    @property
    def timed(self) -> bool:
        """Whether the log had times."""
        return self.histories.times is not None

    @property
    def seen(self) -> Ragged:
        """Each user's distinct items, sorted: the edges of the graph."""
        return self.histories.pairs[0]

    @cached_property
    def popularity(self) -> Tensor:
        """The number of distinct users of each item."""
        return torch.bincount(self.seen.values, minlength=self.num_items)

    def strengths(self, half_life: Duration | None, least: float = 0.0) -> Tensor:
        """A weight for each of :attr:`seen`: 1, halved for every ``half_life`` since its last row.

        A model that divides by sums of them sets ``least``.
        """
        events = self.histories
        if half_life is None:
            return torch.ones_like(self.seen.values, dtype=torch.float32)
        return events.decay(events.span("half_life", half_life))[events.pairs[1]].clamp_(min=least)

    def lately(self, half_life: Duration | None) -> Tensor:
        """:attr:`popularity` with each user counted by :meth:`strengths`, as ``float32``."""
        totals = torch.zeros(self.num_items, device=self.device)
        return totals.index_add_(0, self.seen.values, self.strengths(half_life))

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
    histories: Events
    task: Task = field(default_factory=Task)

    def __post_init__(self) -> None:
        rows: Ragged = self.histories
        if not isinstance(rows, Events):
            object.__setattr__(self, "histories", Events(rows.ptr, rows.values))

    @classmethod
    def anonymous(cls, histories: Events, task: Task | None = None) -> "Query":
        """People who are known by history alone."""
        return cls(histories.ptr.new_full((len(histories),), -1), histories, task or Task())

    def __len__(self) -> int:
        return len(self.users)

    @property
    def hidden(self) -> Ragged | None:
        """The items that cannot be each person's answer."""
        return self.task.hidden(self.histories)

    def select(self, index: Tensor) -> "Query":
        """The people ``index``, in that order."""
        return Query(self.users[index], self.histories.select(index), self.task)

    def between(self, start: int, stop: int) -> "Query":
        """People ``start`` to ``stop``."""
        if start == 0 and stop >= len(self):
            return self
        return Query(self.users[start:stop], self.histories.between(start, stop), self.task)

    def to(self, device: torch.device | str) -> "Query":
        """The same people on ``device``."""
        return Query(self.users.to(device), self.histories.to(device), self.task)
