"""Pairs, filters, candidates and audiences against a full sort of all scores."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphrec as gr
from graphrec import ranking
from graphrec.models.closed_form import linear
from graphrec.serving import filters, where

MODELS = {
    "Popularity": gr.Popularity,
    "BuyAgain": lambda: gr.BuyAgain("30D"),
    "EASE by users": lambda: gr.EASE(half_life="200D"),
    "EASE by items": lambda: gr.EASE(max_items=60),
    "GFCF": gr.GFCF,
    "ChebyCF": gr.ChebyCF,
    "TransitionGraph": gr.TransitionGraph,
    "sparse TransitionGraph": lambda: gr.TransitionGraph(solver="sparse"),
    "AttributeKNN": gr.AttributeKNN,
    "MF": lambda: gr.MF(8),
    "SASRec": lambda: gr.SASRec(8, layers=1),
    "Blend": lambda: gr.Blend([gr.MF(8), gr.EASE()], [1, 2]),
    "Ranker": lambda: gr.Ranker(nominees=30),
}
each_model = pytest.mark.parametrize("name", MODELS)
#: Known users, one who has only attributes, and a stranger.
PEOPLE = [*range(0, 70, 3), 72, "stranger"]


@pytest.fixture(scope="module")
def shop():
    return gr.datasets.synthetic(70, 90, 900, seed=2, repeats=0.2, rich=True)


@pytest.fixture(scope="module")
def served(shop):
    """Each model with added items, and the score of every pair that is not barred."""

    @cache
    def build(name):
        options = {"target": "purchase", "repeats": name == "BuyAgain", "epochs": 2}
        rec = gr.fit(MODELS[name](), shop, **options, device="cpu").add_items(range(90, 96))
        everyone = [*rec.users.ids, 72, "stranger"]
        return rec, rec.recommend(everyone, k=1000, exclude_seen=False, unknown="popular")

    return build


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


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


# Conditions


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def teas(request, log_of, tmp_path_factory):
    table = pd.DataFrame(
        {
            "item": list("abcdz"),
            "Shelf": ["Tea", "tea", "green tea", None, "tea"],
            "tags": [["hot", "new"], ["hot"], [], ["cold"], ["hot"]],
            "price": np.float32([3.7, 20, np.nan, 5, 1]),
            "since": pd.to_datetime(["2024-01-05", "2024-03-01", None, "2023-12-31", "2020-01-01"]),
            "sale": [True, False, True, False, True],
            "gone": [0, 0, 1, None, 0],
            "code": [12345678901, 5, 6, 7, 8],
            "look": [[0.5, 1.5]] * 5,
        }
    )
    rec = gr.fit(gr.Popularity(), log_of(u="abcde").with_attributes(table))
    rec = rec.add_items(pd.DataFrame({"item": ["n"], "shelf": "tea", "price": 9, "tags": "new"}))
    if request.param == "loaded":
        rec.save(folder := tmp_path_factory.mktemp("teas"))
        rec = gr.load(folder)
    return rec


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("shelf == TEA", "abn"),
        ("shelf != tea", "cde"),
        ("shelf in green tea, coffee", "c"),
        ("tags == hot", "ab"),
        ("tags != hot", "cden"),
        ("tags not in new, cold", "bce"),
        (["tags == hot", "tags == new"], "a"),
        ("price <= 3.7", "a"),
        ("price == 20", "b"),
        (["price < 20", "shelf == tea"], "an"),
        ("since >= 2024-01-05", "ab"),
        ("since < 2024-01-01", "d"),
        ("sale == true", "ac"),
        ("sale != 1", "bden"),
        ("gone == false", "ab"),
        ("gone != true", "abden"),
        ("code == 12345678901", "a"),
        ("code not in 12345678901, 5", "cden"),
        ("shelf == coffee", ""),
        ("shelf in tea, black tea", "abn"),
        ([], "abcden"),
    ],
)
def test_conditions_on_attributes(conditions, expected, teas):
    options = {"where": conditions, "exclude_seen": False}
    for lists in (teas.recommend("u", **options), teas.recommend_for({"v": ["a"]}, **options)):
        assert "".join(sorted(lists["item"])) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("colour == red", r"no attribute .* \['Shelf', 'tags', 'price', 'since', 'sale', "),
        ("gone != yes", "needs numbers"),
        ("shelf != tea, coffee", "is one value"),
        ("since > 2024-01-05 10:00", "only the day"),
        ("look > 1", "no attribute that can be compared"),
        ("shelf > 3", "needs numbers"),
        ("price", "cannot read the condition"),
    ],
)
def test_a_condition_that_cannot_be_told_is_refused(condition, message, teas):
    with pytest.raises(ValueError, match=message):
        teas.recommend("u", where=condition)


def test_conditions_need_attributes(letters):
    with pytest.raises(ValueError, match="there are none"):
        letters.recommend("u", where="price < 3")


def test_only_the_latest_conditions_are_kept(teas):
    matching = where.Where(teas.catalogue.attributes("item"), teas.items)
    first = matching("price < 4")
    assert matching("price < 4") is first
    for limit in range(where.KEPT):
        matching(f"price > {limit}")
    assert matching("price < 4") is not first


# Variety


def test_variety_follows_its_formula(small, serve):
    rec = serve(small)
    vectors = rec.embeddings().items
    vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    cosines = vectors @ vectors.T
    for share in (0.3, 1):
        found = rec.recommend(range(4), 6, diversity=share)
        for user, pool in rec.recommend(range(4), 50).groupby("user"):
            scores = pool.set_index("item")["score"]
            gains, chosen = (scores - scores.min()) / np.ptp(scores), [scores.idxmax()]
            while len(chosen) < 6:
                margins = (1 - share) * gains - share * cosines[chosen].max(axis=1)
                chosen.append(margins.drop(chosen).idxmax())
            assert found["item"][found["user"] == user].tolist() == chosen
            close(found["score"][found["user"] == user], scores[chosen])


@each_model
def test_variety_makes_the_items_of_a_list_less_alike(name, served):
    rec, full = served(name)
    assert_frame_equal(rec.recommend(k=5, diversity=0), rec.recommend(k=5), check_exact=True)
    plain, varied = (rec.recommend(k=5, diversity=share, deny=[1]) for share in (0, 0.7))
    assert len(varied.merge(full, on=["user", "item"])) == len(plain)
    assert 1 not in set(varied["item"])
    assert_frame_equal(plain.query("rank == 1"), varied.query("rank == 1"))
    if name not in ("MF", "SASRec"):  # whose vectors have learned nothing in two epochs
        log = rec.to_log()
        before, after = (gr.evaluate(x, log, 5, "diversity", train=log) for x in (plain, varied))
        assert after["diversity@5"] > before["diversity@5"]


def test_variety_in_short_lists_and_similar_items(letters, small, serve):
    assert sorted(letters.recommend("w", k=9, diversity=1)["item"]) == ["a", "b"]
    assert letters.recommend("w", allow=[], diversity=0.5).empty
    plain, varied = (serve(small).similar(3, 5, diversity=share)["item"] for share in (0, 0.9))
    assert plain[0] == varied[0] and set(plain) != set(varied)
    for share in (-0.1, 1.1, np.nan):
        with pytest.raises(ValueError, match="diversity must be"):
            letters.recommend("w", diversity=share)
