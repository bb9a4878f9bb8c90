"""The logs that have more than pairs, and how they are cut."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import graphrec as gr

#: Each log's folder, and the free-text columns of its items.
DESCRIBED = {"beauty": ("beauty-extras", ["title"]), "citeulike": ("citeulike-t", ["text"])}


def table(folder: str, name: str) -> pd.DataFrame:
    path = Path(os.environ.get("GRAPHREC_DATA", "."), folder, f"{name}.parquet")
    if not path.exists():
        raise SystemExit(f"{path} is missing: benchmarks/README.md says where to get it")
    return pd.read_parquet(path)


def pairs(data: str) -> pd.DataFrame:
    return table(DESCRIBED[data][0], "events")[["user", "item"]]


def items(data: str) -> pd.DataFrame:
    return table(DESCRIBED[data][0], "items")


@dataclass(frozen=True)
class Arrival:
    """Rows of old items, the new items, and the rows that users with a history have of those."""

    past: pd.DataFrame
    new: np.ndarray
    truth: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, seed: int = 0) -> "Arrival":
        """Each item is new with a chance of one in five."""
        ids = np.unique(rows["item"])
        new = ids[np.random.default_rng(seed).random(ids.max() + 1)[ids] < 0.2]
        later = rows["item"].isin(new)
        return cls(rows[~later], new, rows[later & rows["user"].isin(rows["user"][~later])])

    def before(self) -> "Arrival":
        """The same among the old items, to choose settings on."""
        return self.of(self.past, seed=1)


def described(data: str, rows: pd.DataFrame, encoder: str | None = None) -> gr.Interactions:
    """The log of ``rows``, with all that is known about the items of ``data``."""
    log = gr.Interactions(rows)
    return log.with_attributes(items(data), text=DESCRIBED[data][1], encoder=encoder)


@dataclass(frozen=True)
class Task:
    """A log to fit, one to score on, and how: the arguments of ``fit`` and the cut-off."""

    train: gr.Interactions
    test: gr.Interactions
    arguments: dict[str, Any]
    k: int = 20

    def scores(self, rec: gr.Recommender) -> dict[str, float]:
        return dict(gr.evaluate(rec, self.test, self.k, ["recall", "hr", "ndcg"]))


@cache
def taobao(earlier: bool = False) -> Task:
    """The published test purchase of each user; or ``earlier``, a random training purchase."""
    rows = table("taobao", "events")
    held = (rows["split"] == "test").to_numpy()
    if earlier:
        rows = rows[~held]
        bought = rows[rows["kind"] == "buy"].sample(frac=1, random_state=0)
        held = rows.index.isin(bought.drop_duplicates("user").index)
    train, test = (gr.Interactions(rows[part], kind="kind") for part in (~held, held))
    return Task(train, test, {"target": "buy"}, k=10)


@cache
def beauty(earlier: bool = False) -> Task:
    """A random fifth of each user's items; or ``earlier``, a fifth of the rest."""
    train, _, test = gr.split.per_user(described("beauty", pairs("beauty")), val=0, test=0.2)
    if earlier:
        train, _, test = gr.split.per_user(train, val=0, test=0.2)
    return Task(train, test, {})


@cache
def retail(earlier: bool = False) -> Task:
    """The last tenth of the rows, with quantities, returns and titles; or the window before."""
    rows = table("online-retail", "events")
    log = gr.Interactions(rows, time="time", weight="quantity", kind="kind")
    log = log.with_attributes(table("online-retail", "items"), text="title")
    train, val, test = gr.split.by_time(log, val=0.1, test=0.1)
    parts = (train, val) if earlier else (train + val, test)
    return Task(*parts, {"target": "purchase", "repeats": True})


TASKS = {"taobao": taobao, "beauty": beauty, "retail": retail}
