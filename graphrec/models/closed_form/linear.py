"""What the closed-form models share."""

import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from graphrec.data.clock import Duration, half_life_of
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged, offsets
from graphrec.models.added import Added
from graphrec.models.base import Model
from graphrec.models.sparse import Sparse

#: The values of ``l2`` that are worth trying.
RIDGES = (3.0, 6.0, 12.0, 25.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0, 6400.0)
#: One score by itself costs about as much as this many in a whole row.
SCATTERED = 32


class ClosedForm(Model):
    """A model that is solved rather than trained.

    Args:
        half_life: The age at which a row counts half. By default, all rows count alike.
    """

    def __init__(self, half_life: Duration | None = None) -> None:
        super().__init__()
        self.half_life = half_life_of(half_life)

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        """A warm start hands on its rows, and the solution follows from the rows alone."""


class LinearModel(ClosedForm):
    """Scores are :math:`h W`, for a person's history :math:`h` and an item-to-item :math:`W`.

    :math:`W` need not be stored. Such a model serves new people exactly as it serves known ones,
    and a score is the sum of its contributions.
    """

    #: Settings that only scoring reads, which :meth:`with_settings` can therefore change.
    scoring_settings: ClassVar[frozenset[str]] = frozenset()

    def build(self, sizes: Sizes) -> None:
        self.num_items = sizes.num_items

    def with_settings(self, **changes: Any) -> Self:
        """This fitted model with other :attr:`scoring_settings`. The two share their tensors."""
        if fixed := changes.keys() - self.scoring_settings:
            raise ValueError(f"changing {', '.join(sorted(fixed))} takes a new fit")
        checked = type(self)(**self.settings() | changes)
        changed = self.twin()
        vars(changed).update(checked.settings())
        return changed

    def extended(self, added: Added) -> "LinearModel":
        return ExtendedLinear(self, added)

    def history(self, query: Query) -> Sparse:
        """:math:`h`, a row for each person: for each of their items, its latest row's weight."""
        seen, weights = query.histories.weighted(self.half_life)
        return Sparse.of(seen, self.num_items, weights)

    def spread(self, history: Sparse) -> Tensor:
        """:math:`h W`, dense."""
        raise NotImplementedError

    def scores(self, query: Query) -> Tensor:
        return self.spread(self.history(query))

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        """:meth:`spread` at a few ``candidates``, on the CPU. A model overrides it to read less."""
        return self.spread(history)[candidates.rows, candidates.values]

    def scores_at(self, query: Query, candidates: Ragged) -> Tensor:
        few = are_few(len(candidates.values), (len(query), self.num_items))
        if few and candidates.values.is_cpu:
            return self.spread_at(self.history(query), candidates)
        return super().scores_at(query, candidates)

    def column(self, item: Sparse) -> Tensor:
        """``[items]``: the column of :math:`W` for the one ``item`` in a matrix of one row."""
        raise NotImplementedError

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        own = query.histories.values.unique()
        one = Sparse.of(Ragged.from_lists([[item]]).to(own.device), self.num_items)
        return own, (self.history(query).columns(0, 1)[:, 0] * self.column(one))[own]


class ExtendedLinear(LinearModel):
    r"""A linear model in which an added item is the mean :math:`S` of its stand-ins.

    .. math:: W' = \begin{pmatrix} I \\ S \end{pmatrix} W \begin{pmatrix} I & d S^\top \end{pmatrix}
    """

    def __init__(self, model: LinearModel, added: Added) -> None:
        super().__init__()
        self.model, self.added, self.needs_time = model, added, model.needs_time
        self.num_items = model.num_items + len(added)
        stand_ins, own = added.stand_ins.matrix, torch.arange(model.num_items, device=model.device)
        ptr = offsets(torch.cat([torch.ones_like(own), stand_ins.graph.lengths]))
        weight = torch.cat([stand_ins.weight.new_ones(len(own)), stand_ins.weight])
        self.mixing = Sparse.of(
            Ragged(ptr, torch.cat([own, stand_ins.graph.col])), len(own), weight
        )
        self.reader = model.twin()
        self.reader.num_items = self.num_items

    def history(self, query: Query) -> Sparse:
        return self.reader.history(query)

    def spread(self, history: Sparse) -> Tensor:
        scores = self.model.spread(history.times(self.mixing))
        of_added = (self.added.stand_ins.matrix @ scores.T).T
        return torch.cat([scores, self.added.damping * of_added], 1)

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        parts = self.mixing.select(candidates.values)
        trained = Ragged(parts.graph.ptr[candidates.ptr], parts.graph.col)
        terms = self.model.spread_at(history.times(self.mixing), trained) * parts.weight
        scores = terms.new_zeros(len(candidates.values)).index_add_(0, parts.graph.row, terms)
        return scores * self.added.damping.where(candidates.values >= self.model.num_items, 1)

    def column(self, item: Sparse) -> Tensor:
        mixed, rows = item.times(self.mixing), Ragged.from_lists([[0]]).to(self.device)
        column = mixed.weight.new_zeros(self.model.num_items)
        for one, weight in zip(mixed.graph.col.split(1), mixed.weight, strict=False):
            column += weight * self.model.column(Sparse.of(Ragged(rows.ptr, one), len(column)))
        is_added = item.graph.col >= len(column)
        return (self.mixing @ column[:, None])[:, 0] * self.added.damping.where(is_added, 1)


def are_few(count: int, shape: tuple[int, int]) -> bool:
    """Whether so many entries of a matrix are faster worked out by themselves than all of it."""
    return SCATTERED * count < math.prod(shape)


def typical_degree(data: Feedback, half_life: Duration | None = None) -> float:
    """The geometric mean of the mean degrees of users and of items: the scale of a good ridge.

    Pairs that have faded, or are slight, need less of one.
    """
    degree = len(data.seen.values) / math.sqrt(data.num_users * data.num_items)
    return degree * float(data.strengths(half_life).mean()) ** 0.5
