"""The most accurate recommender on each benchmark: a blend, with each member's figure beside it.

    python -m benchmarks.best [--data gowalla beauty] [--seeds 3] [--device cuda]

Settings (with seed 0) and weights (with each seed) are chosen on validation. On the graph data
sets the members are then refitted to train plus validation. Only after that is test read.
"""

import argparse
import time
from functools import partial
from typing import Any

import torch

import graphrec as gr
from benchmarks.results import Results, settings
from benchmarks.side.protocol import items
from graphrec.experiments.search import climb
from graphrec.training.blending import Shortlists, blended
from graphrec.training.holdout import Fold
from graphrec.training.learning import Fitted, learn, relearn
from graphrec.training.options import Options


class Benchmark:
    """One data set under the ``protocol`` of its kind in ``settings/best.toml``."""

    def __init__(self, data: str, protocol: dict[str, Any], split: Any, device: str) -> None:
        self.data, self.protocol, self.device = data, protocol, device
        train, val, self.test = split
        self.options = Options(metric=f"ndcg@{protocol['k']}", device=device)
        self.fold = Fold(train, val, self.options)
        self.chosen: dict[str, dict[str, Any]] = {}
        #: Each member's best fit in the search, which saves fitting it again for seed 0.
        self.kept: dict[str, tuple[dict[str, Any], Fitted]] = {}

    def options_of(self, name: str, choice: dict[str, Any], seed: int) -> Options:
        arguments = self.protocol["members"][name].get("fit", {}) | {"seed": seed}
        if "softmax" in choice:
            arguments["loss"] = gr.losses.Softmax(*choice["softmax"])
        return self.options.changed(arguments)

    def fit(self, name: str, choice: dict[str, Any], seed: int = 0) -> Fitted:
        settings = self.protocol["members"][name].get("settings", {}) | choice
        model = getattr(gr, name)(**{k: v for k, v in settings.items() if k != "softmax"})
        return learn(model, self.fold, self.options_of(name, choice, seed))

    def trial(self, name: str, choice: dict[str, Any]) -> float:
        """The validation score of one point of a member's grid."""

        def run() -> dict[str, Any]:
            start = time.perf_counter()
            fitted = self.fit(name, choice)
            if name not in self.kept or fitted.score > self.kept[name][1].score:
                self.kept[name] = choice, fitted
            return {"validation": fitted.score, "seconds": time.perf_counter() - start}

        fixed = {k: v for k, v in self.protocol["members"][name].items() if k != "grid"}
        key = {"data": self.data, "model": name, "fixed": fixed, "choice": choice}
        return Results("best-search").once(key, run, self.device)["validation"]

    def search(self, name: str) -> dict[str, Any]:
        member = self.protocol["members"][name]
        given = {}
        if "loss_of" in member:
            given["softmax"] = self.chosen[member["loss_of"]]["softmax"]
        grid = member.get("grid", {})
        return given | climb(lambda point: self.trial(name, given | point), grid, rounds=2)

    def member(self, name: str, seed: int) -> Fitted:
        if name not in self.chosen:
            self.chosen[name] = self.search(name)
        choice, fitted = self.kept.pop(name, (None, None))
        if fitted is not None and seed == 0 and choice == self.chosen[name]:
            return fitted
        return self.fit(name, self.chosen[name], seed)

    def run(self, seed: int) -> dict[str, Any]:
        start, names, fold = time.perf_counter(), list(self.protocol["members"]), self.fold
        members = [self.member(name, seed) for name in names]
        weights, score = Shortlists([member.model for member in members], fold).best_weights()
        rows = {}
        for name, member, weight in zip(names, members, weights, strict=True):
            choice = dict(self.chosen[name])
            if member.recipe is not None:
                choice["epochs"] = round(member.choice[1]["length"] * member.recipe.epochs)
            rows[name] = {"choice": choice, "weight": weight, "validation": member.score}
        if self.protocol["refit"]:
            fold = Fold(fold.train + fold.val, None, self.options)
            for n, name in enumerate(names):
                options = self.options_of(name, self.chosen[name], seed)
                members[n] = relearn(members[n].choice, fold, options)
        seconds = time.perf_counter() - start

        for name, member in zip(names, members, strict=True):
            rows[name] |= self.scores(member.serving(fold))
        result = self.scores(blended(members, weights).serving(fold))
        return result | {"validation": score, "members": rows, "seconds": seconds}

    def scores(self, rec: gr.Recommender) -> dict[str, float]:
        return dict(gr.evaluate(rec, self.test, self.protocol["k"], self.protocol["metrics"]))


def load(data: str) -> tuple[gr.Interactions, ...]:
    """A published split. Only ``beauty-text`` has attributes: titles, and the published ones."""
    train, val, test = gr.datasets.load(data.removesuffix("-text"))
    if data.endswith("-text"):
        return train.with_attributes(items("beauty")[["item", "title"]], text="title"), val, test
    train.attributes = val.attributes = None
    return train, val, test


def main() -> None:
    protocols = {name: kind for kind in settings("best").values() for name in kind["data"]}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", choices=protocols, default=list(protocols))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    results = Results("best")
    for data in options.data:
        benchmark = Benchmark(data, protocols[data], load(data), options.device)
        for seed in range(options.seeds):
            key = {"data": data, "seed": seed}
            results.once(key, partial(benchmark.run, seed), options.device)


if __name__ == "__main__":
    main()
