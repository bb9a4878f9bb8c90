"""Accuracy against the amount of training data."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import Interactions
from graphrec.evaluation import evaluate
from graphrec.experiments import runs
from graphrec.models import Model
from graphrec.models.composite import Entry
from graphrec.serving import Recommender
from graphrec.training import fit


def fit_share(
    model: Model,
    train: Interactions,
    val: Interactions | None,
    share: float,
    seed: int = 0,
    **arguments: Any,
) -> Recommender:
    """Fit to a random ``share`` of the users, then serve all users from their whole histories.

    For one ``seed``, each share holds the users of all smaller ones.
    """
    if checks.positive("share", share) > 1:
        raise ValueError(f"share must be at most 1, not {share}")
    order = np.random.default_rng(seed).permutation(train.num_users)
    chosen = train.users.take(order[: math.ceil(share * train.num_users)])
    logs = [train] if val is None else [train, val]
    parts = [log.take(log.to_frame()["user"].isin(chosen).to_numpy()) for log in logs]
    rec, whole = fit(model, *parts, seed=seed, **arguments), train if val is None else train + val
    rows = whole.to_frame()
    rest = (~rows["user"].isin(chosen) & rows["item"].isin(rec.items.ids)).to_numpy()
    return rec.update(whole.take(rest)) if rest.any() else rec


def data_efficiency(
    models: Iterable[Entry] | Mapping[str, Entry],
    split: tuple[Interactions, Interactions, Interactions],
    shares: Iterable[float] = (0.2, 0.4, 0.6, 0.8, 1.0),
    seeds: int | Iterable[int] = 3,
    k: int = 10,
    **arguments: Any,
) -> pd.DataFrame:
    """Test HR and NDCG when only a share of the users is trained on.

    Every test user is scored, from their whole history, so the training data is all that changes.

    Args:
        models, split, seeds, arguments: As in :func:`compare`.

    Returns:
        Columns ``model``, ``share``, ``seed``, ``metric`` and ``value``.
    """
    (train, val, test), shares, seeds, rows = runs.parts(split), list(shares), runs.seeds(seeds), []
    for number, (name, (model, own)) in enumerate(runs.named(models).items()):
        for share in shares:
            for seed in seeds:
                chosen = runs.arguments(arguments | own, seed, f"model-{number}-share-{share}")
                rec = fit_share(model, train, val, share, **chosen)
                report = evaluate(rec, test, k, ["hr", "ndcg"])
                rows += [(name, share, seed, metric, report[metric]) for metric in report]
    return pd.DataFrame(rows, columns=["model", "share", "seed", "metric", "value"])
