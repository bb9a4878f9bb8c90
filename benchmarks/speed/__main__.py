"""Each comparison runs graphrec and its peers one after the other, each in a fresh process."""

import json
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import graphrec as gr
from benchmarks import sides, timing
from benchmarks.results import Results
from benchmarks.sides import compared

Row = dict[str, Any]

PAPER = {"dim": 256, "attention_dim": 256, "residual": False}
LAYERED = {"dim": 64, "layers": 3}
#: Timed steps of a peer's whole form, and of a trimmed one.
RUNS = 4, 30


@cache
def _measured(function: str, arguments: str) -> Row:
    return timing.fresh(function, **json.loads(arguments))


def ours(function: str, log: str, **arguments: Any) -> Row:
    return _measured(f"speed.ours.{function}", json.dumps({"log": log} | arguments))


def peer(function: str, log: str, **arguments: Any) -> Row:
    return _measured(f"peers.{function}", json.dumps({"rows": sides.rows_file(log)} | arguments))


def forms(name: str, log: str, model: str, runs: tuple[int, int], **more: Any) -> dict[str, Row]:
    """A peer's step over the whole graph, and trimmed to what its batch needs in each way."""
    step = partial(peer, f"{name.lower()}.step", log, model=model, **more)
    found = {f"{name}, whole": step(form="whole", runs=runs[0])}
    # LightGCN has no dense product for bfloat16 to speed up.
    coarse = model != "LightGCN" and gr.ops.has_bfloat16(torch.device(more.get("device", "cpu")))
    for form in ["trimmed", "bagged"] if model == "AttentiveGCN" else ["trimmed"]:
        found[f"{name}, {form}"] = step(form=form, runs=runs[1])
        if coarse:
            found[f"{name}, {form}, bfloat16"] = step(form=form, runs=runs[1], bfloat16=True)
    return found


def lightgcn_epoch(log: str) -> dict[str, Row]:
    step = min(forms("PyG", log, "LightGCN", RUNS).values(), key=lambda side: side["seconds"])
    return {"PyG LightGCN, 1 epoch": timing.per_epoch(step, step["steps_per_epoch"])}


def default_fit(log: str) -> Row:
    return compared(ours("default_fit", log), {})


def chebycf(log: str) -> Row:
    return compared(ours("chebycf", log), lightgcn_epoch(log))


def movielens(log: str) -> Row:
    (train, val, test), als = sides.split(log), dict(peer("implicit.tuned", log))
    whole, numbers = train + val + test, np.array(als.pop("lists"))
    users, places = np.indices(numbers.shape).reshape(2, -1)
    lists = {"user": whole.users.take(users), "item": whole.items.take(numbers.ravel())}
    report = gr.evaluate(pd.DataFrame(lists | {"rank": places + 1}), test, 20, ["recall", "ndcg"])
    return compared(ours("default_fit", log), {"implicit ALS, tuned": als | dict(report)})


def attentive_step(log: str) -> Row:
    side = ours("step", log, model="AttentiveGCN", settings=PAPER, runs=20)
    return compared(side, forms("PyG", log, "AttentiveGCN", (1, 10)))


def attentive_step_gpu(log: str) -> Row:
    side = ours("step", log, model="AttentiveGCN", settings=PAPER, runs=300, device="cuda")
    return compared(side, forms("PyG", log, "AttentiveGCN", (50, 50), device="cuda"))


def baseline_step(model: str, settings: Row, log: str) -> Row:
    peers = forms("RecBole", log, model, RUNS)
    if model == "LightGCN":  # PyG ships neither NGCF nor GC-MC.
        peers |= forms("PyG", log, model, RUNS)
    return compared(ours("step", log, model=model, settings=settings, runs=40), peers)


def four_tasks(loss: str, log: str) -> Row:
    return compared(ours("four_tasks", log, loss=loss), {})


def _als_lists(who: str, log: str, **settings: Any) -> tuple[str, dict[str, Row]]:
    """The file of ALS's vectors, and implicit's time."""
    rows = sides.rows_file(log)
    vectors = str(Path(rows).with_suffix(".als.npz"))
    side = timing.fresh("peers.implicit.top20", rows=rows, vectors=vectors, who=who, **settings)
    return vectors, {"implicit": side}


def top20(who: str, log: str, **settings: Any) -> Row:
    vectors, peers = _als_lists(who, log, **settings)
    return compared(timing.fresh("speed.ours.top20", log=log, vectors=vectors, who=who), peers)


def top20_of_mf(log: str) -> Row:
    return compared(timing.fresh("speed.serving.everyone", log=log), _als_lists("all", log)[1])


def visitor(log: str) -> Row:
    both = timing.fresh("speed.serving.visitor", log=log)
    return compared(both["visitor"], {"A known user": both["known"]})


def start(log: str) -> Row:
    both = timing.fresh("speed.serving.start", log=log)
    return compared(both["ours"], {"`import torch`": both["torch"]})


def sasrec(part: str, log: str) -> Row:
    peers = {name: peer(f"{name.lower()}.sasrec", log)[part] for name in ("RecTools", "RecBole")}
    return compared(ours("sasrec", log)[part], peers)


def index(log: str) -> Row:
    saved = os.environ.get("GRAPHREC_INDEX_MODEL")
    both = ours("index", log, saved=saved and str(Path(saved).resolve()))
    return compared(both["indexed"], {"graphrec, exact": both["exact"]})


#: For each name: the log, the comparison, and the work in words.
COMPARISONS: dict[str, tuple[str, Callable[[str], Row], str]] = {
    "top20-all": ("gowalla", partial(top20, "all"), "Top 20 for all Gowalla users, 64 wide"),
    "top20-one": ("gowalla", partial(top20, "one"), "Top 20 for one Gowalla user, 64 wide"),
    "top20-one-256": (
        "gowalla",
        partial(top20, "one", factors=256, regularization=100, iterations=8),
        "Top 20 for one Gowalla user, 256 wide",
    ),
    "top20-all-mf": ("yelp2018", top20_of_mf, "Top 20 for all Yelp2018 users from MF, 64 wide"),
    "visitor": ("gowalla", visitor, "Top 20 for a visitor with five Gowalla items, 256 wide"),
    "start": ("gowalla", start, "Import, load and first list of the default model on Gowalla"),
    "attentive-step": ("gowalla", attentive_step, "Attentive BPR step on Gowalla, 256 wide"),
    "lightgcn-step": (
        "gowalla",
        partial(baseline_step, "LightGCN", LAYERED),
        "LightGCN step on Gowalla, 64 wide, 3 layers",
    ),
    "ngcf-step": (
        "gowalla",
        partial(baseline_step, "NGCF", LAYERED),
        "NGCF step on Gowalla, 64 wide, 3 layers",
    ),
    "gcmc-step": (
        "gowalla",
        partial(baseline_step, "GCMC", {"dim": 64, "layers": 1}),
        "GC-MC step on Gowalla, 64 wide, 1 layer",
    ),
    "sasrec-epoch": ("beauty", partial(sasrec, "epoch"), "SASRec epoch on Beauty, 64 wide"),
    "sasrec-all": ("beauty", partial(sasrec, "all"), "SASRec top 10 for all Beauty users"),
    "sasrec-one": ("beauty", partial(sasrec, "one"), "SASRec top 10 for one Beauty user"),
    "chebycf": ("gowalla", chebycf, "ChebyCF on Gowalla: fit, and top 20 for all users"),
    "movielens": ("movielens", movielens, "Default AttentiveGCN on MovieLens latest-small"),
    "four-tasks": (
        "amazon-book-shape",
        partial(four_tasks, "bpr"),
        "BPR step with K = 4, 256 wide, on a graph of Amazon-book's shape",
    ),
    "four-tasks-softmax": (
        "amazon-book-shape",
        partial(four_tasks, "softmax"),
        "Softmax step with K = 4, 256 wide, on a graph of Amazon-book's shape",
    ),
    "index": ("400k-items", index, "Approximate top 20 of 400,000 items for one user"),
    "gowalla-fit": ("gowalla", default_fit, "Default AttentiveGCN on Gowalla"),
    "attentive-step-gpu": (
        "gowalla",
        attentive_step_gpu,
        "Attentive BPR step on Gowalla, 256 wide, on a GPU",
    ),
}


def main() -> None:
    options = timing.options(__doc__, COMPARISONS)
    results = Results("speed")
    for name in options.names or [name for name in COMPARISONS if not name.endswith("gpu")]:
        log, compare, work = COMPARISONS[name]
        if options.again:
            sides.forget(results, name=name)
        run = partial(compare, "tiny" if options.tiny else log)
        results.once({"name": name, "work": work}, run, "cuda" if name.endswith("gpu") else "cpu")


if __name__ == "__main__":
    main()
