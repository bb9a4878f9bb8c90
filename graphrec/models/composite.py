"""What the models that are made of other models share."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from graphrec import ranking
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.added import Added
from graphrec.models.base import Model, Rest
from graphrec.models.objective import Recipe
from graphrec.ops.selection import Ties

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


class Scale(NamedTuple):
    """For each person: a member's best items, and the zero and unit of its scores."""

    best: Tensor
    zero: Tensor
    unit: Tensor

    @classmethod
    def of(
        cls, scores: Tensor, hidden: Ragged | None, ties: Ties | None = None, depth: int = DEPTH
    ) -> "Scale":
        """The scale of ``scores [people, items]``. With few items left, the last is the zero."""
        best = ranking.top_k(scores, depth, hidden, None, ties)
        listed = best.items >= 0
        top, count = best.scores.masked_fill(~listed, 0), listed.sum(1, keepdim=True).clamp(min=1)
        zero = top.gather(1, count - 1)
        head = top[:, :HEAD].sum(1, keepdim=True) / count.clamp(max=HEAD)
        largest = torch.maximum(scores.amax(1, keepdim=True), -scores.amin(1, keepdim=True))
        unit = torch.maximum(head - zero, RESOLUTION * largest)
        return cls(best.items, zero, unit.masked_fill(unit < 1e-30, 1))


class Composite(Model):
    """A model whose ``members`` are each fitted by themselves, with their own ``arguments``."""

    def __init__(self, members: Iterable[Entry]) -> None:
        super().__init__()
        if not isinstance(members, Iterable):
            raise TypeError(
                f"{type(self).__name__} takes a list of models, as in [EASE(), MF()], "
                f"not {members!r}"
            )
        entries = [unpack(member) for member in members]
        self.members: Any = nn.ModuleList(model for model, _ in entries)
        self.arguments = [arguments for _, arguments in entries]

    def entries(self) -> list[tuple[Model, dict[str, Any]]]:
        """Each member with its arguments."""
        return list(zip(self.members, self.arguments, strict=True))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"members": list(self.members) or None}

    @property
    def device(self) -> torch.device:
        return self.members[0].device if len(self.members) else super().device

    def altered(self, settings: Mapping[str, Any]) -> Self:
        return super().altered({"members": self.entries() or None} | dict(settings))

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        """The need of the largest member. Each is checked again when its turn comes."""
        return max(
            (
                member.memory(data, member.recipe(data, own.get("loss"), own.get("large")))
                for member, own in self.entries()
            ),
            default=(0, ""),
        )

    def search_space(self, trial: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """All the members' spaces at once, with each member's number before its names."""
        members = []
        for number, (member, own) in enumerate(self.entries()):
            settings, arguments = member.search_space(_Prefixed(trial, f"{number}."))
            members.append((member.altered(settings), arguments | own))
        return {"members": members} if members else {}, {}

    def build(self, sizes: Sizes) -> None:
        for member in self.members:
            member.build(sizes)

    def restore(self, state: dict[str, Tensor]) -> None:
        for number, member in enumerate(self.members):
            prefix = f"members.{number}."
            member.restore(
                {k.removeprefix(prefix): state[k] for k in state if k.startswith(prefix)}
            )

    def extended(self, added: Added) -> Self:
        return self._with(member.extended(added) for member in self.members)

    def keeping(self, rest: Rest) -> Self:
        return self._with(member.keeping(rest) for member in self.members)

    def enrol(self, query: Query) -> Self:
        return self._with(member.enrol(query) for member in self.members)

    def _with(self, members: Iterable[Model]) -> Self:
        twin = self.twin()
        twin.members = nn.ModuleList(members)
        return twin


class _Prefixed:
    """An Optuna trial whose suggestions have ``prefix`` before their names."""

    def __init__(self, trial: Any, prefix: str) -> None:
        self.trial, self.prefix = trial, prefix

    def __getattr__(self, method: str) -> Any:
        suggest = getattr(self.trial, method)
        return lambda name, *args, **kwargs: suggest(self.prefix + name, *args, **kwargs)
