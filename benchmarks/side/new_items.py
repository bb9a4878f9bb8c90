"""Ranking items that have no training row."""

import time
from functools import cache, partial
from typing import Any

import pandas as pd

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

    choice = climb(score, settings("side")["grids"]["lightfm"])
    # Long runs are slow, so one past the grid is tried only with the other settings made.
    return max(choice, choice | {"epochs": 2 * choice["epochs"]}, key=score)


def peer(name: str, data: str, seed: int) -> dict[str, Any]:
    arrival = protocol.Arrival.of(protocol.pairs(data))
    choice = lightfm_choice(data) if name == "lightfm" else {}
    lists = getattr(peers, name)(peers.Matrices(arrival, protocol.items(data)), seed, **choice)
    return {"recall@20": recall(lists, arrival), "choice": choice}


def ours(encoder: str | None, data: str, seed: int) -> dict[str, Any]:
    arrival = protocol.Arrival.of(protocol.pairs(data))
    log = protocol.described(data, arrival.past, encoder)
    rec = gr.fit(gr.AttentiveGCN(), log, seed=seed).add_items(pd.DataFrame({"item": arrival.new}))
    lists = rec.recommend(arrival.truth["user"], peers.K, allow=arrival.new)
    return {"recall@20": recall(lists, arrival)}


def mixed(data: str, seed: int) -> dict[str, Any]:
    """What a random fifth of the old items' rows scores, before and after the new items come."""
    arrival = protocol.Arrival.of(protocol.pairs(data))
    train, _, test = gr.split.per_user(protocol.described(data, arrival.past), val=0, test=0.2)
    rec = gr.fit(gr.AttentiveGCN(), train, seed=seed)
    start = time.perf_counter()
    more = rec.add_items(pd.DataFrame({"item": arrival.new}))
    seconds, lists = time.perf_counter() - start, more.recommend(k=peers.K)
    before, after = (gr.evaluate(one, test)["ndcg@20"] for one in (rec, more))
    shown = lists["item"].isin(arrival.new)
    shares = {"places": shown.mean(), "lists": shown.groupby(lists["user"]).any().mean()}
    return {"before": before, "change": after / before - 1, "seconds": seconds} | shares


CONTENDERS = {
    "neighbours": partial(peer, "neighbours"),
    "lightfm": partial(peer, "lightfm"),
    "attentive": partial(ours, None),
    "encoder": partial(ours, "sentence-transformers/all-MiniLM-L6-v2"),
    "mixed": mixed,
}
