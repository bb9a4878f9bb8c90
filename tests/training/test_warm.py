"""A warm start keeps the rows that it knows, and does not let them flatter a score."""

import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.data.task import Task
from graphrec.training import warm
from graphrec.training.holdout import Fold, hold_out
from graphrec.training.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:the new log replaces")
LOG = gr.datasets.synthetic(60, 40, 900)


def mf(log, **how):
    return gr.fit(gr.MF(8), log, epochs=2, **how)


def untimed(log):
    return gr.Interactions(log.to_frame())


def rows(rec):
    return rec.to_log().to_frame()


def histories(rec):
    return rows(rec).groupby("user")["item"].agg("".join).to_dict()


@pytest.mark.parametrize("model", [gr.MF(8), gr.EASE(), gr.SASRec(8), gr.Ranker()], ids=type)
def test_the_latest_rows_an_overlap_and_the_grown_log_give_the_same(model):
    early, middle, late = gr.split.by_time(LOG, val=0.1, test=0.1)
    old = gr.fit(model, early + middle, epochs=1, repeats=True)
    recs = [gr.fit(model, log, epochs=1, warm_start=old) for log in (late, middle + late, LOG)]
    expected = LOG.to_frame().sort_values(["user", "time"], ignore_index=True)
    for rec in recs:
        assert rec.repeats
        pd.testing.assert_frame_equal(rows(rec), expected)
        pd.testing.assert_frame_equal(rec.recommend(), recs[0].recommend())


def test_a_late_row_among_the_latest_ones_erases_nothing():
    early, _, late = gr.split.by_time(LOG, val=0, test=0.1)
    straggler = pd.DataFrame({"user": [900], "item": [1], "time": [LOG.times.min() + 1]})
    rec = mf(late + gr.Interactions(straggler, time="time"), warm_start=mf(early))
    assert len(rows(rec)) == len(LOG) + 1


@pytest.mark.parametrize("timed", [True, False])
def test_nightly_runs_do_not_pile_up_records(timed):
    rec = mf(LOG if timed else untimed(LOG))
    for night in range(3):
        late = pd.DataFrame({"user": [900 + night], "item": [1], "time": [LOG.times.min() + 1]})
        rec = mf(gr.Interactions(late, time="time" if timed else None), warm_start=rec)
    assert len(rec.to_log()) == len(LOG) + 3
    assert len(rec.inherited or []) == (0 if timed else len(LOG) + 2)


def test_a_corrected_export_replaces_its_period_and_says_so():
    period = gr.split.by_time(LOG, val=0, test=0.1)[2]
    with pytest.warns(UserWarning, match="lacks 1 of them"):
        rec = mf(period.take([0, *range(2, len(period))]), warm_start=mf(LOG))
    assert len(rows(rec)) == len(LOG) - 1


@pytest.mark.parametrize("time", [None, "time"])
def test_rows_without_real_times_join_real_ones_now(time):
    old = gr.fit(gr.TransitionGraph(half_life="9D"), LOG)
    new = gr.Interactions(pd.DataFrame({"user": 900, "item": [3, 1], "time": [0, 1]}), time=time)
    recs = [gr.fit(gr.TransitionGraph(half_life="9D"), new, warm_start=old)]
    for rec in recs + ([old.update(new)] if time else []):
        assert rows(rec).tail(2).to_numpy().tolist() == [[900, n, LOG.times.max()] for n in (3, 1)]
        assert len(rec.recommend(900)) == 10


def test_validation_rows_that_the_warm_start_was_trained_on_choose_nothing():
    train, val, _ = gr.split.per_user(LOG, test=0)
    with pytest.warns(UserWarning, match="cannot choose an epoch"):
        assert "ndcg@20" not in gr.fit(gr.MF(8), train, val, epochs=2, warm_start=mf(LOG)).history
    honest = gr.fit(gr.MF(8), train, val, epochs=2)
    assert "ndcg@20" in gr.fit(gr.MF(8), train, val, epochs=2, warm_start=honest).history
    with pytest.raises(ValueError, match="all members share warm_start"):
        gr.fit(gr.Blend([(gr.MF(8), {"warm_start": honest})]), train)


def test_the_nightly_run_trains_as_the_first_did(tmp_path):
    early, _, late = gr.split.by_time(LOG, val=0, test=0.1)
    loss = gr.losses.Softmax(0.3, 1.2)
    gr.fit(gr.MF(8), early, epochs=8, loss=loss).save(tmp_path / "alone")
    rec = gr.auto(late, warm_start=gr.load(tmp_path / "alone"))
    assert (rec.recipe.loss, len(rec.history)) == (loss, 2)
    gr.fit(gr.Blend([(gr.MF(8), {"loss": "bpr"})], [1]), early, epochs=8).save(tmp_path / "blend")
    rec = gr.auto(late, warm_start=gr.load(tmp_path / "blend"))
    assert (rec.model.arguments, len(rec.history)) == ([{"loss": "bpr", "epochs": 8}], 2)


def test_two_lines_of_an_order_stay_on_one_side():
    log = gr.Interactions(pd.concat([LOG.to_frame()] * 2), time="time")
    train, val = (part.to_frame() for part in hold_out(log, "top-n", Task(True), seed=0))
    assert len(val) > 200
    assert train.merge(val).empty


def test_untimed_logs_merge_as_pairs():
    def log(users, items):
        return gr.Interactions(pd.DataFrame({"user": list(users), "item": list(items)}))

    rec = mf(log("uuw", "bcd"), warm_start=mf(log("uuuv", "baba")))
    assert histories(rec) == {"u": "babc", "v": "a", "w": "d"}


def test_positions_from_a_second_file_come_last(tmp_path):
    def read(text):
        (tmp_path / "rows.csv").write_text("user,item\n" + text.replace(" ", "\n"))
        return gr.read(tmp_path / "rows.csv", time="position")

    mf(read("u,a u,b u,c v,d")).save(tmp_path / "model")
    old = gr.load(tmp_path / "model")
    grown = [old.update(read("u,d")), mf(read("u,d"), warm_start=old)]
    grown.append(mf(read("u,a u,b u,c v,d u,d"), warm_start=old))
    assert [histories(rec) for rec in grown] == [{"u": "abcd", "v": "d"}] * 3


@pytest.mark.parametrize("split", [gr.split.per_user, gr.split.by_time, gr.split.leave_last_out])
def test_evaluate_refuses_rows_that_the_warm_start_had_seen(split, tmp_path):
    train, _, test = split(LOG, val=0)
    tainted = mf(train, warm_start=mf(LOG))
    tainted.save(tmp_path)
    heirs = gr.load(tmp_path), mf(train, warm_start=tainted), tainted.update(train.take([0]))
    for rec in (tainted, *heirs):
        for rows in (test, untimed(test)):
            with pytest.raises(ValueError, match=r"warm_start.*had seen"):
                gr.evaluate(rec, rows)
    assert gr.evaluate(mf(train, warm_start=mf(train)), test).num_users


@pytest.mark.parametrize("model", [gr.MF(8), gr.EASE()], ids=type)
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_the_same_without_times(model, exclude_seen):
    train, _, test = gr.split.per_user(untimed(LOG), val=0)
    rec = gr.fit(model, train, epochs=1, warm_start=gr.fit(model, train + test, epochs=1))
    test += gr.Interactions(pd.DataFrame({"user": [0], "item": [999]}))
    with pytest.raises(ValueError, match=r"warm_start.*had seen"):
        gr.evaluate(rec, test, exclude_seen=exclude_seen)


def test_a_withdrawn_row_does_not_bar_the_same_pair_later():
    train, _, test = gr.split.by_time(LOG, val=0)
    later = gr.Interactions(test.to_frame().assign(time=LOG.times.max() + 9), time="time")
    assert gr.evaluate(mf(train, warm_start=mf(LOG)), later).num_users


def test_a_model_that_cannot_take_over_refuses():
    class Flat(gr.Model):
        def build(self, sizes):
            self.count = sizes.num_items

        def scores(self, query):
            return torch.zeros(len(query), self.count)

    with pytest.raises(ValueError, match="does not define inherit"):
        gr.fit(Flat(), LOG, warm_start=gr.fit(Flat(), LOG))


def test_times_of_another_kind_are_refused():
    dates = gr.Interactions(LOG.to_frame().astype({"time": "datetime64[s]"}), time="time")
    with pytest.raises(ValueError, match="convert one"):
        mf(dates, warm_start=mf(LOG))


@pytest.mark.parametrize("aim", ["next-item", "future"])
def test_holding_out_never_splits_a_basket(aim):
    frame = LOG.to_frame().assign(time=lambda rows: rows["time"] // 3_000_000 * 3_000_000)
    log = gr.Interactions(frame.sort_values(["time", "item"]), time="time")
    train, val = (part.to_frame() for part in hold_out(log, aim, Task(), seed=0))
    assert len(val) > val["user"].nunique() > 30
    assert (val["time"] > val["user"].map(train.groupby("user")["time"].max()).fillna(0)).all()


def events(text, **columns):
    """``"u a buy 1, v b view 1"`` has the user, item, kind and weight of two rows."""
    frame = pd.DataFrame(
        map(str.split, text.split(",")), columns=["user", "item", "kind", "weight"]
    )
    return gr.Interactions.from_frame(frame.assign(**columns))


def test_without_times_a_row_replaces_only_one_of_its_own_sort():
    old = gr.fit(gr.EASE(), events("u a view 1, u b buy 1, v a buy 2"), target="buy")
    new = gr.fit(gr.EASE(), events("u a buy 1, u b buy -1, v a buy 5"), warm_start=old)
    assert rows(new).to_numpy().tolist() == [
        ["u", "a", 1, "view"],
        ["u", "b", 1, "buy"],
        ["u", "a", 1, "buy"],
        ["u", "b", -1, "buy"],
        ["v", "a", 5, "buy"],
    ]


def test_a_purchase_does_not_stand_for_a_view_of_the_same_time():
    old = gr.fit(gr.EASE(), events("u b buy 1, u a view 1, u a buy 1", time=[1, 2, 2]))
    with pytest.warns(UserWarning, match="lacks 1 of them"):
        gr.fit(gr.EASE(), events("u a buy 1", time=2), warm_start=old)


def test_learned_validation_rows_are_found_among_rows_of_other_kinds():
    log = gr.datasets.synthetic(60, 40, 900, rich=True)
    train, val, test = gr.split.by_time(log, val=0.2, test=0.15)
    # It has been trained on more rows of val than it has only served, but on fewer purchases.
    old = mf(train + val, val=test, target="purchase")
    assert val.kinds["purchase"] < old.untrained < len(val)
    assert warm.learned_by(old, val).all()


def test_what_was_evidence_for_a_warm_start_cannot_test_a_model_with_that_target():
    old = mf(
        events("u a buy 1, v b buy 1, u b view 1, v a view 1", time=[1, 2, 3, 4]), target="buy"
    )
    new = mf(events("v a view 1", time=3), warm_start=old, target="view")
    with pytest.raises(ValueError, match="had seen 1 of the 1 test rows"):
        gr.evaluate(new, events("u b view 1", time=3))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("aim", ["top-n", "next-item", "future"])
def test_held_out_answers_are_neither_trained_on_nor_lost(aim, repeats):
    log = gr.datasets.synthetic(80, 60, 1500, rich=True, repeats=0.2 * repeats)
    task = Task(repeats, "purchase")
    train, val = hold_out(log, aim, task, seed=0)
    before, held = (part.to_frame().query("kind == 'purchase'") for part in (train, val))
    assert len(before) + len(held) == log.kinds["purchase"]
    assert before.merge(held, on=["user", "item", "time"][: 2 + repeats]).empty

    rec = gr.fit(gr.EASE(), train, repeats=repeats, target="purchase")
    fold = Fold(train, val, Options(task=task))
    liking = [user for user in rec.users.ids if len(rec.explain(user, rec.items.ids[0]))]
    expected = gr.evaluate(rec, val).per_user["ndcg@20"].reindex(liking).mean()
    assert fold.judging(rec.model) == pytest.approx(expected, abs=1e-3)
    assert fold.score_of(rec) == pytest.approx(expected)
