"""Ranking items that have no training row."""

import time
from functools import cache, partial
from typing import Any

import graphrec as gr
from benchmarks.results import Results, settings
from benchmarks.side import peers, protocol
from graphrec.experiments.search import climb


def recall(lists: Any, arrival: protocol.Arrival) -> float:
    return gr.evaluate(lists, gr.Interactions(arrival.truth), metrics="recall")["recall@20"]


@cache
def lightfm_choice(data: str) -> dict[str, Any]:
    arrival = protocol.Arrival.of(protocol.pairs(data)).before()
    matrices = peers.Matrices(arrival, protocol.items(data))

    def run(choice: dict[str, Any]) -> dict[str, Any]:
        start = time.perf_counter()
        score = recall(peers.lightfm(matrices, 0, **choice), arrival)
        return {"validation": score, "seconds": time.perf_counter() - start}

    def score(choice: dict[str, Any]) -> float:
        key = {"data": data, "contender": "lightfm", "choice": choice}
        return Results("side-search").once(key, partial(run, choice))["validation"]

    return climb(score, settings("side")["grids"]["lightfm"])
