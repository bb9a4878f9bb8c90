"""The logs, as frames of ``user``, ``item`` and ``time``, and how they are cut."""

import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import pandas as pd

COLUMNS = ["user", "item", "time"]


def load(file: str) -> pd.DataFrame:
    """The log ``file`` under ``GRAPHREC_DATA``, in the order of time."""
    path = Path(os.environ.get("GRAPHREC_DATA", "."), file)
    if not path.exists():
        raise SystemExit(f"{path} is missing: benchmarks/README.md says where to get it")
    if path.suffix == ".dat":  # user::item::rating::time
        log = pd.read_csv(path, sep=":", usecols=[0, 2, 6], header=None).set_axis(COLUMNS, axis=1)
        log["time"] = pd.to_datetime(log["time"], unit="s")
    else:
        names = {"household_id": "user", "product_id": "item", "transaction_timestamp": "time"}
        log = pd.read_parquet(path).rename(columns=names)
        log = log[log["kind"] == "purchase"] if "kind" in log else log
    return log[COLUMNS].sort_values("time", kind="stable", ignore_index=True)


@dataclass(frozen=True)
class Window:
    """The rows before a time, and the distinct later pairs that a contender should find."""

    past: pd.DataFrame
    truth: pd.DataFrame
    time: pd.Timestamp
    repeats: bool

    @classmethod
    def last(cls, log: pd.DataFrame, repeats: bool, share: Fraction = Fraction(1, 10)) -> "Window":
        """Cut at the time of the row with ``share`` of the log to come. Equal times stay together.

        Users with no history are left out. Items with none stay, and are misses.
        """
        time = log["time"].iloc[int(len(log) * (1 - share))]
        past, later = log[log["time"] < time], log[log["time"] >= time]
        truth = later.loc[later["user"].isin(past["user"]), ["user", "item"]].drop_duplicates()
        if not repeats:
            had = pd.MultiIndex.from_frame(past[["user", "item"]])
            truth = truth[~pd.MultiIndex.from_frame(truth).isin(had)]
        return cls(past, truth, time, repeats)

    def before(self) -> "Window":
        """The window of as many rows that ends where this one starts."""
        return self.last(self.past, self.repeats, Fraction(1, 9))

    @property
    def users(self) -> pd.Index:
        return pd.Index(self.truth["user"].unique())
