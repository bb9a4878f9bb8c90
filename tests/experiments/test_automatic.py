import math
import sys

import pandas as pd
import pytest

import graphrec as gr
from graphrec import memory
from graphrec.data.feedback import Feedback
from graphrec.experiments import automatic, candidates
from graphrec.experiments.search import climb
from graphrec.models.cost import Speed


def only(monkeypatch, *kinds):
    """Make auto try just these kinds of model, which keeps a test short."""

    def some(*arguments):
        every = candidates.families(*arguments)
        return [family for family in every if isinstance(family.forms[0].model, kinds)]

    monkeypatch.setattr(automatic, "families", some)


def test_climb_finds_a_peak_and_scores_no_point_twice():
    tried = []

    def score(point):
        tried.append(tuple(point.values()))
        return -((point["a"] - 7) ** 2) - (point["b"] - 1) ** 2

    grid = {"a": range(9), "b": range(9)}
    assert climb(score, grid, rounds=2) == {"a": 7, "b": 1}
    assert len(tried) == len(set(tried)) < 15
    assert climb(score, grid, stop=lambda: True) == {"a": 4, "b": 4}
    assert climb(score, grid, stop=lambda: True, start={"a": 1.2}) == {"a": 1.2, "b": 4}


@pytest.mark.parametrize("task", ["top-n", "next-item"])
def test_two_hundred_rows_without_optuna(task, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "optuna", None)
    log = gr.datasets.synthetic(num_users=25, num_items=30, num_interactions=200)
    rec = gr.auto(log, task)
    assert isinstance(rec, gr.Recommender)
    assert ("SASRec" if task == "next-item" else "MF") in set(rec.trials["model"])
    assert rec.trials["weight"].sum() == pytest.approx(1)
    assert len(rec.items) == log.num_items
    assert rec.recommend().merge(log.to_frame(), on=["user", "item"]).empty
    rec.save(tmp_path / "model")
    pd.testing.assert_frame_equal(gr.load(tmp_path / "model").recommend(), rec.recommend())


def test_it_tunes_blends_refits_and_says_so(monkeypatch):
    only(monkeypatch, gr.EASE, gr.ChebyCF)
    log, _, test = gr.split.per_user(gr.datasets.synthetic(300, 150, 4500), val=0)
    rec = gr.auto(log, "top-n", budget=600)
    assert (rec.trials["model"] == "EASE").sum() > 2
    assert rec.score >= 0.99 * rec.trials["score"].max() > 1.5 * rec.popularity_score
    assert rec.sizes.num_items == log.num_items
    assert len(rec.histories.values) == len(log)
    plain = gr.evaluate(gr.fit(gr.EASE(), log), test)["ndcg@20"]
    assert gr.evaluate(rec, test)["ndcg@20"] > 0.99 * plain
    assert f"ndcg@20: {rec.score:.4f} (popularity: {rec.popularity_score:.4f})" in str(rec)


def test_what_cannot_fit_the_time_is_left_out(tiny):
    rec = gr.auto(tiny[0], "top-n", budget=1e-6)
    assert isinstance(rec.model, gr.Popularity)
    assert rec.trials["note"][1:].str.fullmatch(r"left out: needs [\d.]+ s").all()
    assert "Chosen: 1.00 Popularity" in str(rec)


def test_what_cannot_fit_the_memory_gives_way_to_a_lighter_form(monkeypatch, tiny):
    only(monkeypatch, gr.EASE)
    exact = gr.EASE().memory(Feedback.from_log(tiny[0]), None)[0]
    monkeypatch.setattr(memory, "available", lambda device: exact)
    assert "solver=iterative" in gr.auto(tiny[0], "top-n").trials["settings"][1]
    monkeypatch.setattr(memory, "available", lambda device: 0)
    assert "GiB" in gr.auto(tiny[0], "top-n").trials["note"][1]


def test_a_slow_machine_shortens_training_and_refits_from_it(monkeypatch, tiny):
    only(monkeypatch, gr.MF)
    data, narrowest = Feedback.from_log(tiny[0]), gr.MF(dim=64)
    recipe = narrowest.recipe(data, None, None)
    slow = Speed(flop=600 / narrowest.cost(data, recipe, Speed(1.0, 0.0)).train, hop=1e-9)
    monkeypatch.setattr(Speed, "measure", lambda data: slow)
    rec = gr.auto(tiny[0], "top-n", budget=600)
    row = rec.trials.iloc[1]
    assert (row["model"], row["note"]) == ("MF", "(shortened)")
    assert "dim=64" in row["settings"]
    assert 0 < rec.history["loss"].count() < recipe.epochs


@pytest.mark.parametrize("task", ["top-n", "next-item"])
def test_a_log_with_nothing_to_hold_out(task):
    frame = pd.DataFrame({"user": [1, 2, 3], "item": list("aab"), "time": [1, 2, 3]})
    rec = gr.auto(gr.Interactions(frame, time="time"), task)
    assert rec.recommend([3])["item"].tolist() == ["a"]
    assert math.isnan(rec.score)
    assert "No row could be held out" in str(rec)


def test_mistakes_are_named(tiny):
    untimed = gr.Interactions(tiny[0].to_frame()[["user", "item"]])
    with pytest.raises(ValueError, match="task must be"):
        gr.auto(untimed, "rating")
    with pytest.raises(ValueError, match=r"next-item.*time"):
        gr.auto(untimed, "next-item")
    with pytest.raises(ValueError, match="budget"):
        gr.auto(untimed, budget=0)
    with pytest.raises(ValueError, match="unknown metric"):
        gr.auto(untimed, metric="auc@5")
