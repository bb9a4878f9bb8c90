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
from graphrec.experiments.search import climb
from graphrec.training.blending import Shortlists, blended, chosen_length, chosen_score
from graphrec.training.validation import Validation


class Benchmark:
    """One data set under the ``protocol`` of its kind in ``settings/best.toml``."""

    def __init__(self, data: str, protocol: dict[str, Any], split: Any, device: str) -> None:
        self.data, self.protocol, self.device = data, protocol, device
        self.train, self.val, self.test = split
        self.metric = f"ndcg@{protocol['k']}"
        self.chosen: dict[str, dict[str, Any]] = {}
        #: Each member's best fit in the search, which saves fitting it again for seed 0.
        self.kept: dict[str, tuple[float, dict[str, Any], gr.Recommender]] = {}

    def fit(self, name: str, choice: dict[str, Any], *logs: Any, **more: Any) -> gr.Recommender:
        member, choice = self.protocol["members"][name], dict(choice)
        arguments = member.get("fit", {}) | more
        if "softmax" in choice:
            arguments["loss"] = gr.losses.Softmax(*choice.pop("softmax"))
        model = getattr(gr, name)(**member.get("settings", {}) | choice)
        return gr.fit(model, *logs, metric=self.metric, device=self.device, **arguments)

    def trial(self, name: str, choice: dict[str, Any]) -> float:
        """The validation score of one point of a member's grid."""

        def run() -> dict[str, Any]:
            start = time.perf_counter()
            rec = self.fit(name, choice, self.train, self.val)
            score = chosen_score(rec, self.metric)
            if name not in self.kept or score > self.kept[name][0]:
                self.kept[name] = score, choice, rec
            return {"validation": score, "seconds": time.perf_counter() - start}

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

    def member(self, name: str, seed: int) -> gr.Recommender:
        if name not in self.chosen:
            self.chosen[name] = self.search(name)
        _, choice, rec = self.kept.pop(name, (None, None, None))
        if rec is not None and seed == 0 and choice == self.chosen[name]:
            return rec
        return self.fit(name, self.chosen[name], self.train, self.val, seed=seed)

    def run(self, seed: int) -> dict[str, Any]:
        start, names = time.perf_counter(), list(self.protocol["members"])
        members = [self.member(name, seed) for name in names]
        validation = Validation(self.train, self.val, self.metric, self.device)
        weights, score = Shortlists(members, self.train, validation).best_weights()
        rows = {
            name: {
                "choice": self.chosen[name] | chosen_length(rec, self.metric),
                "weight": weight,
                "validation": chosen_score(rec, self.metric),
            }
            for name, rec, weight in zip(names, members, weights, strict=True)
        }
        if self.protocol["refit"]:
            whole = self.train + self.val
            for n, name in enumerate(names):
                length = chosen_length(members[n], self.metric)
                members[n] = self.fit(name, self.chosen[name], whole, seed=seed, **length)
        seconds = time.perf_counter() - start

        for name, rec in zip(names, members, strict=True):
            rows[name] |= self.scores(rec)
        result = self.scores(blended(members, weights))
        return result | {"validation": score, "members": rows, "seconds": seconds}

    def scores(self, rec: gr.Recommender) -> dict[str, float]:
        return dict(gr.evaluate(rec, self.test, self.protocol["k"], self.protocol["metrics"]))


def main() -> None:
    protocols = {name: kind for kind in settings("best").values() for name in kind["data"]}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", choices=protocols, default=list(protocols))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    results = Results("best")
    for data in options.data:
        benchmark = Benchmark(data, protocols[data], gr.datasets.load(data), options.device)
        for seed in range(options.seeds):
            key = {"data": data, "seed": seed}
            results.once(key, partial(benchmark.run, seed), options.device)


if __name__ == "__main__":
    main()
