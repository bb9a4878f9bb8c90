"""The three tables of the multi-task paper: baselines, multi-task baselines, and K = 1 to 4.

Every row takes the profile's start and its steps, on train plus validation, and reads test once.
With ``--validation`` it trains on train alone, and never reads test: that is how settings are
chosen. Finished runs are not repeated.
"""

import argparse
import math
from functools import cache, partial
from typing import Any

import pandas as pd
import torch

import graphrec as gr
from benchmarks.results import Results, settings

DATA = ["gowalla", "yelp2018", "yelp2018-first", "amazon-book"]
SETTINGS = settings("paper")
METRICS = ["recall@20", "ndcg@20", "ndcg_legacy@20"]
load = cache(gr.datasets.load)


def run(key: dict[str, Any], device: str, validating: bool) -> dict[str, Any]:
    row, profile = SETTINGS["rows"][key["row"]], SETTINGS["profiles"][key["profile"]]
    train, val, test = load(key["data"])
    train, held_out = (train, val) if validating else (train + val, test)
    model = getattr(gr, row["model"])(dim=profile["dim"], **row["settings"])
    model.pairwise_start = profile["start"]
    choice = {"lr": profile["lr"], "weight_decay": row["weight_decay"]}
    choice["batch_size"] = profile["batch_size"]
    choice["epochs"] = math.ceil(profile["steps"] / math.ceil(len(train) / profile["batch_size"]))
    rec = gr.fit(model, train, loss="bpr", large=False, seed=key["seed"], device=device, **choice)
    report = gr.evaluate(rec, held_out, k=20, metrics=["recall", "ndcg", "ndcg_legacy"])
    scores = {name: report[name] for name in METRICS}
    return scores | {"choice": choice, "seconds": rec.history["seconds"].sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", choices=SETTINGS["profiles"], default="quick")
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--rows", nargs="+", choices=SETTINGS["rows"], default=SETTINGS["rows"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    table, results = [], Results("paper_trials" if options.validation else "paper")
    for data in options.data:
        for row in options.rows:
            for seed in range(options.seeds):
                key = {"profile": options.profile, "data": data, "row": row, "seed": seed}
                one = partial(run, key, options.device, options.validation)
                published = SETTINGS["rows"][row]["published"].get(data)
                table.append(results.once(key, one, options.device) | {"paper": published})
    columns = ["data", "row", "seed", *METRICS, "paper"]
    print(pd.DataFrame(table)[columns].round(4).to_string(index=False))


if __name__ == "__main__":
    main()
