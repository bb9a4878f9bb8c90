from math import log2, sqrt

import numpy as np
import pandas as pd
import pytest

import graphrec as gr

METRICS = ["novelty", "diversity"]


def pairs(**items):
    rows = [(user, item, n) for user, own in items.items() for n, item in enumerate(own, 1)]
    return pd.DataFrame(rows, columns=["user", "item", "rank"])


def test_values_worked_out_on_paper():
    # Of four users, all have had a, two b (one of them twice), one c, and none x.
    train = gr.Interactions(pairs(p="abb", q="ab", r="ac", s="a"))
    lists, test = pairs(p="abc", q="cx", r="b"), gr.Interactions(pairs(p="a", q="a", r="a", s="a"))
    found = gr.evaluate(lists, test, [2, 3], METRICS, train=train).per_user
    assert found["novelty@3"].tolist() == pytest.approx([(0 + 1 + 2) / 3, 2, 1, 0])
    assert found["novelty@2"]["p"] == pytest.approx(0.5)
    assert found["diversity@3"].tolist() == pytest.approx([1 - (2 / sqrt(8) + 1 / 2) / 3, 1, 0, 0])
    assert found["diversity@2"]["p"] == pytest.approx(1 - 2 / sqrt(8))


def test_a_recommender_is_measured_by_its_own_rows(planted):
    train, val, test = planted
    rec = gr.fit(gr.EASE(), train, val)
    report = gr.evaluate(rec, test, 5, METRICS)
    rows = (train + val).to_frame()
    had = pd.crosstab(rows["user"], rows["item"]).clip(upper=1)
    for user, items in rec.recommend(range(20), 5).groupby("user")["item"]:
        own = had[items].to_numpy()
        cosines = own.T @ own / np.sqrt(np.outer(own.sum(0), own.sum(0)))
        expected = np.mean([log2(len(had) / n) for n in own.sum(0)]), (25 - cosines.sum()) / 20
        assert report.per_user.loc[user].tolist() == pytest.approx(expected)


def test_given_lists_need_the_training_rows():
    lists, test = pairs(p="ab"), gr.Interactions(pairs(p="a"))
    with pytest.raises(ValueError, match="pass those as train="):
        gr.evaluate(lists, test, metrics="novelty")
    with pytest.raises(ValueError, match="same IDs"):
        gr.evaluate(lists, test, metrics="novelty", train=gr.Interactions(pairs(p="yz")))
