"""The SAMRec protocol: last item for test, the one before for validation, all items ranked.

The epoch and SAM's radius are chosen on validation. Finished runs are not repeated.
"""

import argparse
import itertools
from functools import cache, partial
from typing import Any

import pandas as pd
import torch
from scipy import stats

import graphrec as gr
from benchmarks.results import Results, settings
from graphrec.experiments.efficiency import fit_share

DATA = ["beauty", "sports", "toys", "yelp"]
SHARES = [0.2, 0.4, 0.6, 0.8, 1.0]
ROWS = settings("next_item")
METRIC = "ndcg@10"
load = cache(gr.datasets.load)


def train_and_test(key: dict[str, Any], device: str) -> dict[str, Any]:
    row, (train, val, test) = ROWS[key["row"]], load(key["data"])
    bare = {"attributes": False} if row["model"] == "SASRec" else {}  # as it is published
    model = getattr(gr, row["model"])(**row.get("settings", {}), **bare)
    arguments = row.get("fit", {}) | {"sam": key["rho"], "metric": METRIC, "device": device}
    rec = fit_share(model, train, val, key["share"], key["seed"], **arguments)
    best = rec.history.loc[rec.history[METRIC].idxmax()]
    result = {"validation": best[METRIC], "epoch": int(best["epoch"])}
    result |= gr.evaluate(rec, test, 10, ["hr", "ndcg"])
    if key["data"] == "yelp":  # The only set in which a last item can repeat an earlier one.
        result["history shown"] = dict(gr.evaluate(rec, test, 10, ["hr", "ndcg"], False))
    if row.get("sharpness") and key["data"] == "beauty" and key["share"] == 1:
        result["sharpness"] = gr.sharpness(rec, train, batches=4)
    return result | {"seconds": rec.history["seconds"].sum()}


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

    cells = itertools.product(options.data, options.rows, options.shares, options.seeds)
    runs = pd.DataFrame(
        run(data, row, chosen_rho(row, options.device), seed, share, options.device)
        for data, row, share, seed in cells
        if share == 1 or ROWS[row].get("curve")
    )

    def interval(values: pd.Series) -> float:
        """Half the width of the mean's 95% interval."""
        return stats.t.ppf(0.975, len(values) - 1) * values.sem()

    groups = runs.groupby(["data", "row", "share"], sort=False)[["hr@10", METRIC]]
    print(groups.agg(["mean", interval, "count"]).round(4).to_string())


if __name__ == "__main__":
    main()
