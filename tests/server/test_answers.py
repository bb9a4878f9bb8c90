"""Each reply is what the library gives to that request alone."""

import asyncio
import random
import threading
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import graphrec as gr
from graphrec.server import batching
from graphrec.server.answers import Desk
from graphrec.server.errors import Refusal
from graphrec.server.messages import PersonList, Score, Similar

KINDS = {"/recommend": PersonList, "/similar": Similar, "/score": Score}


def entries(table):
    pairs = zip(table["item"].tolist(), table["score"].tolist(), strict=True)
    return [
        {"item": item, "score": None if pd.isna(score) else pytest.approx(score, abs=1e-4)}
        for item, score in pairs
    ]


def alone(rec, path, ask):
    """The items that the library gives, or ``None`` if it refuses."""
    ask = dict(ask)
    user, items = ask.pop("user", None), ask.pop("items", None)
    with warnings.catch_warnings(action="ignore"):
        try:
            if path == "/score":
                rec.recommend([user], **ask)
                pairs = pd.DataFrame({"user": user, "item": items})
                return entries(rec.score_pairs(pairs, unknown="popular"))
            if path == "/similar":
                return entries(rec.similar([ask.pop("item")], **ask))
            if user is None:
                return entries(rec.recommend_for({"visitor": items}, **ask))
            return entries(rec.recommend([user], recent=items and {user: items}, **ask))
        except (KeyError, ValueError):
            return None


def some_requests(rec, count):
    """About few users, so that many of them say different things of one."""
    draw, items = random.Random(0), [*rec.items.ids.tolist(), "strange"]
    users = [0, 1, "2", "nobody", rec.catalogue.attributes("user").ids.ids.tolist()[-1]]
    for _ in range(count):
        path = draw.choice(["/recommend"] * 4 + ["/similar", "/score"])
        options = {"k": draw.randint(1, 70), "diversity": 0.5}
        options |= {"allow": draw.sample(items, draw.choice([0, 5, 40]))}
        options |= {"deny": draw.sample(items, 20)}
        options |= {"where": draw.choice(["price < 20", ["price > 5"], "colour == red"])}
        ask = {name: value for name, value in options.items() if draw.random() < 0.3}
        person = {"user": draw.choice(users), "items": draw.choices(items[-4:], k=2)}
        unknown = {"unknown": draw.choice(["error", "popular"])}
        if path == "/similar":
            yield path, ask | {"item": draw.choice(items[-3:])}
        elif path == "/score":
            yield path, person | unknown
        else:
            person.pop(draw.choice(["user", "items", "items", None]), None)
            yield path, ask | person | unknown | {"exclude_seen": draw.choice([None, False])}


@pytest.mark.parametrize("model", [gr.EASE(), gr.MF(dim=8), gr.Ranker([gr.EASE()])], ids=repr)
def test_no_request_changes_its_batch_mates(model, log):
    rec = gr.fit(model, log, **({"epochs": 2} if isinstance(model, gr.MF) else {}))
    requests = list(some_requests(rec, 200))
    parts = Desk(rec, "").answer([KINDS[path](**ask) for path, ask in requests])
    answers = dict(pair for part in parts for pair in part)
    refusals = [one.status for one in answers.values() if isinstance(one, Refusal)]
    assert set(refusals) == {404, 422} and len(refusals) < 70
    for place, request in enumerate(requests):
        got = None if isinstance(answers[place], Refusal) else answers[place][1]["items"]
        assert got == alone(rec, *request), request


def test_concurrent_clients_get_their_own_replies(client, ease):
    requests = list(some_requests(ease, 120))
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda one: client.post(one[0], json=one[1]), requests))
    for request, reply in zip(requests, replies, strict=True):
        assert reply.json().get("items") == alone(ease, *request)
        assert reply.status_code in (200, 404, 422)


def test_urls_say_what_bodies_do(client, ease):
    assert client.get("/recommend?user=3&k=4").json() == {"items": entries(ease.recommend(3, 4))}
    filters = {"allow": list(range(30)), "deny": [1, 2], "where": ["price > 5", "price < 90"]}
    for path, ask in [
        ("/recommend", {"user": 3, "exclude_seen": False, "diversity": 0.3, **filters}),
        ("/similar", {"item": 3, "k": 3, **filters}),
        ("/score", {"user": 3, "items": [9, "strange", 4, 9]}),
    ]:
        assert client.get(path, params=ask).json()["items"] == alone(ease, path, ask) != []


def test_replies_say_what_was_unknown(client, ease):
    assert client.get("/recommend?user=nobody").status_code == 404
    popular = entries(ease.recommend(["nobody"], unknown="popular", deny=[0]))
    for user in ("nobody", ""):
        reply = client.get("/recommend", params={"user": user, "unknown": "popular", "deny": 0})
        assert reply.json() == {"items": popular, "fallback": True}
    assert "fallback" not in client.get("/recommend?user=1&unknown=popular").json()
    reply = client.post("/recommend", json={"items": [1, "x", 999]}).json()
    assert reply == {"items": entries(ease.recommend_for({0: [1]})), "unknown_items": ["x", 999]}


@pytest.mark.parametrize(
    ("ids", "as_json"),
    [
        ([2**53, 2**53 + 1, 7], list),
        (["007", "7", "a&b=c/é +"], list),
        ([1.5, "x", 2**70], list),
        ([uuid.UUID(int=n) for n in range(3)], lambda ids: list(map(str, ids))),
    ],
)
def test_ids_keep_their_type(ids, as_json, served):
    column = pd.Series(ids, dtype=object)
    frame = pd.DataFrame({"user": column, "item": column})
    client, ids = served(gr.fit(gr.Popularity(), gr.Interactions(frame))), as_json(ids)
    for one in ids:
        others = sorted(repr(other) for other in ids if other != one)
        for reply in (
            client.get("/recommend", params={"user": one}),
            client.post("/recommend", json={"items": [one]}),
            client.post("/similar", json={"item": one, "allow": ids}),
            client.get("/score", params={"user": one, "items": [x for x in ids if x != one]}),
        ):
            assert sorted(repr(entry["item"]) for entry in reply.json()["items"]) == others


def test_what_arrives_during_a_batch_makes_the_next(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING", 5)
    busy, free, batches = threading.Event(), threading.Event(), []

    def work(questions):
        busy.set(), free.wait(), batches.append(questions)
        yield enumerate(-one for one in questions)

    async def ask():
        batcher = batching.Batcher(work)
        first = asyncio.create_task(batcher(1))
        await asyncio.to_thread(busy.wait)
        rest = [asyncio.create_task(batcher(n)) for n in range(2, 8)]
        await asyncio.sleep(0)
        rest.pop(0).cancel()
        free.set()
        return await asyncio.gather(first, *rest, return_exceptions=True)

    *answers, too_many = asyncio.run(ask())
    assert (answers, too_many.status) == ([-1, -3, -4, -5, -6], 503)
    assert batches == [[1], [2, 3, 4, 5, 6]]
