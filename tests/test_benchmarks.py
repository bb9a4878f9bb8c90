"""The benchmarks cut logs as they say, and their baselines and peers compute what they should."""

import math
import os

import numpy as np
import pandas as pd
import pytest

from benchmarks import search, sides, timing
from benchmarks.future import rules
from benchmarks.future.__main__ import judging
from benchmarks.future.protocol import Window
from benchmarks.peers import pyg
from graphrec.experiments.search import climb

DAY = pd.Timedelta("1D")


def dated(rows):
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    return log.assign(time=pd.Timestamp("2020-01-01") + log["time"] * DAY)


@pytest.fixture
def log():
    """Forty rows. Row 36 is nine tenths through, and row 35 has the same time."""
    past = [("bob", "milk", day) for day in range(32)]
    past += [("ann", "tea", 32), ("bob", "jam", 33), ("bob", "jam", 34)]
    later = [("ann", "tea", 40), ("ann", "jam", 40), ("ann", "jam", 41), ("ann", "new", 42)]
    return dated([*past, *later, ("cat", "tea", 43)])


def pairs(window):
    return sorted(window.truth.itertuples(index=False, name=None))


def test_the_cut_keeps_equal_times_together_and_drops_users_without_a_history(log):
    window = Window.last(log, repeats=True)
    assert len(window.past) == 35
    assert pairs(window) == [("ann", "jam"), ("ann", "new"), ("ann", "tea")]
    assert pairs(Window.last(log, repeats=False)) == [("ann", "jam"), ("ann", "new")]


def test_tuning_uses_the_last_ninth_of_the_past(log):
    window = Window.last(log, repeats=True).before()
    assert len(window.past) == 31
    assert pairs(window) == [("bob", "jam"), ("bob", "milk")]
    assert pairs(Window.last(log, repeats=False).before()) == [("bob", "jam")]


def test_an_unknown_item_is_a_miss(log):
    # Tea is hidden. Without decay milk comes before jam, and with it after: 0.25 against 1.5.
    scores = judging("popular", Window.last(log, repeats=False), DAY)
    second = 1 / math.log2(3)
    assert scores({"half_life": math.inf})["ndcg@20"] == pytest.approx(second / (1 + second))
    assert scores({"half_life": 1}) == pytest.approx(
        {"ndcg@20": 1 / (1 + second), "recall@20": 0.5}
    )


@pytest.mark.parametrize("shape", [(9, 5), (5, 9)])
def test_ease_with_decay_follows_its_formula(shape):
    ages = np.random.default_rng(0).permutation(45).reshape(shape)
    had = ages % 3 != 1
    user, item = had.nonzero()
    history = rules.History(user, item, pd.Series(pd.Timestamp(0) - ages[had] * DAY), DAY)

    x = had * np.sqrt(0.5 ** (ages / 20))
    inverse = np.linalg.inv(x.T @ x + 2 * np.eye(shape[1]))
    weights = np.eye(shape[1]) - inverse / inverse.diagonal()
    idle = ages.min(1, keepdims=True, where=had, initial=45)
    expected = (had * 0.5 ** ((ages - idle) / 7)) @ weights
    scores = rules.ease(history, half_life=20, l2=2, memory=7)(np.arange(shape[0]))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_a_walk_goes_on_from_its_start_and_an_edge_is_noticed():
    grid, tried = {"a": [1, 2, 3, 4, 5, 6], "b": [1, math.inf]}, []
    best = climb(lambda one: tried.append(one["a"]) or one["a"], grid, start={"a": 5})
    assert tried[0] == min(tried) == 5
    assert search.edges(best, grid) == ["a", "b"]
    assert search.edges({"a": 5, "b": math.inf}, grid) == []


@pytest.mark.parametrize("model", pyg.MODELS)
def test_trimming_leaves_pygs_loss_and_gradients(model, monkeypatch):
    monkeypatch.setattr(pyg, "BATCH", 16)  # so that most nodes are left out
    assert pyg.disagreement(sides.rows_file("tiny"), model) < 1e-5


@pytest.mark.skipif("GRAPHREC_RECBOLE_PYTHON" not in os.environ, reason="needs RecBole")
@pytest.mark.parametrize("model", ["LightGCN", "NGCF", "GCMC"])
def test_trimming_leaves_recboles_loss_and_gradients(model, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(timing.ROOT))
    rows = sides.rows_file("small")
    assert timing.fresh("peers.recbole.disagreement", rows=rows, model=model) < 1e-5
