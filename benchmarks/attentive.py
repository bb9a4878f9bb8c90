"""The attentive model on Gowalla: longer training, large-log mode, new users and explanations.

Every run trains on train plus validation with settings that were fixed beforehand.
"""

import argparse
import time
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import graphrec as gr
from benchmarks.results import Results, settings

RUNS = settings("attentive")
EXPLAINED_USERS = 500


@cache
def gowalla() -> tuple[gr.Interactions, gr.Interactions]:
    train, val, test = gr.datasets.load("gowalla")
    return train + val, test


@cache
def default(seed: int, device: str) -> gr.Recommender:
    return gr.fit(gr.AttentiveGCN(), gowalla()[0], seed=seed, device=device)


def accuracy(name: str, seed: int, device: str) -> dict[str, Any]:
    """Test scores and training time of one of the runs in the settings."""
    (train, test), arguments = gowalla(), dict(RUNS[name])
    model = getattr(gr, arguments.pop("model"))(**arguments.pop("settings", {}))
    if "softmax" in arguments:
        arguments["loss"] = gr.losses.Softmax(*arguments.pop("softmax"))
    start = time.perf_counter()
    rec = gr.fit(model, train, seed=seed, device=device, **arguments)
    times = {"fit_seconds": time.perf_counter() - start, "seconds": rec.history["seconds"].sum()}
    return dict(gr.evaluate(rec, test, metrics=["recall", "ndcg"])) | times


def new_users(seed: int, device: str) -> dict[str, Any]:
    """Recall of a tenth of the users when kept out of training, and when trained on."""
    train, test = gowalla()
    new = np.random.default_rng(seed).choice(train.users.ids, train.num_users // 10, replace=False)
    in_train, in_test = (log.to_frame()["user"].isin(new).to_numpy() for log in (train, test))
    without = gr.fit(gr.AttentiveGCN(), train.take(~in_train), seed=seed, device=device)
    lists = without.recommend_for(train.take(in_train), k=20)
    return {
        "folded_in": gr.evaluate(lists, test.take(in_test))["recall@20"],
        "trained_on": gr.evaluate(default(seed, device), test.take(in_test))["recall@20"],
    }


def explanations(seed: int, device: str) -> dict[str, Any]:
    """How often removing the top item of ``explain`` costs more score than removing another."""
    rec, random, wins = default(seed, device), np.random.default_rng(seed), []
    for user in random.choice(rec.users.ids, EXPLAINED_USERS, replace=False):
        item = random.choice(rec.recommend(user, k=20)["item"])
        own = rec.explain(user, item)["item"].to_numpy()
        histories = {"top": own[1:], "other": np.delete(own, random.integers(1, len(own)))}
        scores = rec.recommend_for(histories, k=1, allow=[item]).set_index("user")["score"]
        wins.append(scores["top"] < scores["other"])
    return {"share": np.mean(wins), "pairs": len(wins)}


def main() -> None:
    jobs = {name: partial(accuracy, name) for name in RUNS}
    jobs |= {"new users": new_users, "explanations": explanations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    for seed in range(options.seeds):
        for name in options.runs:
            run = partial(jobs[name], seed, options.device)
            Results("attentive").once({"run": name, "seed": seed}, run, options.device)


if __name__ == "__main__":
    main()
