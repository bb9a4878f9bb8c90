import pandas as pd
import pytest

import graphrec as gr


def lists(**items):
    rows = [(user, item, n) for user in items for n, item in enumerate(items[user], start=1)]
    return pd.DataFrame(rows, columns=["user", "item", "rank"])


def truth(**items):
    rows = [(user, item) for user in items for item in items[user]]
    return gr.Interactions(pd.DataFrame(rows, columns=["user", "item"]))


@pytest.mark.parametrize(
    ("true", "listed", "k", "expected"),
    [
        ([0], [4], 3, dict.fromkeys(["recall", "ndcg", "hr", "precision", "mrr", "map"], 0)),
        ([0], [4], 3, {"ndcg_legacy": 0}),
        ("aab", "ax", 2, {"recall": 0.5, "ndcg": 0.6131}),
        ("abcde", "db", 2, {"ndcg": 1}),
        ("a", "axyz", 4, {"precision": 0.25, "recall": 1}),
        ("ab", "ab", 2, {"mrr": 1}),
        ([1, 3, 50, 200, 300], range(1, 101), 20, {"recall": 0.4, "ndcg": 0.5087}),
        ([1, 3, 50, 200, 300], range(1, 101), 20, {"ndcg_legacy": 0.7039}),
        ("ab", "aab", 3, {"recall": 1, "precision": 2 / 3, "map": (1 + 2 / 3) / 2}),
        ("a", "xa", 10**12, {"mrr": 0.5, "ndcg": 0.6309}),
    ],
)
def test_values_worked_out_on_paper(true, listed, k, expected):
    report = gr.evaluate(lists(u=listed), truth(u=true), k=k, metrics=list(expected))
    assert dict(report) == pytest.approx({f"{n}@{k}": v for n, v in expected.items()}, abs=5e-5)


def test_a_user_with_no_list_scores_zero():
    report = gr.evaluate(lists(u="a", stranger="b"), truth(u="a", v="b"))
    assert report["recall@20"] == 0.5
    assert report.per_user["recall@20"].to_dict() == {"u": 1, "v": 0}
    assert (report.num_users, report.unlisted_users) == (2, 1)
    assert "users with no list (scored 0): 1" in str(report)


def test_coverage_counts_the_items_of_all_lists_together():
    report = gr.evaluate(lists(u="ad", v="b", w="c"), truth(u="d", v="a", w="c"), k=[1, 2])
    assert (report["coverage@1"], report["coverage@2"]) == (0.75, 1)


def test_a_gap_in_the_ranks_is_an_empty_place():
    given = pd.DataFrame({"user": "u", "item": ["a", "b"], "rank": [4, 30]})
    report = gr.evaluate(given, truth(u="ab"))
    assert (report["mrr@20"], report["recall@20"]) == (0.25, 0.5)


def test_numbers_and_text_are_the_same_ids():
    given = pd.DataFrame({"user": ["1", "1"], "item": ["007", "7"], "rank": [1, 2]})
    test = gr.Interactions(pd.DataFrame({"user": [1], "item": [7]}))
    assert gr.evaluate(given, test)["mrr@20"] == 0.5


def test_the_default_is_every_metric_but_legacy_ndcg():
    report = gr.evaluate(lists(u="a"), truth(u="a"), k=5)
    assert " ".join(report) == "recall@5 ndcg@5 hr@5 precision@5 mrr@5 map@5 coverage@5"
    with pytest.raises(KeyError, match="recall@5"):
        report["recall@20"]


@pytest.mark.parametrize(
    ("given", "options", "error", "cause"),
    [
        (lists(u="a"), {"k": 0}, ValueError, "k must be at least 1"),
        (lists(u="a"), {"k": 2.5}, TypeError, "whole number"),
        (lists(u="a"), {"k": []}, ValueError, "k is empty"),
        (lists(u="a"), {"metrics": "auc"}, ValueError, "unknown metric 'auc'"),
        (lists(w="a"), {}, ValueError, "no user of the test log has a list"),
        (lists(u="a").drop(columns="rank"), {}, ValueError, "rank"),
        (lists(u="a").assign(rank=0), {}, ValueError, "from 1, not 0"),
        (lists(u="a").assign(rank=1.5), {}, ValueError, "not 1.5"),
        (lists(u="ab").assign(rank=1), {}, ValueError, "user u has two items at rank 1"),
        (lists(u=["a", None]), {}, ValueError, "no user or no item"),
    ],
)
def test_mistakes_are_named(given, options, error, cause):
    with pytest.raises(error, match=cause):
        gr.evaluate(given, truth(u="a"), **options)


def test_an_empty_test_log_is_an_error():
    with pytest.raises(ValueError, match="test log is empty"):
        gr.evaluate(lists(u="a"), truth())
