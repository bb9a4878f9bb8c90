import numpy as np
import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.data.feedback import Query
from graphrec.data.task import Task
from graphrec.training.blending import Shortlists
from graphrec.training.holdout import Fold
from graphrec.training.options import Options

TABLE = (gr.MF(dim=8), {"epochs": 4})


@pytest.fixture(scope="module")
def parts():
    return gr.split.per_user(gr.datasets.synthetic(200, 300, 4000), val=0.15, test=0.15)


def everyone(rec):
    return Query(torch.arange(len(rec.users)), rec.histories).to(rec.model.device)


def table(rec):
    return rec.model.scores(everyone(rec)).cpu().numpy()


@pytest.mark.parametrize("num_items", [15, 80, 300])
def test_scores_follow_the_formula(num_items):
    log = gr.datasets.synthetic(200, num_items, 1600)
    members, weights = [gr.EASE(), gr.ChebyCF(), gr.Popularity()], [1.0, 2.0, 0.5]
    expected = np.zeros((log.num_users, log.num_items))
    for member, weight in zip(members, weights, strict=True):
        for user, row in enumerate(table(gr.fit(member, log))):
            best = np.sort(np.delete(row, log.item_numbers[log.user_numbers == user]))[::-1][:200]
            if len(best) < 2 or best[0] - best[-1] < 0.01 * np.abs(row).max():
                expected[user] = np.nan
            else:
                expected[user] += weight * (row - best[-1]) / (best[:20].mean() - best[-1])
    found, usable = table(gr.fit(gr.Blend(members, weights), log)), ~np.isnan(expected)
    assert usable.mean() > 0.7
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[usable], expected[usable], atol=2e-3, rtol=2e-3)


def test_a_member_with_nothing_to_say_leaves_the_order_to_the_others():
    frame = pd.DataFrame({"user": list("uvvwwx"), "item": list("zabbcb")})
    rec = gr.fit(gr.Blend([gr.ChebyCF(), gr.Popularity()], [9, 1]), gr.Interactions(frame))
    assert rec.recommend(["u"], k=1)["item"].tolist() == ["b"]


@pytest.mark.parametrize("repeats", [False, True])
def test_shortlists_score_as_the_blend_itself_does(repeats):
    log = gr.datasets.synthetic(200, 300, 4000, repeats=0.3)
    train, val, _ = gr.split.by_time(log, val=0.15, test=0)
    models = [gr.EASE(), gr.BuyAgain() if repeats else gr.TransitionGraph(), gr.MF(dim=8)]
    members = [gr.fit(model, train, epochs=4, repeats=repeats) for model in models]
    fold = Fold(train, val, Options(task=Task(repeats)))
    shortlists = Shortlists([member.model for member in members], fold)
    for weights in ([1, 0, 0], [0.2, 0.5, 0.3], [0, 0.1, 0.9]):
        blend = gr.Blend([member.model for member in members], weights)
        report = gr.evaluate(members[0].with_model(blend), val)
        assert shortlists.score(weights) == pytest.approx(report["ndcg@20"], abs=1e-4)


def test_chosen_weights_beat_each_member_on_validation(parts):
    train, val, test = parts
    model = gr.Blend([gr.Popularity(), gr.EASE(), gr.ChebyCF()])
    rec = gr.fit(model, train, val)
    scores = rec.history.set_index("member")["ndcg@20"]
    assert scores["Blend"] >= scores.drop("Blend").max() - 1e-6
    assert sum(rec.model.weights) == pytest.approx(1, abs=1e-4)
    assert rec.model.weights[0] < 0.34
    assert model.weights is None
    popular = gr.fit(gr.Popularity(), train, val)
    assert gr.evaluate(rec, test)["ndcg@20"] > 1.5 * gr.evaluate(popular, test)["ndcg@20"]


def test_only_a_refit_lets_validation_rows_into_the_members(parts):
    train, val, _ = parts
    model = gr.Blend([gr.GFCF(), TABLE])
    kept, again = (gr.fit(model, train, val, refit=refit) for refit in (False, True))
    assert kept.model.members[0].degrees.sum() == len(train)
    assert again.model.members[0].degrees.sum() == len(train) + len(val)
    assert again.model.weights == kept.model.weights
    rows = again.history[again.history["member"] == "1: MF"].set_index("epoch")
    first = rows[rows["stage"] == "train"]
    assert len(first) == 4
    assert (rows["stage"] == "refit").sum() == first["ndcg@20"][::-1].idxmax()


def test_without_validation_it_holds_out_its_own_and_every_row_trains(parts):
    train = parts[0]
    rec = gr.fit(gr.Blend([gr.Popularity(), gr.TransitionGraph()]), train)
    assert rec.model.members[0].counts.sum() == len(train)
    assert rec.model.weights[1] > 0.5


def test_a_log_with_nothing_to_hold_out_gets_equal_weights():
    log = gr.Interactions(pd.DataFrame({"user": [1, 2, 3], "item": list("aab")}))
    rec = gr.fit(gr.Blend([gr.Popularity(), gr.EASE()]), log)
    assert rec.model.weights == [0.5, 0.5]
    assert rec.recommend([3])["item"].tolist() == ["a"]


def test_one_person_alone_saved_and_nested(parts, tmp_path):
    train, val, _ = parts
    inner = gr.Blend([gr.ChebyCF(), gr.TransitionGraph(solver="iterative")])
    rec = gr.fit(gr.Blend([inner, TABLE], [2, 1]), train, val, refit=True)
    rec.save(tmp_path / "model")
    lists = rec.recommend(k=5)
    pd.testing.assert_frame_equal(gr.load(tmp_path / "model").recommend(k=5), lists)
    own = lists[lists["user"] == 7].reset_index(drop=True)
    pd.testing.assert_frame_equal(rec.recommend([7], k=5), own, atol=1e-4)


def test_contributions_are_the_members_on_one_scale(parts):
    train = parts[0]
    members = [gr.EASE(), gr.ChebyCF()]
    explained = [
        gr.fit(gr.Blend(members, weights), train).explain(3, 5).set_index("item")["weight"]
        for weights in ([1, 0], [0, 1], [2, 3])
    ]
    total = 2 * explained[0] + 3 * explained[1]
    np.testing.assert_allclose(explained[2].sort_index(), total.sort_index(), atol=1e-4)
    plain = gr.fit(members[0], train).explain(3, 5).set_index("item")["weight"]
    assert np.corrcoef(plain.sort_index(), explained[0].sort_index())[0, 1] > 0.9999


def test_each_member_resumes_from_its_own_checkpoint(parts, tmp_path):
    train, val, _ = parts
    model, epochs = gr.Blend([TABLE, (gr.MF(dim=4), {"epochs": 3})]), []

    def interrupt(row):
        epochs.append(row["epoch"])
        if len(epochs) == 5:
            raise KeyboardInterrupt

    shared = {"device": "cpu", "checkpoint": tmp_path, "on_epoch": interrupt}
    with pytest.raises(KeyboardInterrupt):
        gr.fit(model, train, val, **shared)
    resumed = gr.fit(model, train, val, **shared)
    assert epochs == [1, 2, 3, 4, 1, 2, 3]
    np.testing.assert_array_equal(table(resumed), table(gr.fit(model, train, val, device="cpu")))


def test_each_member_starts_from_its_own_past(parts):
    train, val, _ = parts
    old = gr.fit(gr.Blend([gr.EASE(), TABLE]), train, val)
    new = gr.fit(gr.Blend([gr.EASE(), TABLE]), train, val, warm_start=old, lr=1e-9)
    torch.testing.assert_close(new.model.members[1].table, old.model.members[1].table)
    with pytest.raises(ValueError, match="same kinds of members"):
        gr.fit(gr.Blend([TABLE, gr.EASE()]), train, val, warm_start=old)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (([],), ValueError, "at least one member"),
        ((gr.EASE(),), TypeError, "list of models"),
        (([gr.EASE],), TypeError, "expected a model"),
        (([gr.EASE()], [1, 2]), ValueError, "1 members and 2 weights"),
        (([gr.EASE()], [0]), ValueError, "every weight is 0"),
        (([gr.EASE()], [-1]), ValueError, "a weight must be at least 0"),
    ],
)
def test_bad_blends_are_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        gr.Blend(*arguments)


def test_a_refit_means_the_same_alone_and_in_a_blend(parts):
    # Rows of another log are noise, so that an early epoch is chosen.
    train, val = parts[0], gr.datasets.synthetic(200, 300, 1000, seed=9)
    how = {"epochs": 30, "lr": 0.3}
    alone = gr.fit(gr.MF(dim=8), train, val, refit=True, **how)
    inside = gr.fit(gr.Blend([gr.MF(dim=8)]), train, val, refit=True, **how)
    chosen = int((alone.history["stage"] == "refit").sum())
    assert chosen < 30
    by_hand = gr.fit(gr.MF(dim=8), train + val, epochs=chosen, lr=0.3)
    for other in (inside.model.members[0], by_hand.model):
        torch.testing.assert_close(other.table, alone.model.table)


def test_histories_of_two_rows_leave_a_sequence_member_pairs_to_learn_from():
    items = np.random.default_rng(0).permuted(np.tile(np.arange(4), (20, 1)), axis=1)[:, :2]
    frame = pd.DataFrame({"user": np.arange(40) // 2, "item": items.ravel(), "time": range(40)})
    blend = gr.Blend([gr.SASRec(dim=8), gr.Popularity()])
    rec = gr.fit(blend, gr.Interactions(frame, time="time"), epochs=1)
    assert "blend" in set(rec.history["stage"]) and len(rec.recommend()) == 40


def test_large_for_all_members_lowers_the_memory_estimate(parts, monkeypatch):
    def needed(self, data, recipe):
        return (0 if recipe.large else 2**60), ""

    monkeypatch.setattr(gr.MF, "memory", needed)
    with pytest.raises(MemoryError):
        gr.fit(gr.Blend([TABLE], [1]), parts[0])
    assert len(gr.fit(gr.Blend([TABLE], [1]), parts[0], large=True).history) == 4
