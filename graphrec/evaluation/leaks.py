"""Refusing to score a recommender on rows that it has learned from."""

from typing import TYPE_CHECKING

from graphrec.data import Interactions
from graphrec.data.matching import are_known, has_moments, pairs_in, rows_in

if TYPE_CHECKING:
    from graphrec.serving import Recommender


def require_unseen(rec: "Recommender", test: Interactions) -> None:
    """Raise if ``rec`` is known to have seen rows of ``test`` that its lists would not hide."""
    if rec.inherited is None and not rec.repeats:
        return
    stored, known = rec.task.had(rec.to_log()), are_known(test, rec.users, rec.items)
    if rec.inherited is not None:
        seen = rows_in(test, rec.inherited)
        # Without times, a pair that is still in the history may well have happened again.
        if not has_moments(test, rec.inherited) and not seen[known].all():
            seen &= ~pairs_in(test, stored)
        if seen.any():
            raise ValueError(
                f"the warm_start that this model came from had seen {seen.sum():,} of the "
                f"{len(test):,} test rows, so their scores would mean nothing: start from a model "
                "that was fitted without them, or test on later rows"
            )
    # A split may part a few rows of one pair and time, but not most of them.
    if rec.repeats and has_moments(test, stored) and 2 * rows_in(test, stored).sum() > known.sum():
        raise ValueError(
            "most rows of this log are already in their users' histories, at the same time: "
            "evaluate on rows that fit has not seen (validation scores are in rec.history)"
        )
