"""What a recommender is for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from graphrec.checks import option
from graphrec.data.interactions import Interactions
from graphrec.data.verdicts import Verdicts
from graphrec.data.vocabulary import folded, spelling

#: One kind of event, or several.
Target: TypeAlias = str | Iterable[str]


@dataclass(frozen=True)
class Task:
    """What counts as an answer: the same for negatives, validation, blends and lists.

    Attributes:
        repeats: Whether an item that a user has had can be the answer.
        target: The kinds of event that count as having an item; ``None`` for all. Rows of other
            kinds are evidence.
    """

    repeats: bool = False
    target: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.repeats, bool | np.bool_):
            raise TypeError(f"repeats must be True or False, not {self.repeats!r}")
        object.__setattr__(self, "repeats", bool(self.repeats))
        if self.target is not None:
            object.__setattr__(self, "target", _kinds(self.target))

    def checked(self, log: Interactions) -> "Task":
        """This task as ``log`` spells its kinds, if the log has something to learn it from."""
        task = self
        if self.target is not None:
            if not (kinds := {folded(name): name for name in log.kinds}):
                raise ValueError(
                    f"{option('target')} names kinds of event, and the log has none: "
                    f"set {option('kind')} to the column that holds them"
                )
            if missing := [name for name in self.target if folded(name) not in kinds]:
                raise ValueError(
                    f"the target {missing[0]!r} never occurs: the log's kinds are "
                    f"{', '.join(map(repr, log.kinds))}"
                )
            task = Task(self.repeats, [kinds[folded(name)] for name in self.target])
        if not task.answering(log).any():
            raise ValueError(
                f"no pair of the log is liked: check {option('liked')}, and that "
                f"{option('weight')} is negative only for returns"
            )
        return task

    def require_kinds(self, log: Interactions) -> None:
        """Raise if it cannot be told which of these new rows are of a target kind."""
        if self.target is not None and len(log) and not log.kinds:
            raise ValueError(
                f"the target is {', '.join(self.target)}, and the new rows do not say which kind "
                f"they are: give them a column of kinds, and name it with {option('kind')}"
            )

    def hides_seen(self, exclude_seen: bool | None = None) -> bool:
        """``exclude_seen``, or what the task makes of it where it is left out."""
        return not self.repeats if exclude_seen is None else bool(exclude_seen)

    def answering(self, log: Interactions) -> np.ndarray:
        """A mask of the rows of ``log`` that are answers: of a target kind, and of a liked pair."""
        answers = np.ones(len(log), dtype=bool)
        if (signals := log._signals) is None:
            return answers
        if signals.weights is not None or signals.liked is not None:
            order = log.time_order()
            if verdicts := Verdicts.of(signals.take(order), log.pair_keys()[order], self.target):
                answers[order] = verdicts.positive
        return answers if (aimed := signals.among(self.target)) is None else answers & aimed

    def answers(self, log: Interactions) -> Interactions:
        """The log of those rows."""
        return log if log._signals is None else log.take(self.answering(log))

    def had(self, log: Interactions) -> Interactions:
        """The rows of ``log`` that are of a target kind, liked or not."""
        aimed = log._signals and log._signals.among(self.target)
        return log if aimed is None else log.take(aimed)


def _kinds(target: Any) -> tuple[str, ...]:
    several = isinstance(target, Iterable) and not isinstance(target, str)
    kinds = list(target) if several else [target]
    if not kinds or not all(isinstance(one, str | int | np.integer) for one in kinds):
        raise TypeError(f"target must be a kind of event or a list of them, not {target!r}")
    return tuple(sorted({str(spelling(one)).strip() for one in kinds}))
