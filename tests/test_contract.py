"""What every model promises. A new model joins with one line in ``MODELS``."""

import copy
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.nn import GATv2Conv, SAGEConv

import graphrec as gr

# name: (the model, the arguments of fit under which it learns the planted log)
MODELS = {
    "Popularity": (lambda: gr.Popularity(), {}),
    "EASE": (lambda: gr.EASE(), {}),
    "EASE-iterative": (lambda: gr.EASE(solver="iterative"), {}),
    "ChebyCF": (lambda: gr.ChebyCF(), {}),
    "GFCF": (lambda: gr.GFCF(), {}),
    "TransitionGraph": (lambda: gr.TransitionGraph(), {}),
    "TransitionGraph-iterative": (lambda: gr.TransitionGraph(solver="iterative"), {}),
    "TransitionGraph-sparse": (lambda: gr.TransitionGraph(solver="sparse"), {}),
    "Blend": (lambda: gr.Blend([gr.MF(16), gr.ChebyCF(), gr.TransitionGraph()]), {"epochs": 10}),
    "EASE-head": (lambda: gr.EASE(half_life="300D", max_items=100), {}),
    "ChebyCF-fading": (lambda: gr.ChebyCF(half_life="300D"), {}),
    "Ranker": (lambda: gr.Ranker(), {}),
    "Ranker-trained": (lambda: gr.Ranker([gr.MF(8), gr.SASRec(8), gr.GFCF()]), {"epochs": 3}),
    "MF-fading": (lambda: gr.MF(16, half_life="300D"), {"epochs": 30}),
    "MF": (lambda: gr.MF(16), {"epochs": 30}),
    "MF-bpr": (lambda: gr.MF(16), {"epochs": 10, "loss": "bpr"}),
    "AttentiveGCN": (lambda: gr.AttentiveGCN(16, attention_dim=8), {"epochs": 30}),
    "AttentiveGCN-bpr": (lambda: gr.AttentiveGCN(16, tasks=3), {"epochs": 15, "loss": "bpr"}),
    "AttentiveGCN-large": (lambda: gr.AttentiveGCN(16), {"epochs": 30, "large": True}),
    "HOPRec": (lambda: gr.HOPRec(16), {"epochs": 10}),
    "NGCF": (lambda: gr.NGCF(16, layers=2), {"epochs": 30}),
    "GCMC": (lambda: gr.GCMC(16), {"epochs": 30}),
    "PinSage": (lambda: gr.PinSage(16, multi_task=True), {"epochs": 30}),
    "LightGCN": (lambda: gr.LightGCN(16, multi_task=True, task_weights="learned"), {"epochs": 30}),
    "XSimGCL": (lambda: gr.XSimGCL(16), {"epochs": 6}),
    "stock": (lambda: gr.GraphModel([SAGEConv(16, 8), GATv2Conv(-1, 4)], dim=16), {"epochs": 30}),
    "SASRec": (lambda: gr.SASRec(16, dropout=0.1), {"epochs": 6, "lr": 5e-3}),
    "SASRec-bce": (lambda: gr.SASRec(16, dropout=0.1), {"epochs": 10, "lr": 1e-2, "loss": "bce"}),
    "SASRec-large": (lambda: gr.SASRec(16, layers=1), {"epochs": 8, "lr": 1e-2, "large": True}),
    "HSTU": (lambda: gr.HSTU(16, layers=1, max_len=20, dropout=0.1), {"epochs": 15, "lr": 5e-3}),
    "GRU4Rec": (lambda: gr.GRU4Rec(16, 16, max_len=10), {"epochs": 6, "lr": 1e-2}),
    "BERT4Rec": (
        lambda: gr.BERT4Rec(16, layers=1, dropout=0, mask_share=0.3),
        {"epochs": 30, "lr": 1e-2},
    ),
    "S3Rec": (lambda: gr.S3Rec(16, dropout=0.1, pretrain_epochs=2), {"epochs": 10, "lr": 1e-2}),
    "CL4SRec": (lambda: gr.CL4SRec(16, layers=1, dropout=0.1), {"epochs": 6, "lr": 1e-2}),
    "DuoRec": (lambda: gr.DuoRec(16, layers=1, dropout=0.1), {"epochs": 6, "lr": 1e-2}),
}
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]

each_model = pytest.mark.parametrize("name", MODELS)


def checked(name, log, **changes):
    make, arguments = MODELS[name]
    return gr.check_model(make(), log, **arguments | changes)


def briefly(name, *logs, **changes):
    make, arguments = MODELS[name]
    return gr.fit(make(), *logs, **arguments | {"device": "cpu", "epochs": 2} | changes)


def log_of(**histories):
    rows = [(user, item) for user, items in histories.items() for item in items]
    frame = pd.DataFrame(rows, columns=["user", "item"]).assign(time=range(len(rows)))
    return gr.Interactions(frame, time="time")


@pytest.fixture(scope="module")
def trained(planted_log):
    return cache(lambda name, device: checked(name, planted_log, device=device))


@pytest.fixture(params=DEVICES)
def rec(request, name, trained):
    return trained(name, request.param)


@each_model
def test_passes_check_model_and_beats_a_count_of_users(name, rec, planted):
    train, val, test = planted
    counts = train.to_frame().groupby("item")["user"].nunique().sort_values(ascending=False)
    seen = (train + val).to_frame().groupby("user")["item"].agg(set)
    hits = [
        item in [popular for popular in counts.index if popular not in seen[user]][:10]
        for user, item in test.to_frame()[["user", "item"]].to_numpy()
    ]
    score = gr.evaluate(rec, test, k=10)["hr@10"]
    if name == "Popularity":
        assert score == pytest.approx(np.mean(hits), abs=0.02)
    else:
        assert score > 1.2 * np.mean(hits)


@pytest.mark.parametrize("name", ["AttentiveGCN", "NGCF", "XSimGCL", "SASRec"])
def test_a_model_that_does_not_learn_fails_that_check(name, planted_log):
    with pytest.raises(ValueError, match="does not learn"):
        checked(name, planted_log, epochs=1, lr=1e-12)


@each_model
def test_lists_are_ranked_and_hide_train_and_validation(name, rec, planted):
    train, val, _ = planted
    lists = rec.recommend(k=5)
    assert list(lists.columns) == ["user", "item", "score", "rank"]
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * train.num_users
    assert (np.diff(lists["score"].to_numpy().reshape(-1, 5)) <= 0).all()
    assert lists.merge((train + val).to_frame(), on=["user", "item"]).empty


@each_model
def test_saved_model_needs_no_class_of_the_callers_and_opens_on_the_cpu(name, rec, tmp_path):
    rec.save(tmp_path / "model")
    loaded = gr.load(tmp_path / "model", device=rec.model.device)
    pd.testing.assert_frame_equal(loaded.recommend(k=5), rec.recommend(k=5))
    visitor = {"visitor": [3, 5, 8]}
    pd.testing.assert_frame_equal(loaded.recommend_for(visitor), rec.recommend_for(visitor))
    on_cpu = gr.load(tmp_path / "model", device="cpu").recommend(k=5)
    np.testing.assert_allclose(on_cpu["score"], rec.recommend(k=5)["score"], rtol=1e-2, atol=1e-3)


@each_model
def test_new_users_are_served_about_as_well_as_known_ones(name, rec, planted):
    train, val, test = planted
    histories = (train + val).to_frame().sort_values("time").groupby("user")["item"].agg(list)
    lists = rec.recommend_for(histories.to_dict(), k=10)
    assert gr.evaluate(lists, test, k=10)["hr@10"] > 0.75 * gr.evaluate(rec, test, k=10)["hr@10"]


@each_model
def test_update_serves_a_new_user_as_recommend_for_does(name, rec):
    rows = pd.DataFrame({"user": "visitor", "item": [3, 5, 8], "time": rec.histories.clock.now})
    updated = rec.update(rows)
    # Counts move with the update, so the visitor asks the same recommender.
    expected = updated.recommend_for({"visitor": [3, 5, 8]})
    np.testing.assert_allclose(updated.recommend("visitor")["score"], expected["score"], atol=1e-3)
    with pytest.raises((KeyError, ValueError), match="visitor"):
        rec.recommend("visitor")


@each_model
def test_similar_and_explain(name, rec, planted):
    assert 3 not in rec.similar([3], k=5)["item"].tolist()
    history = (planted[0] + planted[1]).to_frame().query("user == 7")["item"]
    explanation = rec.explain(7, rec.recommend(7, k=1)["item"][0])
    assert set(explanation["item"]) == set(history)
    assert explanation["weight"].is_monotonic_decreasing


@each_model
def test_pairs_candidates_and_audience_have_the_scores_of_the_lists(name, rec):
    full = rec.recommend(k=len(rec.items), exclude_seen=False).set_index(["user", "item"])["score"]
    close = {"rtol": 1e-3, "atol": 1e-4 * full.abs().max()}
    pairs = full.sample(300, random_state=0)
    scored = rec.score_pairs(pairs.index.to_frame())
    np.testing.assert_allclose(scored["score"], pairs, **close)
    best = rec.recommend(k=1, allow=scored, exclude_seen=False)
    np.testing.assert_allclose(best["score"], pairs.groupby("user").max(), **close)
    audience = rec.audience(3, k=5, exclude_seen=False)
    np.testing.assert_allclose(audience["score"], full[:, 3].nlargest(5), **close)


@each_model
def test_forgetting_leaves_the_others_their_lists(name, rec, tmp_path):
    rec.forget(users=[0, 7], items=[3]).save(tmp_path)
    after = gr.load(tmp_path, device=rec.model.device).recommend(k=10)
    assert 3 not in set(after["item"]) and not {0, 7} & set(after["user"])
    after = after[~after["user"].isin(rec.to_log().to_frame().query("item == 3")["user"])]
    before = rec.recommend(after["user"], k=10, deny=[3])
    if rec.model.item_vectors() is None or name == "Popularity":  # solved with the rows of val too
        assert len(after.merge(before, on=["user", "item"])) > 0.6 * len(before)
    else:
        np.testing.assert_allclose(after["score"], before["score"], rtol=1e-4, atol=1e-5)


@each_model
def test_seed_decides_the_model_and_nothing_else_changes(name, tiny):
    make, arguments = MODELS[name]
    model = make()
    before, state = repr(copy.deepcopy(model).state_dict()), torch.get_rng_state()
    first = gr.fit(model, tiny[0], **arguments | {"epochs": 2, "seed": 3, "device": "cpu"})
    assert torch.equal(torch.get_rng_state(), state)
    assert repr(model.state_dict()) == before
    torch.rand(1)
    second = briefly(name, tiny[0], seed=3)
    pd.testing.assert_frame_equal(first.recommend(), second.recommend(), check_exact=True)


@each_model
@pytest.mark.parametrize("device", DEVICES)
def test_a_user_who_has_had_everything(name, device):
    frame = log_of(u="abc", v="a", w="ab").to_frame().astype({"time": "datetime64[s]"})
    with warnings.catch_warnings(action="ignore"):  # A ranker finds no cut-off here.
        rec = briefly(name, gr.Interactions(frame, time="time"), device=device)
    lists = rec.recommend().groupby("user")["item"].agg(set).to_dict()
    assert lists == {"v": {"b", "c"}, "w": {"c"}}


@each_model
@pytest.mark.parametrize("device", DEVICES)
def test_sam_refit_and_warm_start_on_a_grown_log(name, tiny, device):
    train, val, _ = tiny
    first = briefly(name, train, val, sam=0.05, refit=True, device=device)
    grown = train + val + log_of(visitor=[3, 5, 999])
    second = briefly(name, grown, warm_start=first, device=device)
    assert 999 in second.recommend(0, k=100)["item"].tolist()
    assert len(second.recommend("visitor", k=3)) == 3
