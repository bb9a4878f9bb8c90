"""What a recommender is for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from graphrec.data.ragged import Ragged


@dataclass(frozen=True)
class Task:
    """What counts as an answer: the same for negatives, validation, blends and lists.

    Attributes:
        repeats: Whether an item that a user has had can be the answer.
    """

    repeats: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.repeats, bool | np.bool_):
            raise TypeError(f"repeats must be True or False, not {self.repeats!r}")
        object.__setattr__(self, "repeats", bool(self.repeats))

    def hidden(self, histories: "Ragged", exclude_seen: bool | None = None) -> "Ragged | None":
        """What to leave out of the lists of these people. ``exclude_seen`` overrides the task."""
        return histories if self.hides_seen(exclude_seen) else None

    def hides_seen(self, exclude_seen: bool | None = None) -> bool:
        """``exclude_seen``, or what the task makes of it where it is left out."""
        return not self.repeats if exclude_seen is None else bool(exclude_seen)
