"""``graphrec serve`` on loopback, beside implicit behind the same framework."""

import gc
import os
import time
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import graphrec as gr
from benchmarks import sides, timing
from benchmarks.results import Results
from benchmarks.serving import load, subjects, swaps
from benchmarks.serving.peer import STYLES
from benchmarks.serving.subjects import Truth

CLIENTS, K = 32, 10
#: The sides take turns, so that a slow spell of the machine falls on all of them.
ROUNDS = 3
#: The seconds of one side's turn: at full load, and at a set rate.
FULL, STEADY = 0.75, 1.5
#: The seconds before a turn, in which the last side's idle threads stop spinning.
REST = 0.2


class Side:
    """One path of one server. Every list that it gives is checked."""

    def __init__(self, server: subjects.Server, path: str, truth: Truth, scale: float) -> None:
        self.port, self.truth, self.users, self.scale = server.port, truth, list(truth.lists), scale
        self.requests = [load.get(f"/{path}?user={user}&k={K}") for user in self.users]
        self.rates: list[float] = []
        self.percentiles: list[np.ndarray] = []
        self.wrong = 0
        load.closed(self.port, self.requests[: 4 * CLIENTS], CLIENTS)

    def full(self) -> None:
        time.sleep(REST * self.scale)
        requests = load.lasting(FULL * self.scale, self.requests)
        replies, rate = load.closed(self.port, requests, CLIENTS)
        self.rates.append(rate)
        self._check(replies)

    def steady(self, rate: float) -> None:
        time.sleep(REST * self.scale)
        replies = load.open_loop(self.port, self.requests, rate, STEADY * self.scale)
        self.percentiles.append(np.percentile([reply.seconds for reply in replies], [50, 99]))
        self._check(replies)

    def _check(self, replies: list[load.Reply]) -> None:
        for reply in replies:
            user = self.users[reply.place % len(self.users)]
            self.wrong += reply.status != 200 or not self.truth.agrees(reply.json(), user, K)

    def row(self) -> dict[str, Any]:
        """Each figure is the median of the turns."""
        p50, p99 = 1000 * np.median(self.percentiles, axis=0)
        return {"per_second": median(self.rates), "p50_ms": p50, "p99_ms": p99, "wrong": self.wrong}


def _take_turns(contenders: dict[str, Side], pace: list[str]) -> dict[str, Any]:
    """All at full load; then all at half the top load of the fastest among ``pace``."""
    gc.collect()
    gc.freeze()  # A pause of the generator would count as the server's.
    for side in ROUNDS * list(contenders.values()):
        side.full()
    rate = max(median(contenders[name].rates) for name in pace) / 2
    for side in ROUNDS * list(contenders.values()):
        side.steady(rate)
    gc.unfreeze()
    return {"steady_per_second": rate, "sides": {name: x.row() for name, x in contenders.items()}}


def gowalla(tiny: bool) -> dict[str, Any]:
    """The peer's figures are the best that any of its settings has, each by itself."""
    folder, cores = subjects.vectors("tiny" if tiny else "gowalla"), len(os.sched_getaffinity(0))
    side = partial(Side, truth=Truth.of_vectors(gr.load(folder)), scale=0.1 if tiny else 1)
    with ExitStack() as stack:
        contenders = {"graphrec": side(stack.enter_context(subjects.ours(folder)), "recommend")}
        for threads in sorted({1, cores}):
            peer = subjects.started("benchmarks.serving.peer", folder, threads, cores)
            server = stack.enter_context(peer)
            contenders |= {f"{style}, {threads} BLAS": side(server, style) for style in STYLES}
        batched = [name for name in contenders if name.startswith("batched")]
        plain = [name for name in contenders if name not in ("graphrec", *batched)]
        row = _take_turns(contenders, plain)
    for peer, names in (("peer", plain), ("batched_peer", batched)):
        found = [row["sides"][name] for name in names]
        row[f"{peer}_per_second"] = max(one["per_second"] for one in found)
        row[f"{peer}_p99_ms"] = min(one["p99_ms"] for one in found)
    return row["sides"]["graphrec"] | row


def retail(tiny: bool) -> dict[str, Any]:
    rec = gr.load(folder := subjects.automatic(tiny))
    with subjects.ours(folder) as server:
        side = Side(server, "recommend", Truth.of_library(rec), 0.1 if tiny else 2)
        row = _take_turns({"graphrec": side}, ["graphrec"])
    return row.pop("sides")["graphrec"] | row | {"model": repr(rec)}


RUNS = {
    "gowalla": gowalla,
    "retail": retail,
    "swaps": lambda tiny: swaps.run(*(("tiny", 2000) if tiny else ("gowalla", 100_000))),
}


def main() -> None:
    options, results = timing.options(__doc__, RUNS), Results("serving")
    for name in options.names or RUNS:
        if options.again:
            sides.forget(results, name=name)
        results.once({"name": name}, partial(RUNS[name], options.tiny))


if __name__ == "__main__":
    main()
