"""Scoring lists against a held-out log."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import Interactions
from graphrec.data.arrays import blocks, contains, distinct, run_starts
from graphrec.data.interactions import require_rows
from graphrec.data.task import Target, Task
from graphrec.evaluation.lists import Lists, from_frame, from_recommender
from graphrec.evaluation.metrics import DEFAULT, PER_USER, Hits, check_names, depth
from graphrec.evaluation.report import Report

if TYPE_CHECKING:
    from graphrec.serving import Recommender


def evaluate(
    rec_or_lists: "Recommender | pd.DataFrame",
    test: Interactions,
    k: int | Iterable[int] = 20,
    metrics: str | Iterable[str] | None = None,
    exclude_seen: bool | None = None,
    *,
    target: Target | None = None,
) -> Report:
    """Score a recommender, or lists from anywhere, against each user's distinct items in ``test``.

    A recommender ranks all its items. Users with no history are left out and counted, and a true
    item that it does not know is a miss. With given lists, a user who has none scores 0.

    Args:
        rec_or_lists: A :class:`Recommender`, or a DataFrame of ``user``, ``item`` and ``rank``
            (from 1).
        test: The held-out log.
        k: One cut-off or several.
        metrics: Any of ``recall``, ``ndcg``, ``hr``, ``precision``, ``mrr``, ``map``,
            ``coverage`` and ``ndcg_legacy``; by default all but the last.
        exclude_seen: Whether a recommender hides each user's history; by default, unless it
            was fitted with ``repeats=True``. Given lists are scored as they are.
        target: The kinds of event that are hits; by default the recommender's, or all. A pair that
            is had but not liked in ``test`` is never one.
    """
    require_rows(test, "the test log")
    test = answers(test, rec_or_lists, target)
    cutoffs = [checks.whole("k", one) for one in _several("k", k)]
    names = _several("metrics", DEFAULT if metrics is None else metrics)
    check_names(names, [*PER_USER, "coverage"])
    lists = _lists(rec_or_lists, test, depth(names, max(cutoffs)), exclude_seen)
    hits = _hits(lists, test)

    scores, per_user = {}, {}
    for cutoff in cutoffs:
        for name in names:
            label = f"{name}@{cutoff}"
            if name == "coverage":
                scores[label] = _coverage(lists, cutoff)
            else:
                per_user[label] = PER_USER[name](hits, cutoff)[lists.served]
                scores[label] = float(per_user[label].mean())
    frame = pd.DataFrame(per_user, index=test.users.ids[lists.served].rename("user"))
    unlisted = len(frame) - int(run_starts(lists.people).sum())
    return Report(scores, frame, unlisted_users=unlisted, **lists.counts)


def answers(test: Interactions, source: object, target: Target | None = None) -> Interactions:
    """The rows of ``test`` that are hits for ``target``, or for that of the recommender ``source``.

    A test log without kinds is taken to hold only rows of a recommender's target.
    """
    if target is None and test.kinds and not isinstance(source, pd.DataFrame):
        # A short test log may well lack some of the kinds, but not all.
        target, present = getattr(source, "target", None), set(map(str.casefold, test.kinds))
        target = [kind for kind in target or () if kind.casefold() in present] or target
    return Task(target=target).checked(test).answers(test)


def _several(name: str, value: object) -> list:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise ValueError(f"{name} is empty: give at least one")
    return values


def _lists(source: object, test: Interactions, depth: int, exclude_seen: bool | None) -> Lists:
    if isinstance(source, pd.DataFrame):
        return from_frame(source, test, depth)
    from graphrec.serving import Recommender  # scoring given lists does not need torch

    if not isinstance(source, Recommender):
        raise TypeError(
            "evaluate takes what fit returns, or a DataFrame of user, item and rank, "
            f"not {type(source).__name__}"
        )
    return from_recommender(source, test, depth, exclude_seen)


def _coverage(lists: Lists, k: int) -> float:
    shown = np.zeros(len(lists.catalogue), dtype=bool)
    for block in blocks(len(lists.items)):
        shown[lists.items[block][lists.ranks[block] <= k]] = True
    return float(shown.mean())


def _hits(lists: Lists, test: Interactions) -> Hits:
    truth = distinct(test.pair_keys())
    numbers, hit = test.items.numbers(lists.catalogue), np.empty(len(lists.items), dtype=bool)
    for block in blocks(len(hit)):
        items = numbers[lists.items[block]]
        hit[block] = (items >= 0) & contains(truth, lists.people[block] * test.num_items + items)
    wanted = np.diff(truth.searchsorted(np.arange(test.num_users + 1) * test.num_items))
    return Hits(lists.people[hit], lists.ranks[hit], wanted)
