"""Recall against seconds: graphrec's defaults beside implicit's ALS, in one run.

ALS is tuned on validation at each width. Then all contenders fit train plus validation in turns,
each turn with another seed. graphrec's time is the whole call to ``fit``, with kernels compiled.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import graphrec as gr
from benchmarks.als import ALS
from benchmarks.results import Results, settings
from benchmarks.timing import once
from graphrec.experiments.search import climb

SETTINGS = settings("race")
METRICS = ["recall", "ndcg"]
#: ALS is validated on every fourth user, as its lists take longer than its iterations.
VALIDATED = slice(None, None, 4)
load = cache(gr.datasets.load)


def trial(data: str, choice: dict[str, Any], every: bool = False) -> list[float]:
    """The validation recall of ALS after its last iteration, or after ``every`` one."""

    def run() -> dict[str, Any]:
        train, val, _ = load(data)
        val = val.take(val.to_frame()["user"].isin(train.users.ids[VALIDATED]).to_numpy())
        als, scores = ALS(train, **choice), []

        def score(*_: Any) -> None:
            scores.append(gr.evaluate(als.lists(VALIDATED), val, 20, "recall")["recall@20"])

        als.fit(score) if every else score(als.fit())
        return {"validation": scores}

    key = {"data": data, "choice": choice, "every": every}
    return Results("race-search").once(key, run)["validation"]


@cache
def tuned(data: str, factors: int) -> dict[str, Any]:
    narrower = [width for width in SETTINGS["factors"] if width < factors]
    start = tuned(data, narrower[-1]) if narrower else None
    fixed = {"factors": factors, "iterations": SETTINGS["search_iterations"]}
    choice = climb(lambda point: trial(data, fixed | point)[0], SETTINGS["grid"], 2, start=start)
    scores = trial(data, fixed | choice | {"iterations": SETTINGS["iterations"]}, every=True)
    enough = next(n for n, score in enumerate(scores, 1) if score >= SETTINGS["near"] * max(scores))
    return fixed | choice | {"iterations": enough}


def scored(data: str, fit: Callable[[], Any], lists: Callable[[Any], Any]) -> dict[str, Any]:
    fitted, seconds = once(fit)
    return {"seconds": seconds} | dict(gr.evaluate(lists(fitted), load(data)[2], 20, METRICS))


def turn(data: str, seed: int) -> None:
    results, log = Results("race"), load(data)[0] + load(data)[1]

    def enter(contender: str, size: Any, run: Callable[[], dict[str, Any]]) -> None:
        results.once({"data": data, "contender": contender, "size": size, "seed": seed}, run)

    def als(choice: dict[str, Any]) -> dict[str, Any]:
        return {"choice": choice} | scored(data, ALS(log, seed, **choice).fit, ALS.lists)

    def ours(model: gr.Model, limit: float | None = None) -> dict[str, Any]:
        gr.fit(model, gr.datasets.synthetic(300), epochs=1, draws=192, device="cpu")  # to compile
        fit = partial(gr.fit, model, log, seed=seed, time_limit=limit, device="cpu")
        return scored(data, fit, lambda rec: rec)

    for factors in SETTINGS["factors"]:
        enter("ALS", factors, partial(als, tuned(data, factors)))
    widest = results.rows(data=data, contender="ALS", size=SETTINGS["factors"][-1])
    seconds = statistics.median(row["seconds"] for row in widest)
    for share in SETTINGS["limits"]:
        enter("MF", share, partial(ours, gr.MF(), share * seconds))
    enter("MF", None, partial(ours, gr.MF()))
    enter("AttentiveGCN", None, partial(ours, gr.AttentiveGCN()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", choices=SETTINGS["data"], default=SETTINGS["data"])
    parser.add_argument("--seeds", type=int, default=3, help="0 tunes ALS and times nothing")
    options = parser.parse_args()
    for data in options.data:
        print(data, tuned(data, SETTINGS["factors"][-1]))
        for seed in range(options.seeds):
            turn(data, seed)


if __name__ == "__main__":
    main()
