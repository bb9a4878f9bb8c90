"""Kinds, likes, returns and weights, from a fit to the lists."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import graphrec as gr

COLUMNS = ["user", "item", "event", "quantity", "stars"]
ROLES = {"time": "time", "kind": "event", "weight": "quantity", "liked": "stars >= 4"}
START, NAN = 10**9, np.nan
MODELS = {
    "Popularity": gr.Popularity(),
    "BuyAgain": gr.BuyAgain(),
    "EASE": gr.EASE(),
    "GFCF": gr.GFCF(),
    "TransitionGraph": gr.TransitionGraph(),
    "AttentiveGCN": gr.AttentiveGCN(dim=8),
    "SASRec": gr.SASRec(dim=8, layers=1, max_len=10),
    "Blend": gr.Blend([gr.EASE(), gr.MF(8)]),
    "Ranker": gr.Ranker([gr.EASE()], nominees=10),
    "auto": None,
}
#: Ann keeps 0 and some of 5, dislikes 1, returns 2, only views 3, and comes to like 4. Bob likes
#: nothing, and nobody likes 99.
STORY = [
    ("ann", 0, "buy", 1, 5),
    ("ann", 1, "buy", 1, 2),
    ("ann", 1, "view", 1, NAN),
    ("ann", 2, "buy", 2, NAN),
    ("ann", 2, "return", -2, NAN),
    ("ann", 3, "view", 1, NAN),
    ("ann", 4, "buy", 1, 1),
    ("ann", 4, "buy", 1, 5),
    ("ann", 5, "buy", 3, NAN),
    ("ann", 5, "return", -1, NAN),
    ("bob", 0, "buy", 1, 1),
    ("bob", 99, "buy", 1, 1),
]


def frame(rows, start=START + 10**5):
    return pd.DataFrame(rows, columns=COLUMNS).assign(time=start + np.arange(len(rows)))


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    crowd = {
        "user": [f"u{n}" for n in random.integers(40, size=500)],
        "item": random.integers(20, size=500),
        "event": random.choice(["buy", "view"], 500),
        "quantity": random.integers(1, 4, 500),
        "time": START + 100 * np.arange(500),
    }
    return gr.Interactions(pd.concat([frame(STORY, START), pd.DataFrame(crowd)]), **ROLES)


@pytest.fixture(scope="module", params=MODELS)
def rec(request, log):
    if (model := MODELS[request.param]) is None:
        return gr.auto(log, target="Buy", repeats=False, budget=1)
    trained = request.param in ("AttentiveGCN", "SASRec", "Blend")
    return gr.fit(model, log, target="Buy", **({"epochs": 1} if trained else {}))


def hidden(rec, user, **arguments):
    serve = rec.recommend_for if isinstance(user, dict | pd.DataFrame) else rec.recommend
    lists = serve(user, k=100, **arguments)
    assert np.isfinite(lists["score"]).all()
    return set(rec.items.ids) - set(lists["item"])


def test_what_is_hidden(rec):
    assert rec.target == ("buy",)
    assert hidden(rec, "ann") == {0, 1, 2, 4, 5}
    assert hidden(rec, "ann", exclude_seen=False) == {1, 2}
    assert hidden(rec, "bob", exclude_seen=False) == {0, 99}
    assert hidden(rec, frame(STORY[:10])) == {0, 1, 2, 4, 5}
    assert hidden(rec, frame(STORY[10:]), exclude_seen=False) == {0, 99}
    assert hidden(rec, {"visitor": [3]}) == {3}


def test_pairs_that_are_not_liked_explain_nothing(rec):
    assert set(rec.explain("ann", 7)["item"]) == {0, 3, 4, 5}
    assert rec.explain("bob", 7).empty
    assert np.isfinite(rec.similar([99, 0])["score"]).all()


def test_later_rows_hide_and_free_pairs_also_after_a_save(rec, tmp_path):
    later = [
        ("ann", 0, "buy", 1, 1),
        ("ann", 1, "BUY", 1, 4),
        ("ann", 5, "return", -2, NAN),
        ("ann", 6, "wish", 1, NAN),
        ("cy", 7, "buy", 1, 1),
    ]
    rec.save(tmp_path)
    updated = gr.load(tmp_path, device="cpu").update(frame(later))
    assert hidden(updated, "ann", exclude_seen=False) == {0, 2, 5}
    assert hidden(updated, "ann") == {0, 1, 2, 4, 5}
    assert hidden(updated, "cy") == {7}
    as_log = gr.Interactions(frame(later), **ROLES)
    updated.save(tmp_path)
    copies = rec.update(as_log), rec.update(as_log.to_frame()), gr.load(tmp_path, device="cpu")
    for copy in (*copies, pickle.loads(pickle.dumps(updated))):
        assert_frame_equal(copy.recommend(), updated.recommend(), atol=1e-5)


def test_a_warm_start_keeps_each_row_once(rec, log):
    later = gr.Interactions(
        frame([("ann", 0, "return", -1, NAN), ("bob", 0, "buy", 1, 5)]), **ROLES
    )
    for new in (later, log + later):
        grown = gr.auto(new, warm_start=rec, budget=1)
        rows = (one.to_frame() for one in (grown.to_log(), log + later))
        assert_frame_equal(*(x.sort_values(["user", "time"], ignore_index=True) for x in rows))
        assert hidden(grown, "ann", exclude_seen=False) == {0, 1, 2}
        assert hidden(grown, "bob", exclude_seen=False) == {99}


def test_popularity_on_paper():
    rows = [
        ("u", "a", "buy", 3, 5),
        ("v", "a", "buy", 1, 5),
        ("u", "b", "buy", 4, 5),
        ("u", "b", "return", -1, NAN),
        ("v", "c", "buy", 1, 1),
        ("w", "c", "buy", 1, 5),
        ("w", "d", "view", 1, NAN),
        ("x", "c", "buy", 1, 2),
    ]
    rec = gr.fit(gr.Popularity(), gr.Interactions(frame(rows), **ROLES), target="buy")
    # A usual purchase is of 1, and a pair counts log2(1 + its net weight).
    scores = rec.recommend_for({"visitor": ["d"]}, exclude_seen=False)
    assert dict(zip(scores["item"], scores["score"], strict=True)) == pytest.approx(
        {"a": 2 + 1, "b": 2, "c": 1, "d": 0}
    )


def test_the_fallback_counts_only_answers_and_marks_who_has_liked_nothing():
    rows = [(user, "seen", "view", 1, NAN) for user in "uvw"]
    rows += [(user, "poor", "buy", 1, 1) for user in "uvx"] + [("w", "good", "buy", 1, 5)]
    rec = gr.fit(gr.EASE(), gr.Interactions(frame(rows, 0), **ROLES), target="buy")
    best = rec.recommend(["new", "x", "u"], k=1, unknown="popular")
    assert best["item"].tolist()[:2] == ["good", "good"]
    assert best["fallback"].tolist() == [True, True, False]


def test_rows_must_name_their_kind_if_there_is_a_target(log):
    rec = gr.fit(gr.Popularity(), log, target="buy")
    with pytest.raises(ValueError, match="do not say which kind"):
        rec.update(frame(STORY).drop(columns="event"))
