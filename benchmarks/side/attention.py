"""Attention against a plain mean and against no layer."""

import time
from functools import cache, partial
from typing import Any

import torch

import graphrec as gr
from benchmarks.results import Results, settings
from benchmarks.side.protocol import TASKS
from graphrec.experiments.search import climb

SETTINGS = settings("side")["attention"]


class MeanConv(gr.nn.AttentiveConv):
    """The same layer, in which all of a node's neighbours count alike."""

    def attention(self, x: torch.Tensor, block: gr.nn.Block, _: torch.Tensor) -> torch.Tensor:
        return block.adjacency.lengths.reciprocal()[block.adjacency.row]


class MeanGCN(gr.AttentiveGCN):
    def build(self, sizes: Any) -> None:
        self.convs[0] = MeanConv(self.dim, self.dim, residual=self.residual)
        super().build(sizes)


ARMS = {"attention": gr.AttentiveGCN, "mean": MeanGCN, "none": partial(gr.AttentiveGCN, tasks=1)}


def scores(data: str, arm: str, choice: dict[str, Any], seed: int, earlier: bool) -> dict[str, Any]:
    task, start = TASKS[data](earlier), time.perf_counter()
    model = ARMS[arm](SETTINGS["dim"], half_life=choice.get("half_life"))
    loss = gr.losses.Softmax(choice["temperature"], choice["kappa"])
    rec = gr.fit(model, task.train, loss=loss, seed=seed, **task.arguments)
    return task.scores(rec) | {"seconds": time.perf_counter() - start}


@cache
def chosen(data: str, arm: str) -> dict[str, Any]:
    def score(choice: dict[str, Any]) -> float:
        key = {"data": data, "contender": arm, "choice": choice}
        row = Results("side-search").once(key, partial(scores, data, arm, choice, 0, True))
        return row[f"ndcg@{TASKS[data](True).k}"]

    return climb(score, SETTINGS["grids"][data])


def run(data: str, arm: str, seed: int) -> dict[str, Any]:
    choice = chosen(data, arm)
    return scores(data, arm, choice, seed, False) | {"choice": choice}
