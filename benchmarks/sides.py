"""What the speed benchmarks share: their logs, and the row that sets graphrec beside its peers."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import graphrec as gr
from benchmarks.results import Results

Split = tuple[gr.Interactions, gr.Interactions, gr.Interactions]

#: Users, items and rows of the generated logs.
SHAPES = {
    "tiny": (300, 200, 5_000),
    "small": (700, 500, 12_000),
    "large": (15_000, 6_000, 400_000),
    "tenfold": (150_000, 60_000, 4_000_000),
    "hub": (40_000, 5_000, 160_000),
    "long": (40, 8_000, 120_000),
    "amazon-book-shape": (52_643, 91_599, 2_380_730),
    "400k-items": (100_000, 400_000, 4_000_000),
}

_SCRATCH = tempfile.TemporaryDirectory()


def generated(name: str) -> gr.Interactions:
    """A synthetic log. In ``hub``, one item has had every user and one user half of the items."""
    users, items, rows = SHAPES[name]
    log = gr.datasets.synthetic(num_users=users, num_items=items, num_interactions=rows, seed=11)
    if name != "hub":
        return log
    hubs = [{"user": log.users.ids, "item": items}, {"user": users, "item": log.items.ids[::2]}]
    frame = pd.concat(map(pd.DataFrame, hubs)).assign(time=log.times.min())
    return log + gr.Interactions(frame, time="time")


@cache
def split(name: str) -> Split:
    """Train, validation and test. Gowalla's train is the published one, with no validation."""
    if name in SHAPES:
        return gr.split.leave_last_out(generated(name))
    if name == "movielens":
        file = Path(os.environ.get("GRAPHREC_DATA", "."), "ml-latest-small", "ratings.csv")
        log = gr.read(file, user="userId", item="movieId", time="timestamp")
        return gr.split.per_user(log.k_core(5), val=0.1, test=0.2, seed=0)
    train, val, test = gr.datasets.load(name)
    train.attributes = val.attributes = None  # No peer is given them.
    return (train + val, val.take([]), test) if name == "gowalla" else (train, val, test)


@cache
def rows_file(name: str) -> str:
    """The split in a form that every peer reads: arrays ``user``, ``item``, ``time``, ``part``."""
    parts = split(name)
    whole = pd.concat([log.to_frame().assign(part=part) for part, log in enumerate(parts)])
    numbers = {key: pd.factorize(whole[key], sort=True)[0] for key in ("user", "item")}
    path = Path(_SCRATCH.name, f"{name}.npz")
    np.savez(path, **numbers, time=whole.get("time", whole["part"]), part=whole["part"])
    return str(path)


def compared(ours: dict[str, Any], peers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The fields of a row: ours, the fastest peer's, their ratio, and every peer's time."""
    row = {"runs": ours["runs"], "peer": None, "peer_seconds": None}
    row |= {f"ours_{key}": value for key, value in ours.items() if key != "runs"}
    if peers:
        best = min(peers, key=lambda name: peers[name]["seconds"])
        row |= {"peer": best} | {f"peer_{key}": value for key, value in peers[best].items()}
        row["speedup"] = row["peer_seconds"] / row["ours_seconds"]
        row["all_peers"] = {name: side["seconds"] for name, side in peers.items()}
    return row


def forget(results: Results, **key: Any) -> None:
    """Remove the stored rows that have the values in ``key``."""
    if stale := results.rows(**key):
        kept = (row for row in results.rows() if row not in stale)
        results.path.write_text("".join(json.dumps(row) + "\n" for row in kept))
