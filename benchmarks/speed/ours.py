"""graphrec's side of each comparison. ``log`` is a name that ``sides.split`` knows."""

from dataclasses import replace
from itertools import chain, count, cycle
from typing import Any

import numpy as np
import pandas as pd
import torch

import graphrec as gr
from benchmarks import sides, timing
from graphrec.data.feedback import Feedback
from graphrec.models.vectors import VectorModel
from graphrec.training.step import Stepper


class Training:
    """What ``fit`` does to a model, taken apart so that a few of its steps can be timed."""

    def __init__(
        self, model: gr.Model, train: Any, loss: Any = None, device: str = "cpu", **changes
    ):
        self.model, self.train, self.device = model, train, device
        data = Feedback.from_log(train).to(device)
        recipe = replace(model.recipe(data, loss, None), **changes)
        model.build(data.sizes)
        with torch.no_grad():
            model.to(device).start(data, recipe)
        self.objective = model.objectives(data, recipe)[-1]

    def steps(self, runs: int) -> dict[str, Any]:
        self.model.train()
        batches = chain.from_iterable(map(self.objective.batches, count()))
        return timing.steps(Stepper(self.objective), batches, runs, self.device)

    @torch.no_grad()
    def finish(self) -> gr.Recommender:
        self.model.eval()
        self.objective.publish()
        return gr.Recommender.from_logs(self.model, self.train, history=pd.DataFrame())


def step(log: str, model: str, settings: dict, runs: int, device: str = "cpu") -> dict[str, Any]:
    """A BPR step on the whole graph, with batches of 2,048."""
    model, train = getattr(gr, model)(**settings), sides.split(log)[0]
    result = Training(model, train, "bpr", device, batch_size=2048, large=False).steps(runs)
    return result | {"gib": timing.peak_gib(device)}


def four_tasks(log: str, loss: str) -> dict[str, Any]:
    """Two steps with K = 4 on the whole graph, then the vectors that serve."""
    training = Training(gr.AttentiveGCN(tasks=4), sides.generated(log), loss, large=False)
    result = training.steps(1)
    training.finish()
    return result | {"gib": timing.peak_gib()}


def _warm_up(model: gr.Model, **options: Any) -> None:
    """Load the kernels, and compile them if this machine never has."""
    gr.fit(model, sides.split("tiny")[0], device="cpu", **options).recommend()


def default_fit(log: str) -> dict[str, Any]:
    """The default model: the time of ``fit``, and scores on test."""
    train, val, test = sides.split(log)
    _warm_up(gr.AttentiveGCN(), epochs=1)
    rec, seconds = timing.once(lambda: gr.fit(gr.AttentiveGCN(), train, val, device="cpu"))
    report = gr.evaluate(rec, test, k=20, metrics=["recall", "ndcg"])
    return {"seconds": seconds, "runs": 1, "gib": timing.peak_gib(), **report}


def chebycf(log: str) -> dict[str, Any]:
    """ChebyCF's fit, and its top 20 for all users."""
    train, _, test = sides.split(log)
    _warm_up(gr.ChebyCF())
    rec, fitting = timing.once(lambda: gr.fit(gr.ChebyCF(), train, device="cpu"))
    lists, ranking = timing.once(lambda: rec.recommend(k=20))
    result = {"seconds": fitting + ranking, "fit_seconds": fitting, "runs": 1}
    report = gr.evaluate(lists, test, k=20, metrics=["recall"])
    return result | {"gib": timing.peak_gib(), **report}


def _one_user(rec: gr.Recommender, k: int, budget: float = 1) -> dict[str, Any]:
    sample = cycle(rec.users.ids[::29].tolist())
    return timing.repeated(lambda: rec.recommend([next(sample)], k), budget)


def top20(log: str, vectors: str, who: str) -> dict[str, Any]:
    """Lists from the peer's own vectors, so that the work is the same and the lists must be."""
    peer, train = np.load(vectors), sides.split(log)[0]
    model = VectorModel.of(torch.tensor(peer["users"]), torch.tensor(peer["items"]))
    rec = gr.Recommender.from_logs(model, train, history=pd.DataFrame())
    same = np.mean(rec.recommend(k=20)["item"] == rec.items.take(peer["lists"].ravel()))
    times = timing.repeated(lambda: rec.recommend(k=20), 4) if who == "all" else _one_user(rec, 20)
    return times | {"agreement": same}


def sasrec(log: str) -> dict[str, Any]:
    """Whole epochs of SASRec under cross-entropy, after a first one; and its top 10."""
    model = gr.SASRec(dim=64, layers=2, heads=2, max_len=50)
    options = {"loss": "cross-entropy", "batch_size": 256, "epochs": 4, "device": "cpu"}
    rec = gr.fit(model, sides.split(log)[0], **options)
    epoch = {"seconds": rec.history["seconds"][1:].mean(), "runs": 3}
    return {"epoch": epoch, "all": timing.repeated(rec.recommend, 2), "one": _one_user(rec, 10)}


def index(log: str, saved: str | None) -> dict[str, Any]:
    """One user's top 20 with an index and without, for a saved model or a briefly trained one."""
    if saved is None:
        exact = gr.fit(gr.MF(), sides.generated(log), epochs=2, device="cpu")
    else:
        exact = gr.load(saved, device="cpu")
    indexed, building = timing.once(exact.with_index)
    users = exact.users.ids[:: max(len(exact.users) // 1000, 1)]
    truth = exact.recommend(users, 20)
    found = len(truth.merge(indexed.recommend(users, 20), on=["user", "item"])) / len(truth)
    facts = {"found": found, "build_seconds": building, "note": repr(exact)}
    return {"indexed": _one_user(indexed, 20, 2) | facts, "exact": _one_user(exact, 20, 2)}
