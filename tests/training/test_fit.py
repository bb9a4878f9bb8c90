import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

import graphrec as gr
from graphrec.training import loop
from graphrec.training.step import Stepper
from graphrec.training.validation import Validation


def fit(*logs, **arguments):
    return gr.fit(gr.MF(8), *logs, **{"epochs": 5, "device": "cpu"} | arguments)


@pytest.fixture
def scores(monkeypatch):
    """Validation gives the scores put in this list, and records the table that it saw."""
    planned, tables = [], []

    def validate(self, model):
        tables.append(model.table.detach().clone())
        return planned[len(tables) - 1]

    monkeypatch.setattr(Validation, "__call__", validate)
    return planned, tables


@pytest.fixture
def factors(monkeypatch):
    """The share of the learning rate in each step."""
    seen, step = [], Stepper.__call__
    monkeypatch.setattr(Stepper, "__call__", lambda *a: seen.append(a[2]) or step(*a))
    return seen


def test_history_has_a_row_an_epoch_and_the_score_that_evaluate_gives(tiny):
    train, val, _ = tiny
    history = fit(train, val, metric="recall@5").history
    assert history["epoch"].tolist() == [1, 2, 3, 4, 5]
    assert history["loss"].iloc[-1] < history["loss"][0] and (history["seconds"] > 0).all()
    last = gr.evaluate(fit(train), val, k=5)["recall@5"]
    assert history["recall@5"].iloc[-1] == pytest.approx(last)


def test_the_rate_falls_linearly(tiny, factors):
    fit(tiny[0], epochs=2, batch_size=20)
    assert factors == [1, 0.75, 0.5, 0.25]


def test_the_best_weights_are_kept_and_served(tiny, scores):
    scores[0].extend([0.1, 0.3, 0.2, 0.1, 0.2])
    model = fit(*tiny[:2]).model
    assert torch.equal(model.table, scores[1][1])
    expected = torch.nn.functional.normalize(scores[1][1][tiny[0].num_users :])
    torch.testing.assert_close(model.item_vectors(), expected)


def test_patience(tiny, scores):
    scores[0].extend([0.1, 0.3, 0.2, 0.1, 0.9])
    assert len(fit(*tiny[:2], patience=2).history) == 4


def test_refit_is_a_fit_of_the_best_length_on_both_parts(tiny, scores, factors):
    train, val, _ = tiny
    scores[0].extend([0.1, 0.3, 0.2, 0.1, 0.2])
    history = fit(train, val, refit=True).history
    assert history["stage"].tolist() == ["train"] * 5 + ["refit"] * 2
    assert factors[5:] == [1, 0.5]
    assert history["loss"][5:].tolist() == fit(train + val, epochs=2).history["loss"].tolist()


def test_validation_rows_reach_no_gradient(tiny):
    train, val, test = tiny
    losses = [fit(train, held_out).history["loss"].tolist() for held_out in (val, test, None)]
    assert losses[0] == losses[1] == losses[2]


def test_a_val_that_cannot_choose_is_reported(tiny):
    with pytest.warns(UserWarning, match="cannot choose an epoch"):
        fit(tiny[0], tiny[0])


def test_a_time_limit_shrinks_the_schedule(tiny, factors, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop.time, "monotonic", lambda: next(ticks))
    history = fit(*tiny[:2], epochs=1000, time_limit=30, progress=False).history
    assert len(history) < 30 and not math.isnan(history["ndcg@20"].iloc[-1])
    assert factors == sorted(factors, reverse=True) and factors[-1] < 0.15


def test_the_progress_bar_can_be_shown_or_hidden(tiny, capsys):
    fit(tiny[0], progress=False)
    assert not capsys.readouterr().err
    fit(tiny[0], progress=True)
    assert "5/5" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_stops_training(tiny):
    with pytest.raises(ValueError, match="loss is not finite"):
        fit(tiny[0], loss="bpr", lr=1e30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epochs": 0}, "epochs"),
        ({"epochs": 1.5}, "epochs"),
        ({"lr": -1}, "lr"),
        ({"sam": -0.1}, "sam"),
        ({"batch_size": 0}, "batch_size"),
        ({"loss": "warp"}, "unknown loss"),
        ({"metric": "auc@5"}, "unknown metric"),
        ({"metric": "ndcg"}, "cut-off"),
        ({"device": "abacus"}, "unknown device"),
        ({"warm_start": "model"}, "warm_start"),
    ],
)
def test_bad_arguments_name_the_cause(tiny, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(tiny[0], **arguments)


def test_bad_models_and_logs_name_the_cause(tiny):
    with pytest.raises(TypeError, match="such as"):
        gr.fit(gr.MF, tiny[0])
    with pytest.raises(TypeError, match="Interactions"):
        fit(tiny[0].to_frame())
    with pytest.raises(ValueError, match="empty"):
        fit(gr.split.per_user(tiny[0], val=0)[1])


def test_defaults_suit_a_hundred_rows():
    rows = [(user, 5 * (user % 4) + item) for user in range(20) for item in range(5)]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    held_out = frame["item"] % 5 == frame["user"] // 4
    rec = gr.fit(gr.AttentiveGCN(), gr.Interactions(frame[~held_out]))
    assert gr.evaluate(rec, gr.Interactions(frame[held_out]), k=1)["hr@1"] == 1


def test_the_seed_decides_the_model_while_other_threads_fit_and_load(tiny, tmp_path):
    def table(seed):
        gr.load(tmp_path, device="cpu")
        return gr.fit(model, tiny[0], epochs=5, seed=seed, device="cpu").model.table

    model = gr.MF(8)
    gr.fit(gr.SASRec(dim=8), tiny[0], epochs=1).save(tmp_path)
    expected, state = list(map(table, range(4))), torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(table, range(4)), expected))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_changes_nothing(tiny, mode):
    with mode():
        inside = fit(tiny[0])
    assert torch.equal(inside.model.table, fit(tiny[0]).model.table)


@pytest.mark.parametrize(
    "option",
    [{"loss": "hinge"}, {"large": "no"}, {"checkpoint": True}, {"on_epoch": 1}, {"seed": 2**64}],
)
def test_a_bad_option_is_named_even_if_the_model_ignores_it(tiny, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        gr.fit(gr.Popularity(), tiny[0], **option)


@pytest.mark.parametrize("device", ["cuda:99", "mps:99", "vulkan"])
def test_a_device_that_is_absent_is_named(tiny, device):
    with pytest.raises(ValueError, match=device.upper()):
        fit(tiny[0], device=device)
