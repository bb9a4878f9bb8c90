"""The result of an evaluation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from graphrec.data import display

_NOTES = {
    "cold_users": "users with no history (left out)",
    "cold_items": "true items unknown to the model (misses)",
    "seen_targets": "true pairs hidden as already seen (misses)",
    "unlisted_users": "users with no list (scored 0)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """Scores by name, as in ``report["recall@20"]``, and counts of what could not be scored.

    Attributes:
        scores: The mean over users of each metric at each cut-off.
        per_user: One row for each user scored, indexed by ID; one column a score, but coverage.
        cold_users: Test users who have no history. They are left out.
        cold_items: Distinct test items that the model does not know. They count as misses.
        seen_targets: Test pairs that cannot be hit, as the item is in the user's history and
            hidden. They count as misses.
        unlisted_users: Users who were scored and had an empty list. They score 0.
    """

    scores: dict[str, float]
    per_user: pd.DataFrame
    cold_users: int = 0
    cold_items: int = 0
    seen_targets: int = 0
    unlisted_users: int = 0

    @property
    def num_users(self) -> int:
        """The number of users that the means are over."""
        return len(self.per_user)

    def __getitem__(self, name: str) -> float:
        if name not in self.scores:
            raise KeyError(
                f"no score {name!r} among {', '.join(self.scores)}: "
                "ask evaluate for it with k= and metrics="
            )
        return self.scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def notes(self) -> list[str]:
        """The counts that are not zero, in words."""
        counts = {"users scored": self.num_users}
        counts |= {words: getattr(self, name) for name, words in _NOTES.items()}
        return [f"{words}: {count:,}" for words, count in counts.items() if count]

    def __repr__(self) -> str:
        width = max(map(len, self.scores), default=0)
        lines = [f"{name:<{width}}  {score:.4f}" for name, score in self.scores.items()]
        return "\n".join(lines + self.notes())

    def _repr_html_(self) -> str:
        scores = {name: f"{score:.4f}" for name, score in self.scores.items()}
        return display.page(display.facts(scores), display.lines(self.notes()))
