"""``auto`` for the task "future", and ``compare`` over several windows."""

import math

import numpy as np
import pandas as pd
import pytest

import graphrec as gr
from graphrec.experiments.forecast import Forecast

SHOP = gr.datasets.synthetic(300, 200, 7000, repeats=0.4, trends=True)
PAST, _, LATER = gr.split.by_time(SHOP, val=0, test=0.1)
#: So long that the speed of the machine decides nothing.
AMPLE = 10_000


def closed_forms_only(log, **how):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Forecast, "_trained_members", lambda self: [])
        return gr.auto(log, **{"budget": AMPLE} | how)


@pytest.fixture(scope="module")
def rec():
    return closed_forms_only(PAST, horizon="30D")


def test_it_notices_times_and_repeats_and_beats_the_rules(rec):
    assert rec.repeats
    assert isinstance(rec.model, gr.Ranker)
    assert len(rec.histories.values) == len(PAST)
    assert rec.score > max(rec.rules.values())
    assert f"{rec.score:.4f} (popularity: {rec.popularity_score:.4f}, buy again: " in str(rec)
    assert gr.evaluate(rec, LATER)["ndcg@20"] == pytest.approx(rec.score, rel=0.2)


def test_the_rules_scores_are_those_of_the_last_window(rec):
    before, _, last = gr.split.by_time(PAST, val=0, test="30D")
    best = rec.trials.query("model == 'BuyAgain'").nlargest(1, "score")["settings"].item()
    rule = gr.fit(gr.BuyAgain(best.removeprefix("half_life=")), before, repeats=True)
    assert rec.rules["BuyAgain"] == pytest.approx(gr.evaluate(rule, last)["ndcg@20"])


def test_the_last_window_chooses_nothing(rec):
    frame = PAST.to_frame()
    last = frame["time"] > frame["time"].max() - 30 * 86_400
    frame.loc[last, "item"] = np.random.default_rng(0).integers(200, size=last.sum())
    other = closed_forms_only(gr.Interactions(frame, time="time"), horizon="30D")
    trials = (one.trials.drop(columns="seconds") for one in (rec, other))
    pd.testing.assert_frame_equal(*trials, atol=1e-3)
    assert other.decisions == rec.decisions
    assert other.score < rec.score / 3


def test_trained_members_are_tried_when_there_is_time():
    rec = gr.auto(gr.datasets.synthetic(40, 30, 500), budget=AMPLE)
    tried = rec.trials.query("model == 'Ranker'")["settings"]
    assert tried.str.contains("SASRec").any() and tried.str.contains("MF").any()


def test_two_lines_of_one_order_are_no_repeat():
    frame = gr.datasets.synthetic(100, 200, 1500).to_frame()
    rec = gr.auto(gr.Interactions(pd.concat([frame, frame]), time="time"), budget=1e-6)
    assert not rec.repeats
    assert "Task: future, as the log has real times" in str(rec)
    assert isinstance(rec.model, gr.Popularity)
    assert rec.trials["note"].str.startswith("left out").sum() == 2


def test_repeats_are_decided_only_for_the_future_and_can_be_set():
    counted = gr.Interactions(PAST.to_frame().assign(time=range(len(PAST))), time="time")
    rec = gr.auto(counted, budget=1e-6)
    assert "Task: top-n" in str(rec) and not rec.repeats
    assert gr.auto(counted, "future", budget=1e-6).repeats
    assert not gr.auto(PAST, repeats=False, budget=1e-6).repeats


@pytest.mark.parametrize(
    ("times", "cause"), [([0] * 6, "the same time"), ([0, 0, 0, 0, 9, 9], "too short")]
)
def test_a_log_without_a_future_gets_a_model_and_the_reason(times, cause):
    frame = pd.DataFrame({"user": [*"uuvvvw"], "item": [*"ababca"], "time": pd.to_datetime(times)})
    rec = gr.auto(gr.Interactions(frame, time="time"), budget=1)
    assert cause in str(rec)
    assert rec.recommend("w", k=1)["item"].tolist() == ["b"]


def test_a_row_from_the_far_future_is_pointed_out():
    stray = pd.DataFrame({"user": [0], "item": [0], "time": [3_900_000_000]})
    with pytest.warns(UserWarning, match="further ahead"):
        rec = gr.auto(PAST + gr.Interactions(stray, time="time"), budget=1e-6)
    assert len(rec.recommend(0)) == 10


def test_a_warm_start_searches_nothing_and_scores_on_the_new_rows(rec, tmp_path):
    rec.save(tmp_path)
    fresh = gr.auto(LATER, warm_start=gr.load(tmp_path))
    assert fresh.repeats
    assert len(fresh.histories.values) == len(SHOP)
    assert "rank" not in set(fresh.history["stage"])
    assert fresh.score == pytest.approx(gr.evaluate(rec, LATER)["ndcg@20"])
    assert fresh.score > fresh.rules["BuyAgain"]
    assert "Chosen: 1.00 Ranker" in str(fresh)
    assert math.isnan(gr.auto(SHOP, warm_start=fresh).score)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"future.*needs a log with times"):
        gr.auto(gr.Interactions(PAST.to_frame()), "future")
    with pytest.raises(ValueError, match="horizon is only for"):
        gr.auto(PAST, "top-n", horizon="7D")
    with pytest.raises(ValueError, match="horizon must be a duration"):
        gr.auto(PAST, horizon="a week")
    with pytest.raises(TypeError, match="warm_start must be"):
        gr.auto(PAST, warm_start="model")


def test_compare_over_windows_gives_the_mean_of_the_windows():
    windows, models = gr.split.rolling(SHOP, "30D", 3), [gr.Popularity(), gr.BuyAgain()]
    table = gr.compare(models, windows, seeds=1, repeats=True)
    rows = table.query("group == 'all' and metric == 'ndcg@20'")
    reports = [
        [gr.evaluate(gr.fit(model, *parts[:2], repeats=True), parts[2]) for parts in windows]
        for model in models
    ]
    means = [np.mean([report["ndcg@20"] for report in own]) for own in reports]
    np.testing.assert_allclose(rows["mean"], means)
    assert rows["difference"].iloc[1] == pytest.approx(means[1] - means[0])
    assert rows["users"].iloc[0] == len({user for r in reports[0] for user in r.per_user.index})


def test_a_window_given_twice_adds_no_certainty():
    window = gr.split.by_time(SHOP)
    tables = (gr.compare([gr.EASE()], split, seeds=1) for split in (window, [window, window]))
    once, twice = (table.query("metric == 'ndcg@20'")[["mean", "low", "high"]] for table in tables)
    pd.testing.assert_frame_equal(once, twice)


def test_tune_takes_repeats():
    train, val, _ = gr.split.by_time(SHOP, test=0)
    result = gr.tune(gr.EASE(), train, val, trials=2, repeats=True)
    again = gr.fit(result.model, train, repeats=True)
    assert result.recommender.repeats
    assert result.score == pytest.approx(gr.evaluate(again, val)["ndcg@20"])
