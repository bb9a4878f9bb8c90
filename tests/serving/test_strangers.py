"""Users who are known by their attributes alone."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import graphrec as gr
from graphrec.serving.strangers import RIDGE

TABLE = pd.DataFrame({"user": range(66), "city": list("xyz") * 22, "age": list("ab") * 33})


@pytest.fixture(scope="module")
def rec(small):
    log = gr.Interactions(small.to_frame()).with_attributes(TABLE, of="user")
    return gr.fit(gr.EASE(), log)


def test_scores_are_those_of_a_dense_ridge_regression(rec, small):
    had, n = small.to_csr().toarray().astype(float), small.num_users
    own = pd.get_dummies(TABLE.set_index("user")).astype(float)
    own *= np.log((1 + n) / (1 + own.loc[small.users.ids].sum())) + 1
    own = own.div(np.linalg.norm(own, axis=1), axis=0)
    x = own.loc[small.users.ids].to_numpy()
    weights = np.linalg.solve(x.T @ x + RIDGE * np.eye(5), x.T @ (had - had.mean(0)))
    expected = n * (had.mean(0) + own.loc[60:].to_numpy() @ weights)

    lists = rec.recommend(range(60, 66), k=1000)
    found = lists.pivot(index="user", columns="item", values="score")
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_they_get_better_than_popular_items():
    log = gr.datasets.synthetic(500, 150, rich=True)
    later = log.to_frame()["user"].to_numpy() % 5 == 0
    rec, test = gr.fit(gr.Popularity(), log.take(~later), target="purchase"), log.take(later)
    nobodies = {user: [] for user in test.users.ids}
    described, popular = (
        gr.evaluate(lists, test, target="purchase")["ndcg@20"]
        for lists in (
            rec.recommend(test.users, 20),
            rec.recommend_for(nobodies, 20, unknown="popular"),
        )
    )
    assert described > 1.3 * popular


def test_all_three_sorts_of_people_in_one_call(rec):
    people, options = ["nobody", 61, 0, 62], {"deny": [1, 2], "unknown": "popular"}
    lists = rec.recommend(people, **options)
    for person, own in lists.groupby("user", sort=False):
        alone = rec.recommend([person], **options)
        assert own["item"].tolist() == alone["item"].tolist()
        assert own["fallback"].tolist() == [person == "nobody"] * 10
    with pytest.raises(KeyError, match="unknown user 'nobody'"):
        rec.recommend(people)


def test_attributes_can_come_after_the_fit_and_are_saved(rec, small, tmp_path):
    plain = gr.Interactions(small.to_frame())
    nothing = plain.take([])
    later = gr.fit(gr.EASE(), plain).update(nothing.with_attributes(TABLE[60:], of="user"))
    popular = later.recommend("nobody", unknown="popular")
    assert later.recommend(61)["item"].tolist() == popular["item"].tolist()
    later = later.update(nothing.with_attributes(TABLE[:60], of="user"))
    later.save(tmp_path)
    for one in (later, gr.load(tmp_path, device="cpu")):
        assert_frame_equal(one.recommend([61, 62]), rec.recommend([61, 62]))


def test_a_save_leaves_no_attributes_of_the_model_that_it_replaces(rec, small, tmp_path):
    rec.save(tmp_path)
    assert len(pd.read_parquet(tmp_path / "user-attributes.parquet")) == len(TABLE)
    gr.fit(gr.Popularity(), small).save(tmp_path)
    assert pd.read_parquet(tmp_path / "user-attributes.parquet").empty
