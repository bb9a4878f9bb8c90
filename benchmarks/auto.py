"""``auto`` beside tuned EASE and tuned implicit ALS, on top-n logs.

    python -m benchmarks.auto [--contenders auto ease als] [--data movielens] [--device cpu]

Each log is split 70/10/20 within each user, and loses its times, which only ``auto`` could use.
EASE and ALS are tuned on validation and refitted to train plus validation, which ``auto`` gets as
one log. The contenders may run at different times and on different machines.
"""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import graphrec as gr
from benchmarks.results import Results, settings
from benchmarks.timing import once
from graphrec.experiments.search import climb

SETTINGS = settings("auto")
METRICS = ["recall", "ndcg"]


def load(name: str) -> tuple[gr.Interactions, ...]:
    if name == "movielens":
        file = Path(os.environ.get("GRAPHREC_DATA", "."), "ml-latest-small", "ratings.csv")
        parts = [gr.read(file, user="userId", item="movieId")]
    else:
        parts = gr.datasets.load(name)
    pairs = pd.concat([part.to_frame()[["user", "item"]] for part in parts])
    return gr.split.per_user(gr.Interactions(pairs), val=0.1, test=0.2, seed=0)


def ease(log: gr.Interactions, choice: dict[str, Any], device: str) -> gr.Recommender:
    return gr.fit(gr.EASE(**choice), log, device=device)


def als(log: gr.Interactions, choice: dict[str, Any], device: str) -> pd.DataFrame:
    """implicit's top 20 for every user."""
    from benchmarks.als import ALS

    return ALS(log, **choice).fit().lists()


def tuned(name: str, data: str, train: gr.Interactions, val: gr.Interactions, device: str) -> Any:
    """Each trial is stored, so a search resumes. That is why it is not timed."""
    fit, tried = {"ease": ease, "als": als}[name], []

    def score(choice: dict[str, Any]) -> float:
        def trial() -> dict[str, float]:
            return dict(gr.evaluate(fit(train, choice, device), val, 20, "ndcg"))

        key = {"data": data, "contender": name, "choice": choice}
        tried.append(Results("auto-search").once(key, trial, device)["ndcg@20"])
        return tried[-1]

    start = SETTINGS["starts"][name].get(data, {})
    choice = climb(score, SETTINGS["grids"][name], rounds=1 if start else 3, start=start)
    notes = {"choice": choice, "trials": len(tried), "validation": max(tried)}
    return fit(train + val, choice, device), notes


def automatic(log: gr.Interactions, device: str) -> tuple[Any, dict]:
    rec, seconds = once(lambda: gr.auto(log, budget=SETTINGS["budget"], device=device))
    chosen = rec.trials.dropna(subset="weight")[["model", "settings", "weight"]]
    notes = {"choice": chosen.to_dict("records"), "trials": int(rec.trials["score"].count())}
    return rec, notes | {"validation": rec.score, "budget": SETTINGS["budget"], "seconds": seconds}


def run(contender: str, data: str, device: str) -> dict[str, Any]:
    train, val, test = load(data)
    if contender == "auto":
        result, notes = automatic(train + val, device)
    else:
        result, notes = tuned(contender, data, train, val, device)
    return dict(gr.evaluate(result, test, 20, METRICS)) | notes


def main() -> None:
    contenders = ["auto", "ease", "als"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--contenders", nargs="+", choices=contenders, default=contenders)
    parser.add_argument("--data", nargs="+", choices=SETTINGS["data"], default=SETTINGS["data"])
    parser.add_argument("--device", default="cpu", help="ALS always runs on the CPU")
    options = parser.parse_args()
    results = Results("auto")
    for data in options.data:
        for contender in options.contenders:
            device = "cpu" if contender == "als" else options.device
            key = {"data": data, "contender": contender}
            results.once(key, partial(run, contender, data, device), device)
    table = pd.DataFrame(results.rows()).pivot(index="data", columns="contender", values="ndcg@20")
    print(table.round(4))


if __name__ == "__main__":
    main()
