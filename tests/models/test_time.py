"""Half-lives, repeats, ties and "now", against values worked out on paper or in NumPy."""

import numpy as np
import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.data.task import Task
from graphrec.sampling import seeded

START = pd.Timestamp("2024-01-01")


def dated(*rows):
    """The log of ``(user, item, day)``."""
    frame = pd.DataFrame(rows, columns=["user", "item", "day"])
    return gr.Interactions(
        frame.assign(time=START + pd.to_timedelta(frame["day"], "D")), time="time"
    )


def scores(lists):
    return dict(zip(lists["item"], lists["score"], strict=True))


def table(rec):
    lists = rec.recommend(k=len(rec.items), exclude_seen=False)
    return lists.pivot(index="user", columns="item", values="score").to_numpy()


SHOP = [("u", "tea", 0), ("u", "tea", 2), ("u", "jam", 4), ("v", "tea", 0), ("w", "egg", 6)]


def test_popularity_counts_each_user_by_their_latest_row_and_update_moves_now():
    rec = gr.fit(gr.Popularity(half_life="2D"), dated(*SHOP), repeats=True)
    assert scores(rec.recommend("u")) == pytest.approx({"egg": 1, "jam": 1 / 2, "tea": 3 / 8})
    later = rec.update(dated(("x", "tea", 8)))
    assert scores(later.recommend("u")) == pytest.approx(
        {"egg": 1 / 2, "jam": 1 / 4, "tea": 19 / 16}
    )
    assert scores(rec.recommend("u"))["egg"] == 1


def test_rows_without_a_time_happen_now():
    rec = gr.fit(gr.Popularity(half_life="2D"), dated(*SHOP), repeats=True)
    later = rec.update(pd.DataFrame({"user": ["x"], "item": ["jam"]}))
    assert scores(later.recommend("u")) == pytest.approx({"egg": 1, "jam": 3 / 2, "tea": 3 / 8})


def test_buy_again_lists_own_items_and_then_popular_ones():
    often = gr.fit(gr.BuyAgain(), dated(*SHOP), repeats=True).recommend("u")
    assert often["item"].tolist() == ["tea", "jam", "egg"]
    assert often["score"].tolist()[:2] == [2, 1]
    lately = gr.fit(gr.BuyAgain(half_life="2D"), dated(*SHOP), repeats=True)
    assert lately.recommend("u")["score"].tolist()[:2] == [1, 3 / 4]
    assert lately.recommend("v")["item"].tolist() == ["tea", "egg", "jam"]
    assert lately.explain("u", "tea")["weight"].tolist() == [3 / 4, 0]
    with pytest.warns(UserWarning, match="repeats=True"):
        gr.fit(gr.BuyAgain(), dated(*SHOP))


def test_unknown_users_get_what_is_popular_now():
    old = [(f"o{n}", "old", n) for n in range(60)]
    rec = gr.fit(gr.EASE(), dated(*old, *[(f"n{n}", "new", 300 + n) for n in range(20)]))
    assert rec.recommend(["x"], unknown="popular")["item"].tolist() == ["new", "old"]


@pytest.mark.parametrize(
    "model",
    [
        gr.EASE(),
        gr.EASE(solver="iterative"),
        gr.EASE(max_items=20),
        gr.ChebyCF(),
        gr.GFCF(),
        gr.TransitionGraph(),
        gr.TransitionGraph(solver="sparse"),
        gr.Blend([gr.EASE(), gr.ChebyCF()], [1, 1]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("shape", [(60, 30), (30, 60)])
def test_without_evidence_a_list_is_the_most_popular_items(model, shape):
    frame = gr.datasets.synthetic(*shape, 400).to_frame()
    loners = pd.DataFrame({"user": [900, 901], "item": [900, 901], "time": frame["time"].max()})
    rec = gr.fit(model, gr.Interactions(pd.concat([frame, loners]), time="time"))
    popular = frame.groupby("item")["user"].nunique().sort_values(ascending=False, kind="stable")
    for lists in (rec.recommend([900]), rec.recommend().query("user == 900")):
        assert lists["item"].tolist() == popular.index[:10].tolist()


@pytest.fixture(scope="module")
def faded():
    """A log, and the weight of each pair as of now and as of its user's latest row."""
    log = gr.datasets.synthetic(40, 25, 400, repeats=0.2)
    latest = log.to_frame().pivot_table("time", "user", "item", "max").to_numpy()
    ends = np.nanmax(latest), np.nanmax(latest, 1, keepdims=True)
    return log, *(np.nan_to_num(0.5 ** ((end - latest) / (90 * 86_400))) for end in ends)


@pytest.mark.parametrize("max_items", [None, 10])
def test_ease_with_a_half_life_follows_the_formula(faded, max_items):
    log, now, own = faded
    head = np.sort(np.argsort(-now.sum(0))[:max_items])
    root = np.sqrt(now[:, head])
    inverse = np.linalg.inv(root.T @ root + 3 * np.eye(len(head)))
    expected = np.zeros_like(now)
    expected[:, head] = own[:, head] @ (np.eye(len(head)) - inverse / inverse.diagonal())
    rec = gr.fit(gr.EASE(3, half_life="90D", max_items=max_items), log)
    np.testing.assert_allclose(table(rec), expected, atol=1e-5)
    for item in range(log.num_items):
        assert rec.explain(0, item)["weight"].sum() == pytest.approx(expected[0, item], abs=1e-5)


def test_a_filter_with_a_half_life_follows_the_formula(faded):
    log, now, own = faded
    scaled = now / np.sqrt(now.sum(1, keepdims=True) * now.sum(0))
    found = table(gr.fit(gr.GFCF(rank=0, half_life="90D"), log))
    np.testing.assert_allclose(found, own @ scaled.T @ scaled, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "how"),
    [(gr.MF, {}), (gr.MF, {"large": True}), (gr.MF, {"loss": "bpr"}), (gr.AttentiveGCN, {})],
)
def test_a_graph_model_with_a_half_life_follows_a_change_of_taste(kind, how):
    fans = [
        (f"{g}{u}", f"{g}{(u + n) % 8}", 200) for g in "ab" for u in range(24) for n in range(5)
    ]
    own = [("x", f"a{n}", 0) for n in range(6)] + [("x", f"b{n}", 200) for n in range(2)]
    for half_life, genre in ((None, "a"), ("10D", "b")):
        rec = gr.fit(kind(4, half_life=half_life), dated(*fans, *own), epochs=100, **how)
        everything = {"k": 16, "exclude_seen": False}
        for lists in (
            rec.recommend("x", **everything),
            rec.recommend_for(dated(*own), **everything),
        ):
            assert lists.groupby(lists["item"].str[0])["score"].mean().idxmax() == genre


@pytest.mark.parametrize("kind", [gr.TransitionGraph, gr.ChebyCF, gr.EASE])
def test_a_half_life_forgets_what_used_to_go_together(kind):
    then = [(f"o{n}", item, day) for n in range(40) for day, item in enumerate(["tea", "milk"])]
    now = [
        (f"n{n}", item, 200 + day) for n in range(8) for day, item in enumerate(["tea", "lemon"])
    ]
    rest = [(f"r{n}", f"x{(n + day) % 9}", 200 + day) for n in range(30) for day in range(2)]
    log, tea = dated(*then, *now, *rest), {"visitor": ["tea"]}
    for half_life, partner in ((None, "milk"), ("10D", "lemon")):
        lists = gr.fit(kind(half_life=half_life), log).recommend_for(tea, allow=["milk", "lemon"])
        assert lists["item"][0] == partner


def test_a_visitor_is_weighted_by_the_times_of_their_rows(faded):
    log = faded[0]
    rec, rows = gr.fit(gr.EASE(half_life="30D"), log), log.to_frame().query("user == 3")
    np.testing.assert_allclose(rec.recommend_for(rows)["score"], rec.recommend(3)["score"])


def test_a_half_life_needs_times():
    with pytest.raises(ValueError, match="half_life needs a log with times"):
        gr.fit(gr.EASE(half_life="7D"), gr.Interactions(dated(*SHOP).to_frame()))


def test_repeats_reach_lists_evaluation_validation_and_the_folder(tmp_path):
    train, later = dated(*SHOP), dated(("u", "tea", 9), ("w", "egg", 9))
    gr.fit(gr.BuyAgain(), train, repeats=True).save(tmp_path)
    rec = gr.load(tmp_path)
    assert rec.repeats
    assert rec.recommend_for({"x": ["jam"]}, k=1)["item"].tolist() == ["jam"]
    assert rec.recommend("u", exclude_seen=True)["item"].tolist() == ["egg"]
    assert gr.evaluate(rec, later, k=1)["hr@1"] == 1
    assert gr.fit(gr.BuyAgain(), train, later, repeats=True).history["ndcg@20"].tolist() == [1]
    with pytest.raises(ValueError, match="at the same time"):
        gr.evaluate(rec, train + dated(("u", "new", 9)))
    with pytest.raises(TypeError, match="repeats must be True or False"):
        gr.fit(gr.EASE(), train, repeats="yes")


@pytest.mark.parametrize("timed", [True, False])
def test_a_blend_learns_that_users_come_back(timed):
    frame = gr.datasets.synthetic(200, 300, 4000, repeats=0.7).to_frame()
    log = gr.Interactions(frame, time="time" if timed else None)
    rec = gr.fit(gr.Blend([gr.BuyAgain(), gr.Popularity()]), log, repeats=True)
    assert rec.history.query("stage == 'blend'")["ndcg@20"].item() > 0.4
    assert len(rec.recommend(k=1).merge(frame[["user", "item"]].drop_duplicates())) > 190


@pytest.mark.parametrize(("repeats", "expected"), [(False, {2}), (True, {0, 2})])
def test_an_own_item_is_a_negative_only_where_repeats_count(repeats, expected):
    data = Feedback.from_log(dated(("u", 0, 0), ("u", 1, 1), ("v", 2, 0)), Task(repeats))
    model = gr.SASRec(4)
    model.build(data.sizes)
    (objective,) = model.objectives(data, model.recipe(data, "bce", False))
    users = torch.zeros(50, dtype=torch.long)
    assert set(objective.negatives(users, users + 1, seeded(0))[0].tolist()) == expected
