import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.data.events import Events
from graphrec.data.task import Task
from graphrec.models.ranker import features
from graphrec.training import backtest
from graphrec.training.holdout import Fold
from graphrec.training.options import Options

SHOP = gr.datasets.synthetic(1000, 500, 20_000, repeats=0.4, trends=True)
PAST, _, LATER = gr.split.by_time(SHOP, val=0, test=0.1)


@pytest.fixture(scope="module")
def rec():
    return gr.fit(gr.Ranker(), PAST, repeats=True)


def ndcg(rec):
    return gr.evaluate(rec, LATER)["ndcg@20"]


def test_it_beats_the_rules_and_its_own_vote(rec):
    rules = [
        kind(half_life=h) for kind in (gr.Popularity, gr.BuyAgain, gr.EASE) for h in ("20D", "200D")
    ]
    assert ndcg(rec) > 1.05 * max(ndcg(gr.fit(rule, PAST, repeats=True)) for rule in rules)
    untrained = rec.model.twin()
    untrained.judge = untrained.new_judge(rec.sizes).to(rec.model.device)
    assert ndcg(rec) > 1.05 * ndcg(rec.with_model(untrained))


@pytest.mark.parametrize("repeats", [False, True])
def test_another_future_leaves_every_earlier_feature_and_judge_as_it_was(repeats):
    """The last window gets other users and items, some of them new."""
    frame, options = SHOP.to_frame(), Options(task=Task(repeats), epochs=2)
    future, random = frame["time"] > frame["time"].max() - 30 * 86_400, np.random.default_rng(0)
    altered = frame.copy()
    altered.loc[future, "item"] = random.integers(-20, 520, future.sum())
    altered.loc[future, "user"] = random.permutation(frame.loc[future, "user"])

    members = [
        gr.EASE(half_life="90D"),
        gr.TransitionGraph(),
        gr.MF(8),
        gr.SASRec(8),
        gr.Popularity(),
    ]
    runs = []
    for rows in (frame, altered):
        log = gr.Interactions(rows, time="time")
        folds = [Fold(log, None, options), *backtest.cut_offs(log, "30D", options, count=3)]
        run = backtest.Backtest(gr.Ranker(members, "30D"), folds, options)
        judge = run.judge(1, 1.0)[0]
        runs.append((judge.state_dict(), *(run.lesson(at) for at in (3, 2, 1))))
    (judge, *lessons), (other_judge, *others) = runs
    exactly = {"rtol": 0, "atol": 0} if options.device.type == "cpu" else {"rtol": 0.1, "atol": 0.1}
    torch.testing.assert_close(judge, other_judge, **exactly)
    for lesson, other in zip(lessons[:2], others[:2], strict=True):
        torch.testing.assert_close(lesson.slate, other.slate, **exactly)
    # At the last cut-off the answers differ, and so do the people asked; those in both agree.
    people = [set(map(bytes, one.slate.features.cpu().numpy())) for one in (lessons[2], others[2])]
    assert options.device.type != "cpu" or len(people[0] & people[1]) > 0.8 * len(people[0])
    assert lessons[2].truth[:, :20].sum() > 1.5 * others[2].truth[:, :20].sum()


def test_votes_add_up_across_lists():
    lists = torch.tensor([[[4, 2, -1], [2, 0, 4]], [[1, -1, -1], [-1, -1, -1]]])
    items, votes = features.nominate(lists, 5, 2)
    assert items.tolist() == [[2, 4], [1, -1]]
    np.testing.assert_allclose(votes, [[1 / 11 + 1 / 10, 1 / 10 + 1 / 12], [1 / 10, 0]], rtol=1e-6)


def test_features_on_paper():
    events = Events.from_lists([[0, 0, 1, 0], [1]])
    ages = np.array([5.0, 5, 5, 1, 0])
    items = features.of_items(events, ages, 2)
    ever = np.log(np.array([3.1, 2.1]) / 2.6)
    np.testing.assert_allclose(items[:, features.EVER], ever, rtol=1e-6)
    np.testing.assert_allclose(items[:, features.AGE], np.log(5 + features.INSTANT), rtol=1e-6)

    pairs, people = features.of_people(events, ages, np.array([[0, -1], [0, 1]]), items)
    # Item 0 is in three rows and both visits of the first person, 5 and 1 horizons ago.
    counted = [np.log(4), 1 / 2, *np.log1p([2**-4 + 2**-20, 1 / 2 + 1 / 32, 2**-0.25 + 2**-1.25])]
    np.testing.assert_allclose(pairs[0, 0, :5], counted, rtol=1e-5)
    np.testing.assert_allclose(pairs[0, 0, 10:], [np.log(1.003 / 4.003), 1], rtol=1e-5)
    assert not pairs[0, 1].any() and not pairs[1, 0].any()
    np.testing.assert_allclose(people[0, 6:9], np.log([2, 2, 2]), rtol=1e-6)


def test_lists_go_on_past_the_nominees_and_filters_keep_their_order(rec):
    whole = rec.recommend(5, k=1000)
    assert len(whole) == len(rec.items) > rec.model.nominees
    rows = rec.to_log().to_frame()
    ages = (rows["time"].max() - rows["time"][rows["user"] == 5]) / rec.histories.span(
        "horizon", rec.model.horizon
    )
    activity = 1 + (0.5 ** (ages / 4)).sum()
    assert np.exp(whole["score"][: rec.model.nominees]).sum() == pytest.approx(activity, rel=1e-3)
    some = whole["item"][::7].tolist()
    assert rec.recommend(5, k=1000, allow=some)["item"].tolist() == some


def test_update_brings_a_new_trend_to_everyone():
    log = gr.datasets.synthetic(trends=True)
    rec = gr.fit(gr.Ranker(), log)
    rare = log.to_frame()["item"].value_counts().index[-1]
    rush = pd.DataFrame({"user": range(2000, 2600), "item": rare, "time": log.times.max() + 9})
    shares = [(one.recommend()["item"] == rare).sum() for one in (rec, rec.update(rush))]
    assert shares[0] < 10 < len(rec.users) / 3 < shares[1]


def test_a_warm_start_keeps_the_judge_until_the_log_outgrows_it(rec, tmp_path):
    rec.save(tmp_path)
    grown = gr.fit(gr.Ranker(), LATER, warm_start=gr.load(tmp_path))
    assert "rank" not in set(grown.history["stage"])
    torch.testing.assert_close(grown.model.judge.state_dict(), rec.model.judge.state_dict())
    small = gr.fit(gr.Ranker(), gr.split.by_time(SHOP, val=0, test=0.6)[0], repeats=True)
    assert gr.fit(gr.Ranker(), SHOP, warm_start=small).model.judge.rows == len(SHOP)
    assert gr.fit(gr.Ranker(), LATER, warm_start=rec, repeats=False).model.judge.rows == len(SHOP)


def test_without_times_it_learns_from_hidden_rows():
    train, _, test = gr.split.per_user(
        gr.Interactions(gr.datasets.synthetic(400).to_frame()), val=0
    )
    ranked, plain = (gr.fit(model, train) for model in (gr.Ranker(), gr.EASE()))
    assert "rank" in set(ranked.history["stage"])
    assert gr.evaluate(ranked, test)["ndcg@20"] > 0.95 * gr.evaluate(plain, test)["ndcg@20"]


def test_a_log_with_one_time_is_told_why():
    log = gr.Interactions(PAST.to_frame().assign(time=PAST.times.max()), time="time")
    with pytest.warns(UserWarning, match="single time"):
        rec = gr.fit(gr.Ranker(), log, repeats=True)
    assert ndcg(rec) > 2 * ndcg(gr.fit(gr.Popularity(), log, repeats=True))


def test_it_loads_and_serves_without_pyg(rec, tmp_path):
    rec.save(tmp_path)
    code = "import graphrec, sys; graphrec.load(sys.argv[1]).recommend(5); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert "torch" in done.stdout.split()
    assert "torch_geometric" not in done.stdout.split()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="at least one member"):
        gr.Ranker([])
    with pytest.raises(ValueError, match="SASRec needs a log with times"):
        gr.fit(gr.Ranker([gr.SASRec(8)]), gr.Interactions(PAST.to_frame()))
    with pytest.raises(ValueError, match="horizon needs a log with times"):
        gr.fit(gr.Ranker(horizon="7D"), gr.Interactions(PAST.to_frame()))
