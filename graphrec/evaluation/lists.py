"""Recommendation lists as flat arrays, from a recommender or from a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from graphrec.data import Interactions, Vocabulary, columns
from graphrec.data.arrays import contains, distinct, first_occurrences, run_starts, stable_order

if TYPE_CHECKING:
    from graphrec.serving import Recommender


@dataclass(frozen=True, eq=False)
class Lists:
    """The entries of the lists of a test log's users, sorted by user and rank.

    Attributes:
        people: Each entry's user, by number in the test log.
        items: Each entry's item, by number in ``catalogue``.
        ranks: Each entry's rank, from 1.
        catalogue: All items that could have been listed.
        served: A mask of the test log's users that are to be scored.
        counts: Counts for the :class:`Report`.
    """

    people: np.ndarray
    items: np.ndarray
    ranks: np.ndarray
    catalogue: Vocabulary
    served: np.ndarray
    counts: dict[str, int] = field(default_factory=dict)


def from_recommender(
    rec: "Recommender", test: Interactions, depth: int, exclude_seen: bool
) -> Lists:
    """The top ``depth`` for each test user who has a history."""
    import torch

    users = rec.users.numbers(test.users)
    served = (users >= 0) & (rec.histories.lengths.numpy()[users] > 0)
    _require_shared(served.any(), test, rec.users, "has a history in the model")
    known = torch.from_numpy(users[served])
    items = rec.items.numbers(test.items)
    counts = {"cold_users": int((~served).sum()), "cold_items": int((items < 0).sum())}

    if exclude_seen:
        histories, width = rec.histories.select(known), len(rec.items)
        seen = np.flatnonzero(served)[histories.rows.numpy()] * width + histories.values.numpy()
        true = items[test.item_numbers]
        possible = served[test.user_numbers] & (true >= 0)
        targets = distinct((test.user_numbers * width + true)[possible])
        hidden = contains(np.sort(seen), targets)
        if len(hidden) and hidden.all():
            raise ValueError(
                "every pair of this log is hidden, as it is already in its user's history: "
                "evaluate on rows that fit has not seen (validation scores are in rec.history), "
                "or pass exclude_seen=False to score repeats"
            )
        counts["seen_targets"] = int(hidden.sum())

    ranked = rec.rank(known, depth, exclude_seen=exclude_seen).items.numpy()
    rows, places = (ranked >= 0).nonzero()
    people = np.flatnonzero(served)[rows]
    return Lists(people, ranked[rows, places], places + 1, rec.items, served, counts)


def from_frame(frame: pd.DataFrame, test: Interactions, depth: int) -> Lists:
    """The entries of ``frame`` down to rank ``depth``. Its catalogue includes the test items."""
    names = list(frame.columns)
    for name in ("user", "item", "rank"):
        if len(columns.named(names, name)) != 1:
            raise ValueError(f"lists need one column each of user, item and rank, and have {names}")
    user, item, rank = (frame.iloc[:, columns.named(names, n)[0]] for n in ("user", "item", "rank"))

    ranks = pd.to_numeric(rank, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (wrong := ~((ranks >= 1) & (ranks == ranks.round()))).any():
        raise ValueError(f"a rank must be a whole number from 1, not {rank[wrong].iloc[0]}")
    users, people = Vocabulary.encode(user)
    listed, items = Vocabulary.encode(item)
    if (people < 0).any() or (items < 0).any():
        raise ValueError("some rows of the lists have no user or no item: drop them first")
    people = test.users.numbers(users)[people]
    _require_shared((people >= 0).any(), test, users, "has a list")

    rows = np.flatnonzero((people >= 0) & (ranks <= depth))
    people, items, ranks = people[rows], items[rows], ranks[rows].astype(np.int64)
    slots = people * ranks.max(initial=0) + ranks
    order = stable_order(slots)
    if len(tied := order[~run_starts(slots[order])]):
        raise ValueError(
            f"user {test.users.ids[people[tied[0]]]} has two items at rank {ranks[tied[0]]}: "
            'give each its own, as groupby("user").rank(method="first") does'
        )
    # An item that is listed twice can hit only once.
    order = order[first_occurrences((people * len(listed) + items)[order])]
    catalogue = listed.union(test.items)
    items = catalogue.numbers(listed)[items[order]]
    return Lists(people[order], items, ranks[order], catalogue, np.ones(test.num_users, dtype=bool))


def _require_shared(shared: np.bool_, test: Interactions, users: Vocabulary, what: str) -> None:
    if not shared:
        raise ValueError(
            f"no user of the test log {what}: check that both use the same IDs "
            f"({test.users.ids[:3].tolist()} against {users.ids[:3].tolist()})"
        )
