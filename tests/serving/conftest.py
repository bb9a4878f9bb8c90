from functools import cache

import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.models.vectors import VectorModel
from tests.serving.cases import MODELS

HISTORY = pd.DataFrame({"stage": ["train"], "epoch": [1], "loss": [0.5], "seconds": [0.1]})


@pytest.fixture(scope="session")
def log_of():
    """``log_of(u="ab", v="c")`` is the log in which u had a and then b, and v had c."""

    def build(start=0, **histories):
        rows = [(user, item) for user, items in histories.items() for item in items]
        frame = pd.DataFrame(rows, columns=["user", "item"])
        return gr.Interactions(frame.assign(time=range(start, start + len(rows))), time="time")

    return build


@pytest.fixture(scope="session")
def serve():
    """A recommender with the given vectors, or random ones, and no training."""

    def build(train, val=None, users=None, items=None, model=None):
        generator = torch.Generator().manual_seed(0)
        users = torch.randn(train.num_users, 8, generator=generator) if users is None else users
        items = torch.randn(train.num_items, 8, generator=generator) if items is None else items
        model = VectorModel.of(users, items) if model is None else model
        return gr.Recommender.from_logs(model, train, val, history=HISTORY)

    return build


@pytest.fixture(scope="session")
def letters(log_of, serve):
    """Everyone scores a 9, b 8, c 7, d 6, e 5. Item e has the most users, and b the most rows."""
    log = log_of(u="a", v="ab", w="cde", x="de", y="e", z="bbbb")
    scores = torch.tensor([[9.0], [8], [7], [6], [5]])
    return serve(log, users=torch.ones(6, 1), items=scores)


@pytest.fixture(scope="session")
def small():
    return gr.datasets.synthetic(num_users=60, num_items=40, num_interactions=700, seed=0)


@pytest.fixture(scope="session")
def shop():
    return gr.datasets.synthetic(70, 90, 900, seed=2, repeats=0.2, rich=True)


@pytest.fixture(scope="session")
def served(shop):
    """Each model with added items, and the score of every pair that is not barred."""

    @cache
    def build(name):
        options = {"target": "purchase", "repeats": name == "BuyAgain", "epochs": 2}
        rec = gr.fit(MODELS[name](), shop, **options, device="cpu").add_items(range(90, 96))
        everyone = [*rec.users.ids, 72, "stranger"]
        return rec, rec.recommend(everyone, k=1000, exclude_seen=False, unknown="popular")

    return build
