import numpy as np
import pandas as pd
import pytest
from scipy import stats

import graphrec as gr
from graphrec.experiments.statistics import Estimate, holm


def test_holm_on_paper():
    corrected = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("shape", [(1, 12), (12, 1)])
def test_one_source_of_noise_is_students_test(shape):
    values = np.random.default_rng(0).normal(0.4, 1, shape)
    estimate, expected = Estimate.of(values), stats.ttest_1samp(values.ravel(), 0)
    assert estimate.p_value() == pytest.approx(expected.pvalue)
    assert estimate.interval() == pytest.approx(tuple(expected.confidence_interval()))


def test_intervals_cover_the_truth_when_seeds_and_users_both_vary():
    random = np.random.default_rng(0)
    draws = (random.normal(0, 0.2, (5, 1)) + random.normal(0, 1, 100) for _ in range(600))
    covered = [low < 0 < high for low, high in (Estimate.of(one).interval() for one in draws)]
    assert 0.92 < np.mean(covered) < 0.98


@pytest.fixture(scope="module")
def table(planted):
    models = {
        "popular": gr.Popularity(),
        "twin": gr.Popularity(),
        "ease": gr.EASE(),
        "mf": (gr.MF(4), {"epochs": 2}),
    }
    return (
        gr.compare(models, planted, seeds=2, k=10)
        .set_index(["model", "group", "metric"])
        .sort_index()
    )


def test_novelty_and_diversity_are_those_of_evaluate(planted):
    (train, val, test), metrics = planted, ["novelty", "diversity"]
    found = gr.compare([gr.EASE()], planted, seeds=1, k=5, metrics=metrics)
    means = found.query("group == 'all'").set_index("metric")["mean"]
    expected = gr.evaluate(gr.fit(gr.EASE(), train, val), test, 5, metrics)
    assert means[list(expected)].to_dict() == pytest.approx(dict(expected))


def test_the_table_agrees_with_evaluate_and_scipy(table, planted):
    train, val, test = planted
    popular, ease = (
        gr.evaluate(gr.fit(m, train, val), test, 10) for m in (gr.Popularity(), gr.EASE())
    )
    for metric in ("recall@10", "ndcg@10", "coverage@10"):
        assert table.loc[("ease", "all", metric), "mean"] == pytest.approx(ease[metric])
    row = table.loc["ease", "all", "ndcg@10"]
    paired = stats.ttest_rel(ease.per_user["ndcg@10"], popular.per_user["ndcg@10"])
    assert row["p_value"] == pytest.approx(paired.pvalue, rel=1e-6, abs=0)
    assert row["p_value"] < row["p_holm"] <= 3 * row["p_value"]
    assert row["difference"] == pytest.approx(ease["ndcg@10"] - popular["ndcg@10"])
    assert (row["runs"], row["users"], row["seed_std"]) == (2, ease.num_users, 0)
    assert table.loc[("twin", "all", "ndcg@10"), "p_value"] == 1
    assert table.loc["popular"]["p_value"].isna().all()
    assert table.loc[("mf", "all", "fit_seconds"), "mean"] > 0


def test_seeds_are_separate_runs(table, planted):
    train, val, test = planted
    runs = [gr.fit(gr.MF(4), train, val, epochs=2, seed=seed) for seed in (0, 1)]
    scores = pd.Series([gr.evaluate(rec, test, 10)["ndcg@10"] for rec in runs])
    row = table.loc["mf", "all", "ndcg@10"]
    assert (row["mean"], row["seed_std"]) == pytest.approx((scores.mean(), scores.std()), abs=1e-3)
    assert row["seed_std"] > 0


@pytest.mark.parametrize("kind", ["users", "items"])
def test_groups_add_up_to_the_whole(table, kind):
    rows = table.loc["ease"].xs("recall@10", level="metric")
    groups = rows[rows.index.str.endswith(kind)]
    assert len(groups) == 3
    assert groups["users"].sum() == rows.loc["all", "users"]
    assert np.average(groups["mean"], weights=groups["users"]) == pytest.approx(
        rows.loc["all", "mean"]
    )


def test_popularity_never_finds_the_tail(table):
    assert table.loc[("popular", "tail items", "recall@10"), "mean"] == 0
    assert table.loc[("popular", "head items", "recall@10"), "mean"] > 0.5


def test_models_of_one_kind_get_names_that_differ(tiny):
    table = gr.compare([gr.Popularity(), gr.EASE(1), gr.EASE(9)], tiny, seeds=1)
    names = table["model"].unique().tolist()
    assert names == ["Popularity", repr(gr.EASE(1)), repr(gr.EASE(9))]


def test_mistakes_are_named(tiny):
    with pytest.raises(TypeError, match="train, val, test"):
        gr.compare([gr.EASE()], tiny[0])
    with pytest.raises(KeyError, match="no model is called 'ALS'"):
        gr.compare([gr.EASE()], tiny, baseline="ALS")
    with pytest.raises(ValueError, match="seeds"):
        gr.compare([gr.EASE()], tiny, seeds=[1, 1])
    with pytest.raises(ValueError, match="every pair of this log is hidden"):
        gr.compare([gr.EASE()], (*tiny[:2], tiny[1]), seeds=1)


def test_each_run_resumes_from_its_own_checkpoint(tiny, tmp_path):
    models, trained = [gr.MF(4), gr.MF(8)], []
    options = {"seeds": 2, "epochs": 1, "checkpoint": tmp_path, "on_epoch": trained.append}
    tables = [gr.compare(models, tiny, **options).query("metric == 'ndcg@20'") for _ in range(2)]
    assert len(trained) == 4
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(TypeError, match=r"seeds=\[3\]"):
        gr.compare(models, tiny, seed=3)


def test_every_group_counts_only_answers():
    train, val, test = gr.split.by_time(gr.datasets.synthetic(150, 60, rich=True))
    table = gr.compare([gr.EASE()], (train, val, test), seeds=1, target="purchase")
    table = table.query("metric == 'recall@20'").set_index("group")
    report = gr.evaluate(gr.fit(gr.EASE(), train, val, target="purchase"), test)
    assert table.loc["all", "mean"] == pytest.approx(report["recall@20"])
    thirds = table[table.index.str.endswith("users")]
    assert thirds["users"].sum() == report.num_users
    assert np.average(thirds["mean"], weights=thirds["users"]) == pytest.approx(report["recall@20"])

    shares = gr.data_efficiency([gr.EASE()], (train, val, test), [0.5, 1], 1, 20, target="purchase")
    half, whole = shares.query("metric == 'ndcg@20'")["value"]
    assert 0 < half < whole == pytest.approx(report["ndcg@20"])
