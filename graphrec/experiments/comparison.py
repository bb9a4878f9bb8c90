"""``compare``: several models and seeds in one table."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import Interactions
from graphrec.data.task import Target
from graphrec.evaluation import discovery, evaluate
from graphrec.evaluation.lists import from_recommender
from graphrec.evaluation.metrics import PER_USER, check_names, depth
from graphrec.evaluation.protocol import answers
from graphrec.experiments import runs
from graphrec.experiments.statistics import Estimate, holm
from graphrec.models.composite import Entry
from graphrec.serving import Recommender
from graphrec.training import fit

logger = logging.getLogger(__name__)

ACTIVITY = ("light users", "medium users", "heavy users")
POPULARITY = ("tail items", "middle items", "head items")
COLUMNS = ["model", "group", "metric", "mean", "low", "high", "seed_std", "runs", "users"]
COLUMNS += ["difference", "p_value"]

#: One run's values by group and metric: one for each user, or a single one for the run.
Values = dict[tuple[str, str], pd.Series]


def compare(
    models: Iterable[Entry] | Mapping[str, Entry],
    split: Sequence[Interactions] | Sequence[Sequence[Interactions]],
    seeds: int | Iterable[int] = 10,
    *,
    k: int = 20,
    metrics: str | Iterable[str] = ("recall", "ndcg"),
    baseline: str | None = None,
    repeats: bool | None = None,
    target: Target | None = None,
    exclude_seen: bool | None = None,
    **arguments: Any,
) -> pd.DataFrame:
    """Fit each model with each seed, and score it on the test part.

    Args:
        models: A list, or a dict by name. A model can come with its own arguments of ``fit``, as
            in ``(SASRec(), {"sam": 0.5})``.
        split: ``(train, val, test)``, or several of those, as ``split.rolling`` gives. A mean is
            then the mean over the windows, and a user who is in several still counts as one.
        seeds: How many, or which.
        metrics: As in ``evaluate``. Coverage and times are always there.
        baseline: The name of the model that the others are tested against; by default the first.
        repeats, target: As in ``fit``.
        arguments: Passed to every ``fit``. Under a ``checkpoint``, each run has its own folder.

    Returns:
        One row for each ``model``, ``group`` and ``metric``. The groups are ``all``, thirds of the
        users by training rows, and thirds of the training rows by their item's popularity. ``low``
        and ``high`` bound a 95% interval of ``mean`` that covers both the seeds and the sample of
        ``users``; ``seed_std`` is the deviation between ``runs`` alone. ``difference`` is from the
        baseline, ``p_value`` tests it paired by user, and ``p_holm`` is corrected for the number
        of models.
    """
    named, splits, seeds = runs.named(models), runs.windows(split), runs.seeds(seeds)
    arguments |= {"repeats": repeats, "target": target}
    k, names = checks.whole("k", k), [metrics] if isinstance(metrics, str) else list(metrics)
    check_names(names, [*PER_USER, "coverage", *discovery.METRICS])
    names = [name for name in names if name != "coverage"] or ["ndcg"]
    baseline = next(iter(named)) if baseline is None else baseline
    if baseline not in named:
        raise KeyError(f"no model is called {baseline!r}: choose from {', '.join(named)}")

    results: dict[str, list[Values]] = defaultdict(list)
    for number, (name, (model, own)) in enumerate(named.items()):
        for seed in seeds:
            windows = []
            for window, (train, val, test) in enumerate(splits):
                run = f"model-{number}" + (f"-window-{window}" if len(splits) > 1 else "")
                start = time.perf_counter()
                rec = fit(model, train, val, **runs.arguments(arguments | own, seed, run))
                seconds = {("all", "fit_seconds"): pd.Series([time.perf_counter() - start])}
                windows.append(_measure(rec, train, test, k, names, exclude_seen) | seconds)
                del rec
            results[name].append(values := _pooled(windows))
            means = (f"{m} {x.mean():.4g}" for (group, m), x in values.items() if group == "all")
            logger.info("%s, seed %d: %s", name, seed, ", ".join(means))
    return _table(results, baseline)


def _pooled(windows: list[Values]) -> Values:
    """One value a user, such that their mean is the mean of the windows' means.

    A user's value is that mean plus their deviations in each window, each scaled to its part in
    the mean. So the users' spread gives a standard error in which each is one cluster.
    """
    if len(windows) == 1:
        return windows[0]
    pooled = {}
    for key in dict.fromkeys(key for window in windows for key in window):
        frame = pd.concat(
            [window[key] for window in windows if key in window], axis=1, ignore_index=True
        )
        deviations = (frame - frame.mean()) * len(frame) / (frame.count() * frame.shape[1])
        pooled[key] = frame.mean().mean() + deviations.sum(axis=1)
    return pooled


def _measure(
    rec: Recommender,
    train: Interactions,
    test: Interactions,
    k: int,
    names: list[str],
    exclude_seen: bool | None,
) -> Values:
    """Rank once, and score those lists for every group."""
    test = answers(test, rec)
    start = time.perf_counter()
    found = from_recommender(rec, test, depth(names, k), exclude_seen)
    seconds = time.perf_counter() - start
    users, items = test.users.take(found.people), rec.items.take(found.items)
    lists = pd.DataFrame({"user": users, "item": items, "rank": found.ranks})

    values: Values = {}
    had = answers(rec.to_log(), rec) if discovery.METRICS.keys() & names else None
    for group, rows in _groups(train, test).items():
        part = test.take(rows & found.served[test.user_numbers])
        if len(part) and (part.users.numbers(test.users)[found.people] >= 0).any():
            scores = evaluate(lists, part, k, names, train=had).per_user
            values |= {(group, str(label)): column for label, column in scores.items()}
    coverage = len(np.unique(found.items[found.ranks <= k])) / len(rec.items)
    values["all", f"coverage@{k}"] = pd.Series([coverage])
    values["all", "rank_seconds"] = pd.Series([seconds])
    return values


def _groups(train: Interactions, test: Interactions) -> dict[str, np.ndarray]:
    """A mask of the test rows for each group. Equal counts share a group, so one may be empty."""
    groups = {"all": np.ones(len(test), dtype=bool)}
    activity, popularity = np.bincount(train.user_numbers), np.bincount(train.item_numbers)
    users = train.users.numbers(test.users)[test.user_numbers]
    items = train.items.numbers(test.items)[test.item_numbers]
    for labels, counts, numbers, population in (
        (ACTIVITY, activity, users, activity),
        (POPULARITY, popularity, items, popularity[train.item_numbers]),
    ):
        own = np.where(numbers < 0, 0, counts[numbers])
        third = np.searchsorted(np.quantile(population, [1 / 3, 2 / 3]), own)
        groups |= {label: third == number for number, label in enumerate(labels)}
    return groups


def _table(results: dict[str, list[Values]], baseline: str) -> pd.DataFrame:
    frames = {
        (name, *key): pd.concat([run[key] for run in own], axis=1, ignore_index=True)
        for name, own in results.items()
        for key in own[0]
    }
    rows = []
    for (name, group, metric), frame in frames.items():
        estimate, by_user = Estimate.of(frame.to_numpy().T), frame.index.name == "user"
        row = dict(
            zip(COLUMNS, (name, group, metric, estimate.mean, *estimate.interval()), strict=False)
        )
        row |= {"seed_std": frame.mean().std(), "runs": frame.shape[1]}
        row["users"] = len(frame) if by_user else None
        if by_user and name != baseline and (baseline, group, metric) in frames:
            change = Estimate.of((frame - frames[baseline, group, metric]).dropna().to_numpy().T)
            row |= {"difference": change.mean, "p_value": change.p_value()}
        rows.append(row)
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"users": "Int64", "p_value": float})
    families = table.groupby(["group", "metric"])["p_value"]
    table["p_holm"] = families.transform(lambda p_values: holm(p_values.to_numpy()))
    groups = {group: n for n, group in enumerate(("all", *ACTIVITY, *POPULARITY))}
    return table.sort_values("group", key=lambda g: g.map(groups), kind="stable", ignore_index=True)
