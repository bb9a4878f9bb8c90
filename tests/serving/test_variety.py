"""Lists that trade score for variety."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import graphrec as gr
from tests.serving.cases import close, each_model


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
