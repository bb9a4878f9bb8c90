"""One person's list, which takes a way of its own, against their part of several lists."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphrec as gr
from graphrec.serving.engine import Engine


def same(one, several, label):
    expected = several[several["user"] == label].reset_index(drop=True)
    assert_frame_equal(one, expected, check_index_type=True, rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module", params=["screened", "text", "signals", "repeats"])
def rec(request, serve, shop):
    if request.param in ("signals", "repeats"):
        options = {"target": "purchase", "repeats": request.param == "repeats", "device": "cpu"}
        return gr.fit(gr.MF(8, half_life="9D"), shop, epochs=1, **options).add_items(range(90, 96))
    pairs = pd.DataFrame({"user": np.arange(2100) % 9, "item": np.arange(2100)})
    log = gr.Interactions(pairs.astype(str) if request.param == "text" else pairs)
    torch.manual_seed(0)
    return serve(log, users=torch.randn(9, 16), items=torch.randn(2100, 16).round())


@pytest.mark.parametrize("unknown", ["error", "popular"])
@pytest.mark.parametrize("k", [3, 5000])
def test_one_person_gets_the_list_that_they_get_among_others(rec, k, unknown, monkeypatch):
    users = rec.users.ids[rec._engine.everyone.histories.lengths.numpy() > 0][:3].tolist()
    histories = {"new": rec.items.ids[[-1, 7, 2]].tolist(), "other": rec.items.ids[:2].tolist()}
    known = rec.recommend(users, k, unknown=unknown)
    visitors = rec.recommend_for(histories, k, unknown=unknown)
    monkeypatch.delattr(Engine, "rank")
    for user in users:
        same(rec.recommend(user, k, unknown=unknown), known, user)
    if k == 3:  # In a whole list, rounding reorders some.
        same(rec.recommend_for({"new": histories["new"]}, k, unknown=unknown), visitors, "new")


def test_a_person_who_has_had_everything_gets_an_empty_table(serve, log_of):
    rec = serve(log_of(u="ab", v="a"))
    same(rec.recommend("u"), rec.recommend(["u", "v"]), "u")
    visitors = rec.recommend_for({"p": ["a", "b"], "q": ["a"]})
    same(rec.recommend_for({"p": ["a", "b"]}), visitors, "p")


def test_changing_a_table_changes_no_later_one(letters):
    first = letters.recommend("u")
    expected, first.columns.name = first.copy(deep=True), "changed"
    first.loc[:, "rank"] = 0
    assert letters.recommend("u").columns.name is None
    assert letters.recommend("u").equals(expected)
