"""Side information, filters and changes to a recommender: in Python, by the command and over HTTP.

The logs are those of a shop, with kinds of event, weights, likes, repeats and attributes.
"""

import statistics
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import graphrec as gr
from benchmarks import sides, timing
from benchmarks.serving import load, subjects
from benchmarks.sweep.ours import Times, process, times

#: One model for each way of scoring. Those that are trained get one epoch.
MODELS: dict[str, Callable[[], gr.Model]] = {
    "MF": lambda: gr.MF(dim=64),
    "SASRec": lambda: gr.SASRec(dim=64),
    "EASE": gr.EASE,
    "Blend": lambda: gr.Blend([gr.MF(dim=64), gr.EASE()], [1, 1]),
    "Ranker": gr.Ranker,
}
#: Those that are also served over HTTP. The command takes the first.
SERVED = ("MF", "Ranker")
WHERE = "price < 20"
#: The users of a batch, the candidates of each, and the requests that are timed.
USERS, CANDIDATES, REQUESTS = 500, 100, 30


class Shop:
    """A log, cut before its last week, and what the calls ask about."""

    def __init__(self, log: str) -> None:
        whole = gr.datasets.synthetic(*sides.SHAPES[log], 11, repeats=0.2, trends=True, rich=True)
        self.past, _, week = gr.split.by_time(whole, val=0, test="7D")
        users, items = self.past.users.ids, self.past.items.ids
        self.users, self.items = users[:USERS].tolist(), items[:CANDIDATES].tolist()
        self.user, self.five = self.users[0], self.items[:5]
        pairs = pd.MultiIndex.from_product([self.users, self.items], names=["user", "item"])
        self.pairs = pairs.to_frame(index=False)
        self.table = whole.attributes.to_frame()
        self.arrived = self.table[~self.table["item"].isin(items)]
        self.news = week.to_frame().head(1000)


def calls(log: str) -> Times:
    """All three ways, on the same fitted models."""
    warnings.filterwarnings("ignore", "set aside")
    shop, tiny = Shop(log), Shop("tiny")
    result = times(_reading(shop))
    for name, make in MODELS.items():
        fit = partial(gr.fit, target="purchase", repeats=True, epochs=1, device="cpu")
        for call in _python(fit(make(), tiny.past), tiny).values():  # loads the kernels
            call()
        rec, seconds = timing.once(partial(fit, make(), shop.past))
        result[f"fit to a shop ({name})"] = {"seconds": seconds, "runs": 1}
        result |= times(_python(rec, shop), f" ({name})")
        if name in SERVED:
            rec.save(name)
            result |= _http(name, shop)
    return result | _commands(SERVED[0], shop)


def _reading(shop: Shop) -> dict[str, Callable[[], Any]]:
    frame = shop.past.to_frame()
    Path("events").mkdir()
    for month, rows in frame.groupby(frame["time"] // (30 * 86_400)):
        rows.to_csv(f"events/{month}.csv", index=False)
    shop.table.assign(look=shop.table["look"].map(lambda x: x.tolist())).to_csv(
        "items.csv", index=False
    )
    shop.arrived[["item"]].to_csv("arrived.csv", index=False)
    bare = gr.Interactions.from_frame(frame)
    return {
        "read, a folder": lambda: gr.read("events", kind="kind", weight="weight"),
        "with_attributes, a file": lambda: bare.with_attributes("items.csv", text="title"),
        "split.rolling": lambda: list(gr.split.rolling(bare, "7D", 3)),
    }


def _python(rec: gr.Recommender, shop: Shop) -> dict[str, Callable[[], Any]]:
    one, batch = partial(rec.recommend, [shop.user]), partial(rec.recommend, shop.users)
    own = shop.pairs.head(CANDIDATES)
    return {
        "one user": one,
        "one user, allow": partial(one, allow=shop.items),
        "one user, deny": partial(one, deny=shop.items),
        "one user, where": partial(one, where=WHERE),
        "one user, diversity": partial(one, diversity=0.3),
        "one user, recent": partial(one, recent={shop.user: shop.five}),
        "one user, score_pairs": partial(rec.score_pairs, own),
        "a visitor": partial(rec.recommend_for, {"visitor": shop.five}),
        "a stranger": partial(rec.recommend, ["stranger"], unknown="popular"),
        "similar, where": partial(rec.similar, shop.five[:1], where=WHERE),
        f"{USERS} users": batch,
        f"{USERS} users, own candidates": partial(batch, allow=shop.pairs),
        f"{USERS} users, where": partial(batch, where=WHERE),
        f"{USERS} users, diversity": partial(batch, diversity=0.3),
        f"{USERS} users, score_pairs": partial(rec.score_pairs, shop.pairs),
        "audience, 5 items": partial(rec.audience, shop.five),
        "update, then a list": lambda: rec.update(shop.news).recommend([shop.user]),
        "add_items, then a list": lambda: rec.add_items(shop.arrived).recommend([shop.user]),
        "forget, then a list": lambda: rec.forget(shop.users[1:2]).recommend([shop.user]),
    }


def _http(name: str, shop: Shop) -> Times:
    """The time of a reply to one client."""
    user = {"user": shop.user}
    requests = {
        "one user": load.get(f"/recommend?user={shop.user}"),
        "one user, allow": load.post("/recommend", user | {"allow": shop.items}),
        "one user, deny": load.post("/recommend", user | {"deny": shop.items}),
        "one user, where": load.post("/recommend", user | {"where": WHERE}),
        "one user, diversity": load.post("/recommend", user | {"diversity": 0.3}),
        "one user, recent": load.post("/recommend", user | {"items": shop.five}),
        "one user, score": load.post("/score", user | {"items": shop.items}),
        "a visitor": load.post("/recommend", {"items": shop.five}),
        "a stranger": load.get("/recommend?user=stranger&unknown=popular"),
        "similar, where": load.post("/similar", {"item": shop.five[0], "where": WHERE}),
    }
    result = {}
    with subjects.ours(Path(name).resolve()) as server:
        for call, request in requests.items():
            replies, _ = load.closed(server.port, [request] * REQUESTS, 1)
            if refused := [reply.raw for reply in replies if reply.status != 200]:
                raise RuntimeError(f"{call} was answered with {refused[0]!r}")
            seconds = statistics.median(reply.seconds for reply in replies)
            result[f"HTTP, {call} ({name})"] = {"seconds": seconds, "runs": REQUESTS}
    return result


def _commands(name: str, shop: Shop) -> Times:
    """Whole processes."""
    signals = "--kind kind --weight weight --target purchase --repeats"
    lines = {
        "fit, a folder and attributes": [
            *f"fit events --out fitted --model EASE {signals}".split(),
            *("--attributes", "items.csv", "--text", "title"),
        ],
        "recommend, one user": ["recommend", name, "--user", shop.user],
        "recommend, a visitor": ["recommend", name, "--items", *shop.five],
        "recommend, where": ["recommend", name, "--where", WHERE],
        "recommend, diversity": ["recommend", name, "--diversity", 0.3],
        "add-items": ["add-items", name, "arrived.csv"],
        "forget": ["forget", name, "--user", shop.user],
    }
    return {
        f"graphrec {call}": process("-m", "graphrec", *map(str, line))
        for call, line in lines.items()
    }
