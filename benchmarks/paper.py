"""The three tables of the multi-task paper: baselines, multi-task baselines, and K = 1 to 4.

Each row tries its weight decays on validation, trains the best setting again on train plus
validation for the best number of epochs, and reads test once. Finished runs are not repeated.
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
load = cache(gr.datasets.load)


def fit(key: dict[str, Any], device: str, *logs: gr.Interactions, **arguments: Any) -> Any:
    row, profile = SETTINGS["rows"][key["row"]], SETTINGS["profiles"][key["profile"]]
    model = getattr(gr, row["model"])(dim=profile["dim"], **row["settings"])
    shared = {"loss": "bpr", "batch_size": profile["batch_size"], "large": False}
    return gr.fit(model, *logs, seed=key["seed"], device=device, **shared, **arguments)


def trial(key: dict[str, Any], choice: dict[str, float], device: str) -> dict[str, Any]:
    train, val, _ = load(key["data"])
    profile = SETTINGS["profiles"][key["profile"]]
    epochs = math.ceil(profile["steps"] / math.ceil(len(train) / profile["batch_size"]))
    history = fit(key, device, train, val, epochs=epochs, metric="recall@20", **choice).history
    best = history.loc[history["recall@20"].idxmax()]
    return {"recall@20": best["recall@20"], "epochs": int(best["epoch"]), "of": epochs}


def final(key: dict[str, Any], device: str) -> dict[str, Any]:
    profile, decay = (
        SETTINGS["profiles"][key["profile"]],
        SETTINGS["rows"][key["row"]]["weight_decay"],
    )
    grid = [{"lr": profile["lr"], "weight_decay": decay * n} for n in profile["decay_factors"]]
    trials = [
        Results("paper_trials").once(
            key | {"choice": choice}, partial(trial, key, choice, device), device
        )
        for choice in grid
    ]
    best = max(trials, key=lambda run: run["recall@20"])
    train, val, test = load(key["data"])
    rec = fit(key, device, train + val, epochs=best["epochs"], **best["choice"])
    report = gr.evaluate(rec, test, k=20, metrics=["recall", "ndcg", "ndcg_legacy"])
    scores = {name: report[name] for name in ("recall@20", "ndcg@20", "ndcg_legacy@20")}
    chosen = {"choice": best["choice"], "epochs": best["epochs"]}
    return scores | chosen | {"seconds": rec.history["seconds"].sum()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", choices=SETTINGS["profiles"], default="quick")
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--rows", nargs="+", choices=SETTINGS["rows"], default=SETTINGS["rows"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    table = []
    for data in options.data:
        for row in options.rows:
            for seed in range(options.seeds):
                key = {"profile": options.profile, "data": data, "row": row, "seed": seed}
                run = partial(final, key, options.device)
                published = SETTINGS["rows"][row]["published"].get(data)
                table.append(Results("paper").once(key, run, options.device) | {"paper": published})
    columns = ["data", "row", "seed", "recall@20", "ndcg@20", "ndcg_legacy@20", "paper"]
    print(pd.DataFrame(table)[columns].round(4).to_string(index=False))


if __name__ == "__main__":
    main()
