"""The logs that have more than pairs, as frames, and how they are cut."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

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
