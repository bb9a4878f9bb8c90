import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import graphrec as gr

pytest.importorskip("usearch")

ITEMS, USERS = 3000, 100


@pytest.fixture(scope="module")
def exact(serve):
    generator = torch.Generator().manual_seed(0)
    # Lengths differ, so that the order by cosine is not the order by dot product.
    items = torch.randn(ITEMS, 12, generator=generator) * torch.rand(ITEMS, 1, generator=generator)
    frame = pd.DataFrame({"user": np.arange(ITEMS) % USERS, "item": np.arange(ITEMS)})
    users = torch.randn(USERS, 12, generator=generator)
    return serve(gr.Interactions(frame), users=users, items=items)


@pytest.fixture(scope="module")
def indexed(exact):
    return exact.with_index(breadth=80)


def test_it_finds_nearly_all_of_the_exact_lists_with_exact_scores(exact, indexed, monkeypatch):
    expected = exact.recommend(k=20)
    monkeypatch.delattr("graphrec.ranking.rank")  # so that the exact scorer cannot stand in
    found = indexed.recommend(k=20)
    both = found.merge(expected, on=["user", "item"])
    assert len(found) == len(expected)
    assert len(both) >= 0.95 * len(expected)
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-5)
    assert not (found["item"] % USERS == found["user"]).any()
    assert list(indexed.recommend(7, k=20)["item"]) == list(found["item"][found["user"] == 7])


def test_filters_hold(exact, indexed):
    best = exact.recommend(k=3)
    assert indexed.recommend(deny=best).merge(best, on=["user", "item"]).empty
    assert (indexed.recommend(allow=range(0, ITEMS, 2))["item"] % 2 == 0).all()


@pytest.mark.parametrize("options", [{"allow": range(5)}, {"allow": range(150)}, {"k": 2000}])
def test_narrow_filters_and_long_lists_are_exact(exact, indexed, options):
    assert_frame_equal(indexed.recommend([3, 4], **options), exact.recommend([3, 4], **options))


def test_it_survives_saving_and_updating(indexed, tmp_path):
    indexed.save(tmp_path)
    loaded = gr.load(tmp_path, device="cpu")
    assert loaded.index.breadth == 80
    assert_frame_equal(loaded.recommend(), indexed.recommend())
    grown = loaded.update(pd.DataFrame({"user": ["new"], "item": [5]})).with_index(breadth=90)
    assert grown.index.graph is loaded.index.graph
    assert len(grown.recommend("new")) == 10


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda rec: pickle.loads(pickle.dumps(rec))])
def test_it_survives_pickling_and_copying(duplicate, tiny, monkeypatch):
    rec = gr.fit(gr.AttentiveGCN(8), tiny[0], epochs=1, device="cpu").with_index(breadth=12)
    expected, twin = rec.recommend(k=2, exclude_seen=False), duplicate(rec)
    monkeypatch.delattr("graphrec.ranking.rank")
    assert twin.index.breadth == 12
    assert_frame_equal(twin.recommend(k=2, exclude_seen=False), expected)
