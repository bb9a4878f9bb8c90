import sys

import pytest

import graphrec as gr

pytest.importorskip("optuna")


def test_the_best_trial_is_returned_and_can_be_repeated(planted, capfd):
    train, val, _ = planted
    result = gr.tune(gr.EASE(l2=1e-1), train, val, trials=6)
    trials = result.trials
    assert trials["trial"].tolist() == list(range(6))
    assert result.score == trials["ndcg@20"].max() > trials["ndcg@20"][0]
    assert (
        result.model.l2 == result.recommender.model.l2 == trials["l2"][trials["ndcg@20"].idxmax()]
    )
    again = gr.evaluate(gr.fit(result.model, train, **result.arguments), val)
    assert again["ndcg@20"] == pytest.approx(result.score)
    assert gr.tune(gr.EASE(), train, val, trials=6).trials["l2"][1:4].equals(trials["l2"][1:4])
    assert capfd.readouterr() == ("", "")


def test_poor_trials_are_pruned_and_broken_ones_recorded(planted):
    rates, epochs = iter([0.03, 0.03, 1e-7, -1]), []

    def space(trial):
        return {}, {"lr": next(rates)}

    shared = {"loss": "bpr", "epochs": 6, "on_epoch": epochs.append}
    result = gr.tune(gr.MF(8), *planted[:2], trials=5, space=space, **shared)
    assert result.trials["state"].tolist() == ["complete"] * 3 + ["pruned", "failed"]
    assert len(epochs) == 3 * 6 + 4
    assert "lr must be above 0" in result.trials["error"][4]


def test_fixed_arguments_are_not_searched(tiny):
    result = gr.tune(gr.MF(4), *tiny[:2], trials=2, loss="bpr", epochs=1, lr=0.01, refit=True)
    assert list(result.trials.columns[-2:]) == ["seconds", "weight_decay"]
    assert "refit" in set(result.recommender.history["stage"])


def test_a_blend_searches_its_members(tiny):
    result = gr.tune(gr.Blend([gr.EASE(), gr.GFCF()]), *tiny[:2], trials=3)
    assert {"0.l2", "1.rank", "1.alpha"} <= set(result.trials.columns)
    assert result.recommender.model.weights is not None


def test_nothing_to_tune_and_no_time_left_take_one_trial(tiny):
    assert len(gr.tune(gr.Popularity(), *tiny[:2]).trials) == 1
    assert len(gr.tune(gr.EASE(), *tiny[:2], timeout=1e-9).trials) == 1


def test_mistakes_are_named(tiny, monkeypatch):
    train, val, _ = tiny
    with pytest.raises(ValueError, match="val cannot tell settings apart"):
        gr.tune(gr.EASE(), train, train)
    with pytest.raises(ValueError, match="trials"):
        gr.tune(gr.EASE(), train, val, trials=0)
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ModuleNotFoundError, match=r"graphrec\[tune\]"):
        gr.tune(gr.EASE(), train, val)


@pytest.mark.parametrize("option", [{"space": {"l2": [1, 2]}}, {"n_trials": 3}])
def test_a_search_in_another_librarys_terms_is_explained(tiny, option):
    with pytest.raises(TypeError, match="space"):
        gr.tune(gr.EASE(), *tiny[:2], **option)


def test_trials_are_scored_on_the_target():
    train, val, _ = gr.split.per_user(gr.datasets.synthetic(150, 60, rich=True), val=0.2)
    result = gr.tune(gr.EASE(), train, val, trials=2, target="purchase", refit=True)
    lists = gr.fit(result.model, train, **result.arguments).recommend(k=20)
    assert result.score == pytest.approx(gr.evaluate(lists, val, target="purchase")["ndcg@20"])
    assert result.recommender.target == ("purchase",)
