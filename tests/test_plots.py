import io
import itertools

import numpy as np
import pandas as pd
import pytest

import graphrec as gr

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")

#: Read as mathematics, this is a syntax error; and a legend skips names that start so.
AWKWARD = r"_$\frac{$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def labels(texts):
    return [text.get_text() for text in texts]


def test_comparison_draws_the_means(tiny):
    table = gr.compare({"popular": gr.Popularity(), AWKWARD: gr.EASE()}, tiny, seeds=1)
    (panel,) = drawn(gr.plots.comparison(table, "ndcg@20"))
    means = table.query("group == 'all' and metric == 'ndcg@20'")["mean"]
    assert [bar.get_width() for bar in panel.patches] == means.tolist()
    assert labels(panel.get_yticklabels()) == ["popular", AWKWARD]
    titles = [panel.get_title() for panel in drawn(gr.plots.comparison(table, by="items"))]
    assert titles == ["tail items", "middle items", "head items"]
    with pytest.raises(KeyError, match="no metric 'auc'"):
        gr.plots.comparison(table, "auc")


def test_training_draws_each_stage_of_each_trained_member(tiny):
    rec = gr.fit(gr.Blend([gr.EASE(), gr.MF(4)]), *tiny[:2], epochs=3, refit=True)
    loss, score = drawn(gr.plots.training({AWKWARD: rec}))
    assert labels(loss.get_legend().get_texts()) == [
        f"{AWKWARD}, 1: MF",
        f"{AWKWARD}, 1: MF, refit",
    ]
    assert loss.lines[0].get_ydata().tolist() == rec.history["loss"].dropna()[:3].tolist()
    assert score.get_ylabel() == "ndcg@20"
    with pytest.raises(ValueError, match="no training curve"):
        gr.plots.training(gr.fit(gr.EASE(), tiny[0]))


def test_explanation_keeps_the_strongest_and_draws_ids_as_text():
    weights = pd.DataFrame({"item": [AWKWARD, "b", "c", "d"], "weight": [0.5, 0.2, 0.1, -0.3]})
    (panel,) = drawn(gr.plots.explanation(weights, top=3, names={"b": "Brazil"}))
    assert labels(panel.get_yticklabels()) == [AWKWARD, "Brazil", "d"]
    assert [bar.get_width() for bar in panel.patches] == [0.5, 0.2, -0.3]
    with pytest.raises(TypeError, match="item, weight"):
        gr.plots.explanation(weights[["item"]])


def test_landscapes_share_one_scale():
    grid = pd.DataFrame(itertools.product(np.linspace(-1, 1, 5), repeat=2), columns=["a", "b"])
    bowls = {name: grid.assign(loss=k * grid["a"] ** 2) for name, k in ((AWKWARD, 1), ("sharp", 8))}
    first, _, colours = drawn(gr.plots.landscape(bowls))
    assert first.get_title() == AWKWARD
    assert colours.get_ylim() == (0, 8)


def test_efficiency_draws_the_mean_over_seeds():
    rows = [(AWKWARD, share, seed, "hr@10", share + seed) for share in (0.5, 1) for seed in (0, 1)]
    table = pd.DataFrame(rows, columns=["model", "share", "seed", "metric", "value"])
    (panel,) = drawn(gr.plots.efficiency(table))
    assert panel.lines[0].get_xydata().tolist() == [[50, 1], [100, 1.5]]
    assert labels(panel.get_legend().get_texts()) == [AWKWARD]
