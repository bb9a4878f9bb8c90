"""A long run with bad requests among the good, during which the model is replaced ten times."""

import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import graphrec as gr
from benchmarks.serving import load, subjects
from benchmarks.serving.subjects import Truth

SWAPS, CLIENTS, BAD_SHARE = 10, 32, 0.1


def _bad(user: Any) -> list[bytes]:
    """Some are refused at once, and the last two only inside a batch."""
    return [
        load.get(f"/recommend?user={user}&k=0"),
        load.get(f"/recommend?user={user}&k=1000000"),
        load.get("/recommend?k=5"),
        load.get("/nowhere"),
        load.post("/recommend", b'{"user": '),
        load.post("/recommend", {"user": [user]}),
        load.post("/recommend", {"items": [1] * 1001}),
        load.get("/recommend?user=nobody"),
        load.get(f"/recommend?user={user}&where=colour%3D%3Dred"),
    ]


def _mix(truth: Truth, count: int) -> list[tuple[bytes, Any]]:
    """Requests, each with its user, ``k`` and denied items, or with ``None`` if it is bad."""
    random, users = np.random.default_rng(0), list(truth.lists)
    bad, mix = _bad(users[0]), []
    for place in random.permutation(count).tolist():
        user, k = users[place % len(users)], (5, 10, 20)[place % 3]
        if place < BAD_SHARE * count:
            mix.append((bad[place % len(bad)], None))
        elif place % 20 == 0:
            deny = list(truth.lists[user])[:3]
            mix.append(
                (load.post("/recommend", {"user": user, "k": k, "deny": deny}), (user, k, deny))
            )
        else:
            mix.append((load.get(f"/recommend?user={user}&k={k}"), (user, k, ())))
    return mix


def _version(port: int) -> str:
    return load.closed(port, [load.get("/health")], 1)[0][0].json()["model"]


def _swap(rec: gr.Recommender, folder: Path, port: int) -> tuple[str, float]:
    """The version of ``rec``, and the seconds from its save until it is in service."""
    old = _version(port)
    rec.save(folder)
    saved = time.perf_counter()
    while (new := _version(port)) == old:
        if time.perf_counter() > saved + load.PATIENCE:
            raise TimeoutError("the saved model did not come into service")
        time.sleep(0.05)
    return new, time.perf_counter() - saved


def run(log: str, count: int) -> dict[str, Any]:
    """Each tenth of the ``count`` requests starts together with a save of the other model."""
    recs = [gr.load(subjects.vectors(log, seed)) for seed in (0, 1)]
    truths = list(map(Truth.of_vectors, recs))
    mix = _mix(truths[0], count // SWAPS)
    tally: Counter[str] = Counter(dict.fromkeys(("wrong", "5xx", "bad_not_refused"), 0))
    seconds, memory, rates = [], [], []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as saver:
        recs[0].save(folder)
        with subjects.ours(Path(folder)) as server:
            known = {_version(server.port): truths[0]}
            for turn in range(1, SWAPS + 1):
                swap = saver.submit(_swap, recs[turn % 2], Path(folder), server.port)
                replies, rate = load.closed(server.port, (one for one, _ in mix), CLIENTS)
                version, taken = swap.result()
                known[version] = truths[turn % 2]
                tally.update(_verdict(reply, mix[reply.place][1], known) for reply in replies)
                answered = {reply.version for reply in replies if reply.status == 200}
                tally["swaps_under_load"] += len(answered) == 2
                seconds.append(taken), rates.append(rate)
                memory.append(round(psutil.Process(server.pid).memory_info().rss / 2**20))
    timings = {"per_second": np.mean(rates), "slowest_swap_seconds": max(seconds)}
    return {"requests": SWAPS * len(mix), "swaps": SWAPS, **tally, **timings, "mib": memory}


def _verdict(reply: load.Reply, asked: Any, known: dict[str, Truth]) -> str:
    """A list must be that of the model which its reply names."""
    if reply.status >= 500:
        return "5xx"
    if asked is None:
        return "refused" if reply.status >= 400 and "error" in reply.json() else "bad_not_refused"
    right = reply.status == 200 and known[reply.version].agrees(reply.json(), *asked)
    return "right" if right else "wrong"
