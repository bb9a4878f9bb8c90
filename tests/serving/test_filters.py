"""Pairs, filters, candidates and audiences against a full sort of all scores."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pandas.testing import assert_frame_equal

from graphrec import ranking
from graphrec.models.closed_form import linear
from graphrec.serving import filters
from tests.serving.cases import PEOPLE, close, each_model


def assert_best(found, rows, k, by="user"):
    """``found`` has each group's ``k`` best ``rows``. Rounding may reorder equal scores."""
    both = found.merge(rows, on=["user", "item"], validate="1:1")
    assert len(both) == len(found)
    close(both["score_x"], both["score_y"])
    assert set(found[by]) == set(rows[by])
    for key, own in found.groupby(by, sort=False):
        close(own["score"], rows["score"][rows[by] == key].nlargest(k))
        assert own["rank"].tolist() == list(range(1, len(own) + 1))


def without(rows, pairs):
    keys = [pd.MultiIndex.from_frame(one[["user", "item"]]) for one in (rows, pairs)]
    return rows[~keys[0].isin(keys[1])]


@each_model
@pytest.mark.parametrize("scattered", [0, 1000], ids=["pair by pair", "whole rows"])
def test_pairs_score_as_in_the_lists(name, scattered, served, monkeypatch):
    rec, full = served(name)
    monkeypatch.setattr(linear, "SCATTERED", scattered)
    pairs = full.sample(600, replace=True, random_state=0)
    scored = rec.score_pairs(pairs.drop(columns=["score", "fallback"]), unknown="popular")
    assert_frame_equal(scored[pairs.columns], pairs, rtol=2e-4, atol=2e-5)


@each_model
def test_any_filters_give_the_best_of_what_is_left(name, served, shop, monkeypatch):
    rec, full = served(name)
    monkeypatch.setattr(linear, "SCATTERED", 5)
    monkeypatch.setattr(filters, "FEW", 0.25)
    monkeypatch.setattr(ranking, "MAX_SCORES", 1000)
    random, prices = np.random.default_rng(0), shop.attributes.to_frame()["price"]
    unseen = rec.recommend(PEOPLE, k=1000, unknown="popular")
    for trial in range(12):
        rows, options = unseen, {}
        if trial % 4 == 0:
            rows, options = full[full["user"].isin(PEOPLE)], {"exclude_seen": False}
        if trial % 3 == 0:
            options["allow"] = pairs = full.sample(400, replace=True, random_state=trial)
            rows = without(rows, without(rows, pairs))
        elif trial % 3 == 1:
            options["allow"] = random.integers(100, size=random.choice([3, 15, 90]))
            rows = rows[rows["item"].isin(options["allow"])]
        if random.random() < 0.5:
            options["deny"] = random.integers(100, size=20)
            rows = rows[~rows["item"].isin(options["deny"])]
        else:
            options["deny"] = full.sample(2000, random_state=99)
            rows = without(rows, options["deny"])
        if random.random() < 0.6:
            limit = prices.quantile(random.choice([0.15, 0.8]))
            options["where"] = f"price < {limit}"
            rows = rows[rows["item"].map(prices) < limit]
        k = int(random.choice([1, 4, 200]))
        assert_best(rec.recommend(PEOPLE, k, **options, unknown="popular"), rows, k)


@pytest.mark.parametrize("form", ["list", "pairs"])
def test_ties_among_candidates_fall_as_in_the_whole_list(form, small, serve, monkeypatch):
    monkeypatch.setattr(filters, "FEW", 0.25)
    rec = serve(small, users=torch.ones(60, 1), items=torch.arange(40.0)[:, None] % 2)
    some, whole = [31, 4, 17, 8, 23, 9, 2], rec.recommend(k=40)
    expected = whole[whole["item"].isin(some)]
    found = rec.recommend(k=40, allow=some if form == "list" else expected[::-1])
    assert found[["user", "item"]].values.tolist() == expected[["user", "item"]].values.tolist()


@pytest.mark.parametrize("name", ["MF", "EASE by users", "EASE by items", "GFCF", "BuyAgain"])
def test_a_few_candidates_need_no_whole_row(name, served, monkeypatch):
    rec, full = served(name)
    for method in ("spread", "scores"):
        monkeypatch.setattr(type(rec.model), method, None, raising=False)
    pairs = full.query("user == 3 and item in (5, 11)")
    close(rec.score_pairs(pairs)["score"], pairs["score"])
    assert_best(rec.recommend(3, allow=[5, 11], exclude_seen=False), pairs, 10)


@each_model
@pytest.mark.parametrize("items", [[91, 4], list(range(95, 0, -3))], ids=["few", "many"])
def test_an_audience_is_the_best_of_all_users(name, items, served, monkeypatch):
    rec, _ = served(name)
    rows = rec.recommend(k=1000).query("item in @items")
    monkeypatch.setattr(ranking, "MAX_PEOPLE", 16)
    found = rec.audience(items, k=6)
    assert list(found.columns) == ["item", "user", "score", "rank"]
    assert found["item"].unique().tolist() == items
    assert_best(found, rows, 6, by="item")
    some = rec.audience(items, k=100, allow=[5, 9, 44, "stranger"])
    assert_best(some, rows[rows["user"].isin([5, 9, 44])], 100, by="item")


def test_ties_in_an_audience_go_to_the_user_with_more_rows(letters):
    assert "".join(letters.audience("a")["user"]) == "zwxy"
    assert "".join(letters.audience("a", exclude_seen=False)["user"]) == "zwvxuy"
    assert letters.audience([]).empty and letters.audience("a", allow=[]).empty
    with pytest.raises(TypeError, match="not a mapping, pairs or a mask"):
        letters.audience("a", allow=[True] * 6)


@pytest.mark.parametrize("name", ["MF", "EASE by users", "Ranker"])
def test_similar_takes_the_filters(name, served, shop):
    rec, table = served(name)[0], shop.attributes.to_frame()
    whole = rec.similar([3, 92], k=1000).rename(columns={"query": "user"})
    shelf = table["shelf"][3]
    for options, rows in [
        ({"where": f"shelf == {shelf}"}, whole[whole["item"].map(table["shelf"]) == shelf]),
        ({"allow": range(12), "deny": [5]}, whole.query("item < 12 and item != 5")),
        ({"allow": whole[::7].rename(columns={"user": "query"})}, whole[::7]),
    ]:
        assert_best(rec.similar([3, 92], 4, **options).rename(columns={"query": "user"}), rows, 4)


def test_pairs_keep_their_table_and_name_what_is_unknown(letters):
    pairs = pd.DataFrame({"item": list("ebe"), "n": 1, "user": list("uzu")}, index=[5, 5, 2])
    assert_frame_equal(letters.score_pairs(pairs), pairs.assign(score=np.float32([5, 8, 5])))
    assert "score" not in pairs and letters.score_pairs(pairs[:0]).shape == (0, 4)
    assert letters.score_pairs(pa.table({"user": ["u"], "item": ["c"]}))["score"].tolist() == [7]
    odd = pd.DataFrame({"user": ["u", "who", None], "item": ["what", "e", "e"]})
    for rows, message in ((odd[:1], "unknown item 'what'"), (odd[1:], "unknown user 'who'")):
        with pytest.raises(KeyError, match=message):
            letters.score_pairs(rows)
    scored = letters.score_pairs(odd, unknown="popular")
    np.testing.assert_array_equal(scored["score"], [np.nan, 3, 3])
    assert scored["fallback"].tolist() == [False, True, True]
    with pytest.raises(TypeError, match="must be a table"):
        letters.score_pairs([("u", "a")])


@each_model
def test_a_list_does_not_depend_on_who_else_is_asked_for(name, served):
    rec = served(name)[0]
    options = {"recent": {3: [8, 91], "stranger": [4]}, "diversity": 0.3}
    together = rec.recommend(PEOPLE, 5, **options)
    for user in (0, 3, 72, "stranger"):
        close(rec.recommend(user, 5, **options)["score"], together.query("user == @user")["score"])


@each_model
def test_recent_rows_serve_as_an_update_does(name, served):
    rec, full = served(name)
    recent = {3: [8, 91, 8], 6: [2], "new": [4, 5], 9: []}
    rows = pd.Series(recent).explode().dropna().rename_axis("user").reset_index(name="item")
    rows = rows.assign(time=rec.histories.clock.now, kind="purchase")
    dated = rows.assign(time=rows["time"] - 10**7, weight=[1, 3, -9, 2, 1, 1])
    for given, new in ((recent, rows), (dated, dated)):
        updated = rec.update(new)
        # An update also moves what is popular, which the rows of one request do not.
        if name in ("Popularity", "BuyAgain", "Ranker"):
            updated = updated.with_model(rec.model)
            vars(updated._engine)["scorer"] = rec._engine.scorer
        found = rec.recommend([*recent, 12], 7, recent=given)
        assert_best(found, updated.recommend([*recent, 12], 1000), 7)
    assert_best(rec.recommend(3, 7, exclude_seen=False), full.query("user == 3"), 7)


def test_recent_items_that_are_unknown_make_nobody_known(letters):
    with pytest.warns(UserWarning, match="set aside 1 of 2"):
        assert "".join(letters.recommend("u", recent={"u": ["b", "?"]})["item"]) == "cde"
    with warnings.catch_warnings(action="ignore"), pytest.raises(KeyError, match="unknown user"):
        letters.recommend("new", recent={"new": ["?"]})
