"""How a model that is made of others has them fitted."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from graphrec.models.composite import Composite
from graphrec.training.holdout import Fold
from graphrec.training.learning import Fitted, learn, require_feasible
from graphrec.training.options import Options, Start, check_own


class Members:
    """Fits members, each with its own arguments, checkpoint and share of the time.

    Args:
        rounds: For how many whole fits of each member the time limit must do.
    """

    def __init__(self, model: Composite, fold: Fold, options: Options, rounds: float = 1) -> None:
        self.entries, self.options = model.entries(), options
        #: Whether each can hurry. A closed form takes the time that it takes.
        self.trains = []
        for member, own in self.entries:  # before any work, and again when its turn comes
            if not options.again:
                check_own(own)
            recipe = require_feasible(member, fold, options.changed(own))
            self.trains.append(recipe is not None or isinstance(member, Composite))
        self.work_left = rounds * sum(self.trains)

    def start(self, number: int) -> Start | None:
        """The member's part of the warm start."""
        old = self.options.start
        return old and old._replace(model=old.model.settings()["members"][number])

    def fit(
        self, number: int, fold: Fold, step: str, start: Start | None, length: float = 1.0
    ) -> Fitted:
        """Fit one member to ``fold``. ``step`` tells its fits apart."""
        (member, own), shared = self.entries[number], self.options
        options = replace(
            shared.within(length / max(self.work_left, length)),
            checkpoint=shared.folder(f"member-{number}-{step}"),
            start=start,
            length=length * shared.length,
        )
        self.work_left -= length * self.trains[number]
        fitted = learn(member, fold, options.changed(own))
        return replace(fitted, choice=(fitted.choice[0], own | fitted.choice[1]))


def joined_history(members: Sequence[Fitted]) -> pd.DataFrame:
    """The members' histories, each under its number and kind in a column ``member``."""
    histories = [
        member.history.assign(member=f"{number}: {type(member.model).__name__}")
        for number, member in enumerate(members)
    ]
    return pd.concat(histories, ignore_index=True)
