"""Several models as one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from graphrec import checks, ranking
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.base import Model
from graphrec.models.objective import Recipe

#: A member's unit is the distance from the mean of its ``HEAD`` best scores to its ``DEPTH``-th.
HEAD, DEPTH = 20, 200
#: The least unit, as a share of the largest score, so that rounding noise is never magnified.
RESOLUTION = 1e-4

#: A model, alone or with its own arguments of ``fit``.
Entry = Model | tuple[Model, Mapping[str, Any]]


def unpack(entry: Entry) -> tuple[Model, dict[str, Any]]:
    """The model of ``entry`` and its arguments of ``fit``."""
    match entry:
        case Model():
            return entry, {}
        case (Model() as model, Mapping() as arguments):
            return model, dict(arguments)
    raise TypeError(
        "expected a model such as graphrec.EASE(), or a pair such as "
        f"(graphrec.MF(), {{'epochs': 50}}), not {entry!r}"
    )


def altered(model: Model, settings: Mapping[str, Any]) -> Model:
    """An unfitted ``model`` with other ``settings``."""
    return type(model)(**model.settings() | dict(settings)) if settings else model


class Scale(NamedTuple):
    """For each person: a member's best unseen items, and the zero and unit of its scores."""

    best: Tensor
    zero: Tensor
    unit: Tensor

    @classmethod
    def of(cls, scores: Tensor, seen: Ragged) -> "Scale":
        """The scale of ``scores [people, items]``. With few items left, the last is the zero."""
        best = ranking.top_k(scores, DEPTH, seen)
        listed = best.items >= 0
        top, count = best.scores.masked_fill(~listed, 0), listed.sum(1, keepdim=True).clamp(min=1)
        zero = top.gather(1, count - 1)
        head = top[:, :HEAD].sum(1, keepdim=True) / count.clamp(max=HEAD)
        largest = torch.maximum(scores.amax(1, keepdim=True), -scores.amin(1, keepdim=True))
        unit = torch.maximum(head - zero, RESOLUTION * largest)
        return cls(best.items, zero, unit.masked_fill(unit < 1e-30, 1))


class Blend(Model):
    r"""A weighted sum of any models' scores, put on one scale person by person.

    .. math:: s_{ui} = \sum_m w_m \frac{s^m_{ui} - z^m_u}{t^m_u - z^m_u}

    Among the items that :math:`u` has not had, :math:`t^m_u` is the mean of member :math:`m`'s 20
    best scores, and :math:`z^m_u` is its 200th best.

    Args:
        members: Models, or pairs of a model and its own arguments of ``fit``, such as
            ``(MF(), {"epochs": 50})``. Those override the arguments that all members get.
        weights: One for each member. By default ``fit`` chooses them on validation; the fitted
            model has them here, adding up to 1. A member of weight 0 costs nothing to serve.
    """

    fits_members = True

    def __init__(self, members: Iterable[Entry], weights: Sequence[float] | None = None) -> None:
        super().__init__()
        if not isinstance(members, Iterable):
            raise TypeError(f"Blend takes a list of models, as in [EASE(), MF()], not {members!r}")
        entries = [unpack(member) for member in members]
        if not entries:
            raise ValueError("a Blend needs at least one member")
        self.members: Any = nn.ModuleList(model for model, _ in entries)
        self.arguments = [arguments for _, arguments in entries]
        self.weights = None if weights is None else _checked(weights, len(entries))
        self.needs_time = any(member.needs_time for member in self.members)

    def settings(self) -> dict[str, Any]:
        return {"members": list(self.members), "weights": self.weights}

    @property
    def device(self) -> torch.device:
        return self.members[0].device

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        """The need of the largest member. Each is checked again when its turn comes."""
        return max(
            member.memory(data, member.recipe(data, own.get("loss"), own.get("large")))
            for member, own in zip(self.members, self.arguments, strict=True)
        )

    def search_space(self, trial: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """All the members' spaces at once, with each member's number before its names."""
        members = []
        for number, (member, own) in enumerate(zip(self.members, self.arguments, strict=True)):
            settings, arguments = member.search_space(_Prefixed(trial, f"{number}."))
            members.append((altered(member, settings), arguments | own))
        return {"members": members}, {}

    def build(self, sizes: Sizes) -> None:
        for member in self.members:
            member.build(sizes)

    def restore(self, state: dict[str, Tensor]) -> None:
        for number, member in enumerate(self.members):
            prefix = f"members.{number}."
            member.restore(
                {k.removeprefix(prefix): state[k] for k in state if k.startswith(prefix)}
            )

    def enrol(self, query: Query) -> Self:
        return type(self)([member.enrol(query) for member in self.members], self.weights)

    def scores(self, query: Query) -> Tensor:
        total = None
        for member, weight in self._active():
            scores = member.scores(query)
            _, zero, unit = Scale.of(scores, query.histories)
            part = (scores - zero).mul_(weight / unit)
            total = part if total is None else total.add_(part)
        assert total is not None
        return total

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        """The members' contributions, each in its share of the blend's scale."""
        own = query.histories.values.unique()
        total = torch.zeros(len(own), device=own.device)
        for member, weight in self._active():
            unit = Scale.of(member.scores(query), query.histories).unit[0, 0]
            items, amounts = member.contributions(query, item)
            total.index_add_(0, torch.searchsorted(own, items), amounts * (weight / unit))
        return own, total

    def _active(self) -> list[tuple[Model, float]]:
        weights = self.weights or [1.0] * len(self.members)
        return [pair for pair in zip(self.members, weights, strict=True) if pair[1]]


class _Prefixed:
    """An Optuna trial whose suggestions have ``prefix`` before their names."""

    def __init__(self, trial: Any, prefix: str) -> None:
        self.trial, self.prefix = trial, prefix

    def __getattr__(self, method: str) -> Any:
        suggest = getattr(self.trial, method)
        return lambda name, *args, **kwargs: suggest(self.prefix + name, *args, **kwargs)


def _checked(weights: Sequence[float], count: int) -> list[float]:
    if isinstance(weights, str) or not isinstance(weights, Iterable):
        raise TypeError(f"weights must be a list with a number for each member, not {weights!r}")
    checked = [checks.within("a weight", weight) for weight in weights]
    if len(checked) != count:
        raise ValueError(f"there are {count} members and {len(checked)} weights: give one for each")
    if not any(checked):
        raise ValueError("every weight is 0: at least one must be above 0")
    return checked
