"""A log as models see it: numbers in tensors, with no IDs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from graphrec.data.catalogue import Catalogue
from graphrec.data.clock import Duration
from graphrec.data.events import Events, product
from graphrec.data.interactions import Interactions, require_rows
from graphrec.data.ragged import Ragged
from graphrec.data.signals import Signals
from graphrec.data.task import Task

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

#: The least weight of a pair where none may vanish.
FAINT = 1e-4


class Sizes(NamedTuple):
    """All that a model must know to give its parameters their shapes.

    Attributes:
        num_attributes: The attribute nodes of the graph.
        item_features, user_features: The columns of each side's features; 0 without attributes.
        kinds: The names of the kinds of event.
        weighted, dated: Whether rows have weights, and times that are moments.
    """

    num_users: int
    num_items: int
    num_attributes: int = 0
    item_features: int = 0
    user_features: int = 0
    kinds: Sequence[str] = ()
    weighted: bool = False
    dated: bool = False


@dataclass(frozen=True, eq=False)
class Feedback:
    """Training data. A user or an item has no row here only if none of its pairs is liked.

    Attributes:
        histories: Each user's items, repeats included, in time order (in log order if untimed).
        barred: The items that each has had but not liked, whose rows are not in the histories.
        catalogue: The attributes of the users and items.
    """

    histories: Events
    num_items: int
    task: Task = field(default_factory=Task)
    barred: Events | None = None
    catalogue: Catalogue = field(default_factory=Catalogue)

    @classmethod
    def from_log(cls, log: Interactions, task: Task | None = None) -> "Feedback":
        """Number ``log`` by its own vocabularies."""
        require_rows(log)
        task = task or Task()
        histories, barred = Events.of(log).standing(task.target)
        return cls(histories, log.num_items, task, barred, Catalogue.of(log))

    @property
    def num_users(self) -> int:
        return len(self.histories)

    @property
    def sizes(self) -> Sizes:
        signals, clock = self.histories.signals or Signals(), self.histories.clock
        rows = signals.names, signals.weights is not None, clock is not None and clock.real
        return Sizes(self.num_users, self.num_items, *self.catalogue.sizes, *rows)

    @property
    def device(self) -> torch.device:
        return self.histories.ptr.device

    @property
    def timed(self) -> bool:
        """Whether the log had times."""
        return self.histories.times is not None

    @property
    def everyone(self) -> "Query":
        """All the users."""
        users = torch.arange(self.num_users, device=self.device)
        return Query(users, self.histories, self.task, self.barred)

    @property
    def seen(self) -> Ragged:
        """Each user's distinct items, sorted: the edges of the graph."""
        return self.histories.pairs[0]

    @cached_property
    def attributes(self) -> Ragged | None:
        """Each item's attribute nodes, if any has one."""
        edges = self.catalogue.nodes[0].get("item")
        if edges is None or not edges.size:
            return None
        owners, numbers = torch.from_numpy(edges)
        return Ragged.from_pairs(owners, numbers, self.num_items).to(self.device)

    @property
    def num_attributes(self) -> int:
        return self.catalogue.sizes[0]

    @cached_property
    def popularity(self) -> Tensor:
        """The number of distinct users of each item."""
        return torch.bincount(self.seen.values, minlength=self.num_items)

    def strengths(self, half_life: Duration | None, least: float = 0.0) -> Tensor:
        """The strength of each of :attr:`seen`, halved for every ``half_life`` since its last row.

        A model that divides by sums of them sets ``least``.
        """
        events, weights = self.histories, self.histories.strengths
        if half_life is not None:
            decay = events.decay(events.span("half_life", half_life))
            weights = product(weights, decay[events.pairs[1]])
        if weights is None:
            return torch.ones_like(self.seen.values, dtype=torch.float32)
        return weights.clamp(min=least)

    def lately(self, half_life: Duration | None) -> Tensor:
        """:attr:`popularity` with each user counted by :meth:`strengths`, as ``float32``."""
        totals = torch.zeros(self.num_items, device=self.device)
        return totals.index_add_(0, self.seen.values, self.strengths(half_life))

    @property
    def answers(self) -> "Feedback":
        """The same with only the rows of a target kind."""
        answers = self.histories.answers
        return self if answers is self.histories else replace(self, histories=answers)

    def to_hetero(self) -> "HeteroData":
        """The graph of :meth:`Interactions.to_hetero`, with no IDs and only liked pairs."""
        from graphrec.data import graphs  # importing PyG takes seconds, and few models need it

        edge_index, kinds = torch.stack([self.seen.rows, self.seen.values]), self.sizes.kinds
        present = (self.histories.by_kind(len(kinds)).T > 0).unbind() if kinds else ()
        edges = {kind: edge_index[:, own] for kind, own in zip(kinds, present, strict=True)}
        graph = graphs.assemble(edges or {graphs.ANY: edge_index}, *self.sizes[:2], self.catalogue)
        return graph.to(self.device)

    def to(self, device: torch.device | str) -> "Feedback":
        """The same data on ``device``."""
        return replace(self, histories=self.histories.to(device), barred=_on(self.barred, device))


@dataclass(frozen=True, eq=False)
class Query:
    """The people to score items for.

    Attributes:
        users: Each person's number in the model, or -1 for one who is known by history alone.
        histories, barred: As in :class:`Feedback`. A history may be empty.
    """

    users: Tensor
    histories: Events
    task: Task = field(default_factory=Task)
    barred: Events | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "histories", _as_events(self.histories))

    @classmethod
    def of(cls, users: Tensor, rows: Ragged, task: Task) -> "Query":
        """From all the ``rows`` of these people, liked or not."""
        histories, barred = _as_events(rows).standing(task.target)
        return cls(users, histories, task, barred)

    @classmethod
    def anonymous(cls, histories: Ragged, task: Task | None = None) -> "Query":
        """People who are known by history alone."""
        return cls.of(histories.ptr.new_full((len(histories),), -1), histories, task or Task())

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def hidden(self) -> Ragged | None:
        """The items that cannot be each person's answer."""
        return self.hiding(None)

    def hiding(self, exclude_seen: bool | None) -> Ragged | None:
        """:attr:`hidden`, where ``exclude_seen`` overrides the task."""
        if not self.task.hides_seen(exclude_seen):
            return self.barred
        return self.histories.answers.beside(self.barred)

    def select(self, index: Tensor) -> "Query":
        """The people ``index``, in that order; -1 is a person of whom nothing is known."""
        users = self.users[index].masked_fill_(index < 0, -1)
        barred = self.barred and self.barred.select(index)
        return Query(users, self.histories.select(index), self.task, barred)

    def between(self, start: int, stop: int) -> "Query":
        """People ``start`` to ``stop``."""
        if start == 0 and stop >= len(self):
            return self
        barred = self.barred and self.barred.between(start, stop)
        return Query(self.users[start:stop], self.histories.between(start, stop), self.task, barred)

    def to(self, device: torch.device | str) -> "Query":
        """The same people on ``device``."""
        barred = _on(self.barred, device)
        return Query(self.users.to(device), self.histories.to(device), self.task, barred)


def _as_events(rows: Ragged) -> Events:
    return rows if isinstance(rows, Events) else Events(rows.ptr, rows.values)


def _on(rows: Events | None, device: torch.device | str) -> Events | None:
    return None if rows is None else rows.to(device)
