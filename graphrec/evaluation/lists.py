"""Recommendation lists as flat arrays, from a recommender or from a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import Interactions, Vocabulary, arrays, columns
from graphrec.evaluation import leaks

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
    rec: "Recommender", test: Interactions, depth: int, exclude_seen: bool | None
) -> Lists:
    """The top ``depth`` for each test user who has a history."""
    import torch

    users = rec.users.numbers(test.users)
    served = (users >= 0) & (rec.histories.lengths.numpy()[users] > 0)
    _require_shared(served.any(), test, rec.users, "has a history in the model")
    known = torch.from_numpy(users[served])
    items = rec.items.numbers(test.items)
    counts = {"cold_users": int((~served).sum()), "cold_items": int((items < 0).sum())}

    leaks.require_unseen(rec, test)
    if (histories := rec._engine.query(known).hiding(exclude_seen)) is not None:
        width = len(rec.items)
        seen = np.flatnonzero(served)[histories.rows.numpy()] * width + histories.values.numpy()
        true = items[test.item_numbers]
        possible = served[test.user_numbers] & (true >= 0)
        targets = arrays.distinct((test.user_numbers * width + true)[possible])
        hidden = arrays.contains(np.sort(seen), targets)
        if len(hidden) and hidden.all() and rec.task.hides_seen(exclude_seen):
            raise ValueError(
                "every pair of this log is hidden, as it is already in its user's history: "
                "evaluate on rows that fit has not seen (validation scores are in rec.history), "
                f"or pass {_including_seen()} to score repeats"
            )
        counts["seen_targets"] = int(hidden.sum())

    ranked = rec.rank(known, depth, exclude_seen=exclude_seen).items.numpy()
    rows, places = (ranked >= 0).nonzero()
    people = np.flatnonzero(served)[rows]
    return Lists(people, ranked[rows, places], places + 1, rec.items, served, counts)


def _including_seen() -> str:
    return "--include-seen" if checks.on_command_line else "exclude_seen=False"


def from_frame(frame: pd.DataFrame, test: Interactions, depth: int) -> Lists:
    """The entries of ``frame`` down to rank ``depth``. Its catalogue includes the test items."""
    names = list(frame.columns)
    for name in ("user", "item", "rank"):
        if len(columns.named(names, name)) != 1:
            raise ValueError(f"lists need one column each of user, item and rank, and have {names}")
    user, item, rank = (frame.iloc[:, columns.named(names, n)[0]] for n in ("user", "item", "rank"))

    ranks = _ranks(rank)
    users, people = Vocabulary.encode(user)
    listed, items = Vocabulary.encode(item)
    if (people < 0).any() or (items < 0).any():
        raise ValueError("some rows of the lists have no user or no item: drop them first")
    numbers = test.users.numbers(users)
    _require_shared((numbers >= 0).any(), test, users, "has a list")
    catalogue = listed.union(test.items)
    people = arrays.relabel(people, numbers)
    items = arrays.relabel(items, catalogue.numbers(listed))

    people, items, ranks = _only((people >= 0) & (ranks <= depth), people, items, ranks)
    slots = arrays.pair_keys(people, ranks, int(ranks.max(initial=0)) + 1)
    if not (slots[1:] > slots[:-1]).all():
        order, starts = arrays.sort_runs(slots)
        if len(tied := order[~starts]):
            raise ValueError(
                f"user {test.users.ids[people[tied[0]]]} has two items at rank {ranks[tied[0]]}: "
                'give each its own, as groupby("user").rank(method="first") does'
            )
        people, items, ranks = people[order], items[order], ranks[order]
    # An item that is listed twice can hit only once.
    first = np.empty(len(items), dtype=bool)
    for _, block in arrays.group_blocks(np.bincount(people)):
        first[block] = arrays.first_occurrences(people[block] * len(catalogue) + items[block])
    people, items, ranks = _only(first, people, items, ranks)
    return Lists(people, items, ranks, catalogue, np.ones(test.num_users, dtype=bool))


def _ranks(column: pd.Series) -> np.ndarray:
    """``column`` as ``int64``, if all of it is whole numbers from 1."""
    if column.dtype == np.int64 and (column >= 1).all():
        return column.to_numpy()
    ranks = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (wrong := ~((ranks >= 1) & (ranks == ranks.round()))).any():
        raise ValueError(f"a rank must be a whole number from 1, not {column[wrong].iloc[0]}")
    return ranks.clip(max=2**62).astype(np.int64)


def _only(kept: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    return list(columns) if kept.all() else arrays.select(kept, *columns)


def _require_shared(shared: np.bool_, test: Interactions, users: Vocabulary, what: str) -> None:
    if not shared:
        raise ValueError(
            f"no user of the test log {what}: check that both use the same IDs "
            f"({test.users.ids[:3].tolist()} against {users.ids[:3].tolist()})"
        )
