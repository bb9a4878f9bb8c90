import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import graphrec as gr


@pytest.fixture(scope="module")
def ranker():
    shop = gr.datasets.synthetic(150, 200, seed=0, repeats=0.2, rich=True)
    rec = gr.fit(gr.Ranker(nominees=60), shop, target="purchase", repeats=True, device="cpu")
    return rec.add_items(range(200, 205))


def test_the_error_names_the_way_to_vectors(ranker):
    with pytest.raises(TypeError, match=r"with_vectors\(\)"):
        ranker.embeddings()


def test_a_plain_search_among_the_vectors_finds_the_lists(ranker):
    users, items = ranker.with_vectors(64).embeddings()
    assert users.shape == (150, 64) and items.shape == (205, 64)
    found = (users @ items.T).stack().groupby("user").nlargest(10).droplevel(0)
    expected = ranker.recommend(k=10).set_index(["user", "item"])
    assert expected.index.isin(found.index).mean() > 0.9


def test_the_result_is_a_whole_recommender(ranker, tmp_path):
    rec = ranker.with_vectors(16)
    assert_frame_equal(ranker.with_vectors(16).recommend(), rec.recommend(), check_exact=True)
    rec.save(tmp_path)
    loaded = gr.load(tmp_path, device="cpu")
    assert_frame_equal(loaded.recommend(where="price < 9"), rec.recommend(where="price < 9"))
    later = loaded.add_items([210]).forget(3, 201)
    assert len(later.similar(210)) == len(later.recommend_for({"visitor": [204]})) == 10


def test_short_lists_and_more_width_than_items(letters):
    rec = letters.with_vectors()
    assert np.isfinite(rec.embeddings().items).all(axis=None)
    assert rec.recommend("w")["item"].tolist() == ["a", "b"]
