"""Several models as one."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.feedback import Query
from graphrec.models.base import Model
from graphrec.models.composite import Composite, Entry, Scale


class Blend(Composite):
    r"""A weighted sum of any models' scores, put on one scale person by person.

    .. math:: s_{ui} = \sum_m w_m \frac{s^m_{ui} - z^m_u}{t^m_u - z^m_u}

    Among the items that :math:`u` can be offered, :math:`t^m_u` is the mean of member :math:`m`'s
    20 best scores, and :math:`z^m_u` is its 200th best.

    Args:
        members: Models, or pairs of a model and its own arguments of ``fit``, such as
            ``(MF(), {"epochs": 50})``. Those override the arguments that all members get.
        weights: One for each member. By default ``fit`` chooses them on validation; the fitted
            model has them here, adding up to 1. A member of weight 0 costs nothing to serve.
    """

    def __init__(self, members: Iterable[Entry], weights: Sequence[float] | None = None) -> None:
        super().__init__(members)
        if not len(self.members):
            raise ValueError("a Blend needs at least one member")
        self.weights = None if weights is None else _checked(weights, len(self.members))
        self.needs_time = any(member.needs_time for member in self.members)

    def scores(self, query: Query) -> Tensor:
        total = None
        for member, weight in self._active():
            scores = member.scores(query)
            _, zero, unit = Scale.of(scores, query.hidden)
            part = (scores - zero).mul_(weight / unit)
            total = part if total is None else total.add_(part)
        assert total is not None
        return total

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        """The members' contributions, each in its share of the blend's scale."""
        own = query.histories.values.unique()
        total = torch.zeros(len(own), device=own.device)
        for member, weight in self._active():
            unit = Scale.of(member.scores(query), query.hidden).unit[0, 0]
            items, amounts = member.contributions(query, item)
            total.index_add_(0, torch.searchsorted(own, items), amounts * (weight / unit))
        return own, total

    def _active(self) -> list[tuple[Model, float]]:
        weights = self.weights or [1.0] * len(self.members)
        return [pair for pair in zip(self.members, weights, strict=True) if pair[1]]


def _checked(weights: Sequence[float], count: int) -> list[float]:
    if isinstance(weights, str) or not isinstance(weights, Iterable):
        raise TypeError(f"weights must be a list with a number for each member, not {weights!r}")
    checked = [checks.within("a weight", weight) for weight in weights]
    if len(checked) != count:
        raise ValueError(f"there are {count} members and {len(checked)} weights: give one for each")
    if not any(checked):
        raise ValueError("every weight is 0: at least one must be above 0")
    return checked
