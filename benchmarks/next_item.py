"""The SAMRec protocol: last item for test, the one before for validation, all items ranked.

The epoch and SAM's radius are chosen on validation. Finished runs are not repeated.
"""

import argparse
import itertools
import os
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import graphrec as gr
from benchmarks.future import protocol
from benchmarks.results import Results, settings
from graphrec.experiments.efficiency import fit_share

#: The protocol's own data sets. A row runs on these unless it names others.
REVIEWS = ["beauty", "sports", "toys", "yelp"]
DATA = [*REVIEWS, "ml-1m"]
SHARES = [0.2, 0.4, 0.6, 0.8, 1.0]
ROWS = settings("next_item")
METRIC = "ndcg@10"

Key = dict[str, Any]


@cache
def load(data: str) -> tuple[gr.Interactions, ...]:
    if data in REVIEWS:
        return gr.datasets.load(data)
    converted = Path(os.environ.get("GRAPHREC_DATA", "."), "ml-1m", "ratings.parquet").exists()
    frame = protocol.load(f"ml-1m/ratings.{'parquet' if converted else 'dat'}")
    return gr.split.leave_last_out(gr.Interactions(frame, time="time"))


def rows_on(data: str) -> list[str]:
    return [name for name, row in ROWS.items() if data in row.get("data", REVIEWS)]


def train_and_test(key: Key, device: str) -> dict[str, Any]:
    row, (train, val, test) = ROWS[key["row"]], load(key["data"])
    bare = {"attributes": False} if row["model"] == "SASRec" else {}  # as it is published
    model = getattr(gr, row["model"])(**row.get("settings", {}), **bare)
    arguments = row.get("fit", {}) | {"sam": key["rho"], "metric": METRIC, "device": device}
    rec = fit_share(model, train, val, key["share"], key["seed"], progress=False, **arguments)
    best = rec.history.loc[rec.history[METRIC].idxmax()]
    result = {"validation": best[METRIC], "epoch": int(best["epoch"])}
    result["epochs run"] = int(rec.history["epoch"].iloc[-1])
    result |= gr.evaluate(rec, test, 10, ["hr", "ndcg"])
    if key["data"] == "yelp":  # The only set in which a last item can repeat an earlier one.
        result["history shown"] = dict(gr.evaluate(rec, test, 10, ["hr", "ndcg"], False))
    if row.get("sharpness") and key["data"] == "beauty" and key["share"] == 1:
        result["sharpness"] = gr.sharpness(rec, train, batches=4)
    return result


def run(data: str, row: str, rho: float, seed: int, share: float, device: str) -> dict[str, Any]:
    key = {"data": data, "row": row, "rho": rho, "seed": seed, "share": share}
    return Results("next_item").once(key, partial(train_and_test, key, device), device)


def chosen_rho(row: str, device: str) -> float:
    if "rho" not in ROWS[row]:
        return 0.0
    trials = [run("beauty", row, rho, 0, 1.0, device) for rho in ROWS[row]["rho"]]
    return max(trials, key=lambda trial: trial["validation"])["rho"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument(
        "--shares", nargs="+", type=float, default=SHARES, help="of the users, for the curve's rows"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    cells = itertools.product(options.seeds, options.data, options.rows, options.shares)
    runs = [
        run(data, row, chosen_rho(row, options.device), seed, share, options.device)
        for seed, data, row, share in cells
        if row in rows_on(data) and (share == 1 or (data == "beauty" and ROWS[row].get("curve")))
    ]
    if not runs:
        parser.error("none of these rows runs on these data sets and shares")
    groups = pd.DataFrame(runs).groupby(["data", "row", "share"], sort=False)
    print(groups[["hr@10", METRIC]].agg(["mean", "sem", "count"]).round(4).to_string())


if __name__ == "__main__":
    main()
