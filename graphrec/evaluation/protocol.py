"""Scoring lists against a held-out log."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import Interactions
from graphrec.data.arrays import blocks, contains, distinct, run_starts
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import require_rows
from graphrec.data.task import Target, Task
from graphrec.evaluation import discovery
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
    train: Interactions | None = None,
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
            ``coverage``, ``novelty``, ``diversity`` and ``ndcg_legacy``; by default all but the
            last three.
        exclude_seen: Whether a recommender hides each user's history; by default, unless it
            was fitted with ``repeats=True``. Given lists are scored as they are.
        target: The kinds of event that are hits; by default the recommender's, or all. A pair that
            is had but not liked in ``test`` is never one.
        train: The rows by which ``novelty`` and ``diversity`` tell how well known items are, and
            how alike. By default those of the recommender.
    """
    require_rows(test, "the test log")
    rec_or_lists = as_pandas(rec_or_lists)
    test = answers(test, rec_or_lists, target)
    cutoffs = [checks.whole("k", one) for one in _several("k", k)]
    names = _several("metrics", DEFAULT if metrics is None else metrics)
    check_names(names, [*PER_USER, "coverage", *discovery.METRICS])
    lists = _lists(rec_or_lists, test, depth(names, max(cutoffs)), exclude_seen)
    hits = _hits(lists, test)
    measures = {name: partial(metric, hits) for name, metric in PER_USER.items()}
    if discovery.METRICS.keys() & names:
        had = discovery.Had.of(_earlier(rec_or_lists, train, target), lists)
        measures |= {name: partial(one, lists, had) for name, one in discovery.METRICS.items()}

    scores, per_user = {}, {}
    for cutoff in cutoffs:
        for name in names:
            label = f"{name}@{cutoff}"
            if name == "coverage":
                scores[label] = _coverage(lists, cutoff)
            else:
                per_user[label] = measures[name](cutoff)[lists.served]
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


def _earlier(source: Any, train: Interactions | None, target: Target | None) -> Interactions:
    """The answers among ``train``, or else among the rows of the recommender ``source``."""
    if train is None and isinstance(source, pd.DataFrame):
        raise ValueError(
            "novelty and diversity compare given lists with the rows that they were made from: "
            f"pass those as {checks.option('train')}"
        )
    train = source.to_log() if train is None else train
    require_rows(train, "train")
    return answers(train, source, target)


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
