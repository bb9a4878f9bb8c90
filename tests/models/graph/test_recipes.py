import pandas as pd
import pytest

import graphrec as gr
from graphrec.data.feedback import Feedback


def test_a_quarter_of_the_items_trains_nearly_as_well_as_the_exact_softmax():
    log = gr.datasets.synthetic(1000, 1500, 25_000, seed=3)
    train, _, test = gr.split.per_user(log, val=0, test=0.2)
    fits = [{"draws": 0}, {"draws": 384}, {"draws": 0, "epochs": 1, "lr": 1e-9}]
    exact, grouped, start = (
        gr.evaluate(gr.fit(gr.MF(16), train, **how), test)["recall@20"] for how in fits
    )
    assert grouped - start > 0.8 * (exact - start) > 0.01


@pytest.mark.parametrize(
    ("model", "items", "loss", "large", "is_grouped"),
    [
        (gr.MF(), 7000, None, None, False),
        (gr.MF(), 8000, None, None, True),
        (gr.AttentiveGCN(), 8000, None, None, True),
        (gr.AttentiveGCN(), 8000, "bpr", True, False),
        (gr.LightGCN(), 8000, "softmax", None, False),
        (gr.LightGCN(), 100, "cross-entropy", True, True),
    ],
)
def test_where_the_softmax_is_grouped(model, items, loss, large, is_grouped):
    log = gr.Interactions(pd.DataFrame({"user": range(items), "item": range(items)}))
    assert bool(model.recipe(Feedback.from_log(log), loss, large).draws) == is_grouped


def test_draws_are_checked(tiny):
    with pytest.raises(ValueError, match="large=False"):
        gr.fit(gr.MF(4), tiny[0], large=True, draws=0)
    with pytest.raises(ValueError, match="draws must be at least 0"):
        gr.fit(gr.MF(4), tiny[0], draws=-1)
    assert gr.fit(gr.MF(4), tiny[0], loss="bpr", draws=192, epochs=1).recipe.draws == 0
    # Far more than there are items take no more room.
    assert gr.fit(gr.MF(4), tiny[0], draws=10**9, epochs=1).history["loss"].notna().all()


@pytest.mark.parametrize(
    ("dropout", "how", "share"),
    [(None, {}, 0), (None, {"epochs": 41}, 0.1), (None, {"loss": "bpr"}, 0.1), (0.3, {}, 0.3)],
)
def test_only_long_or_pairwise_runs_have_dropout_by_default(tiny, dropout, how, share):
    model = gr.fit(gr.MF(64, dropout), tiny[0], device="cpu", **how).model.train()
    (level,) = model.first_levels(None, False)
    assert (level == 0).float().mean().item() == pytest.approx(share, abs=0.03)
