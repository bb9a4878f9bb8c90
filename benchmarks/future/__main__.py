"""``auto`` beside tuned rules, tuned ALS and RecTools' two-stage model, on a log's last tenth."""

import argparse
import json
import math
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import graphrec as gr
from benchmarks import timing
from benchmarks.future.protocol import Window, load
from benchmarks.future.rules import BASELINES, History
from benchmarks.results import Results, settings
from benchmarks.search import Choice
from graphrec.experiments.search import climb

Row = dict[str, Any]

SETTINGS = settings("future")
TASKS, GRIDS, K = SETTINGS["tasks"], SETTINGS["grids"], 20
CONTENDERS = [*BASELINES, "rectools", "auto", "auto-half"]
#: ALS gets twice the factors, at four times the cost, only for this share of its score.
WORTH_DOUBLING = 0.003


def judge(lists: pd.DataFrame, window: Window) -> Row:
    return dict(gr.evaluate(lists, gr.Interactions(window.truth), K, ["recall", "ndcg"]))


def judging(name: str, window: Window, unit: pd.Timedelta) -> Callable[[Choice], Row]:
    """A function from the settings of a baseline to its scores in ``window``."""
    (user, users), (item, items) = (pd.factorize(window.past[key]) for key in ("user", "item"))
    history, asked = History(user, item, window.past["time"], unit), users.get_indexer(window.users)

    def scores(choice: Choice) -> Row:
        top, values = history.top(BASELINES[name](history, **choice), asked, K, window.repeats)
        rows, places = np.isfinite(values).nonzero()
        lists = {"user": users[asked[rows]], "item": items[top[rows, places]], "rank": places + 1}
        return judge(pd.DataFrame(lists), window)

    return scores


def tuned(name: str, data: str, test: Window) -> Row:
    """Each trial is stored, so a search resumes. That is why it is not timed."""
    validation, grid, tried = test.before(), GRIDS[name], []
    unit = test.time - validation.time
    trial = judging(name, validation, unit)

    def score(choice: Choice) -> float:
        key = {"data": data, "contender": name, "choice": choice}
        tried.append(Results("future-search").once(key, partial(trial, choice)))
        return tried[-1]["ndcg@20"] / choice.get("factors", 1) ** math.log2(1 + WORTH_DOUBLING)

    if len(grid) == 1:
        choice = max(({key: value} for key in grid for value in grid[key]), key=score)
    else:
        choice = climb(score, grid, rounds=3)
    best = next(row["ndcg@20"] for row in tried if row["choice"] == choice)
    notes = {"choice": choice, "trials": len(tried), "validation": best}
    return judging(name, test, unit)(choice) | notes | {"unit_days": unit / pd.Timedelta("1D")}


def rectools(test: Window) -> Row:
    (user, users), (item, items) = (pd.factorize(test.past[key]) for key in ("user", "item"))
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        timing.prepare(torch.get_num_threads())
        rows, asked = str(Path(folder, "rows.npz")), users.get_indexer(test.users)
        np.savez(rows, user=user, item=item, time=test.past["time"], asked=asked)
        options = {"repeats": test.repeats, "threads": torch.get_num_threads()}
        row = timing.fresh(
            "peers.rectools_ranker.run", rows=rows, **options, **SETTINGS["rectools"]
        )
    lists = pd.DataFrame(row.pop("lists"))
    return judge(lists.assign(user=users[lists["user"]], item=items[lists["item"]]), test) | row


def automatic(test: Window, **options: Any) -> Row:
    past = gr.Interactions(test.past, time="time")
    rec, fitting = timing.once(lambda: gr.auto(past, repeats=test.repeats, **options))
    lists, listing = timing.once(lambda: rec.recommend(test.users, k=K))
    chosen = rec.trials.dropna(subset="weight")[["model", "settings", "weight"]]
    notes = {"choice": json.loads(chosen.to_json(orient="records")), "printed": str(rec)}
    notes |= {"trials": int(rec.trials["score"].count()), "own_score": rec.score}
    return judge(lists, test) | {"fit_seconds": fitting, "list_seconds": listing} | options | notes


def half_budget(data: str, *stores: Results) -> float:
    """Half of RecTools' fitting time, from the first store that has one."""
    for store in stores:
        if rows := store.rows(data=data, contender="rectools"):
            return rows[-1]["fit_seconds"] / 2
    raise SystemExit(f"auto-half needs RecTools' time: run --contenders rectools --data {data}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seeds", type=int, default=3, help="runs of auto and of auto-half")
    parser.add_argument(
        "--earlier", action="store_true", help="drop the last tenth first, and store nothing"
    )
    options, stored = parser.parse_args(), Results("future")
    if options.earlier:
        os.environ["GRAPHREC_RESULTS"] = tempfile.mkdtemp()
    results = Results("future")
    for data in options.data:
        log, repeats = load(TASKS[data]["file"]), TASKS[data]["repeats"]
        test = Window.last(Window.last(log, repeats).past if options.earlier else log, repeats)
        for name in options.contenders:
            key = {"data": data, "contender": name}
            if name == "rectools":
                results.once(key, partial(rectools, test))
            elif name not in BASELINES:
                more = {"budget": half_budget(data, results, stored)} if name == "auto-half" else {}
                for seed in range(options.seeds):
                    results.once(key | {"seed": seed}, partial(automatic, test, seed=seed, **more))
            elif repeats or name != "buy-again":
                results.once(key, partial(tuned, name, data, test))
    if rows := results.rows():
        print(pd.DataFrame(rows).pivot_table("ndcg@20", "data", "contender").round(4).to_string())


if __name__ == "__main__":
    main()
