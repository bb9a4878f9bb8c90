import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import torch
from sklearn.metrics import ndcg_score

import graphrec as gr
from graphrec.data.ragged import Ragged
from graphrec.evaluation.metrics import PER_USER, score_lists

NUM_USERS, NUM_ITEMS = 60, 40


@pytest.fixture(scope="module")
def world():
    """Random scores, and between 1 and 30 true items for each user."""
    random = np.random.default_rng(0)
    scores = random.random((NUM_USERS, NUM_ITEMS))
    truth = [random.permutation(NUM_ITEMS)[: random.integers(1, 31)].tolist() for _ in scores]
    return scores, truth


def through_numbers(scores, truth, k):
    lists = torch.from_numpy((-scores).argsort(axis=1))
    return score_lists(lists, Ragged.from_lists(truth), list(PER_USER), k)


def through_ids(scores, truth, k):
    lists = pd.DataFrame(scores).rank(axis=1, ascending=False).stack().reset_index()
    lists = lists.set_axis(["user", "item", "rank"], axis=1).sample(frac=1, random_state=0)
    test = pd.DataFrame({"user": range(len(truth)), "item": truth}).explode("item")
    report = gr.evaluate(lists, gr.Interactions(test), k=k, metrics=list(PER_USER))
    return {name: report.per_user[f"{name}@{k}"].to_numpy() for name in PER_USER}


@pytest.mark.parametrize("route", [through_numbers, through_ids])
@pytest.mark.parametrize("k", [1, 5, 20, 50])
def test_metrics_match_trec_eval(world, route, k):
    scores, truth = world
    qrels = {str(user): dict.fromkeys(map(str, items), 1) for user, items in enumerate(truth)}
    run = {
        str(user): {str(item): float(row[item]) for item in (-row).argsort()[:k]}
        for user, row in enumerate(scores)
    }
    theirs = {
        "recall": f"recall_{k}",
        "precision": f"P_{k}",
        "ndcg": f"ndcg_cut_{k}",
        "map": f"map_cut_{k}",
        "hr": f"success_{k}",
        "mrr": "recip_rank",
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(theirs.values())).evaluate(run)
    ours = route(scores, truth, k)
    for name, measure in theirs.items():
        assert ours[name] == pytest.approx([expected[user][measure] for user in qrels]), name


@pytest.mark.parametrize("k", [1, 7, 40])
def test_ndcg_matches_scikit_learn(world, k):
    scores, truth = world
    relevant = np.array([np.isin(np.arange(NUM_ITEMS), items) for items in truth])
    ours = through_numbers(scores, truth, k)["ndcg"]
    assert ours.mean() == pytest.approx(ndcg_score(relevant, scores, k=k))


def test_an_empty_place_is_not_the_previous_persons_last_item():
    lists = torch.tensor([[0, -1], [-1, -1]])
    values = score_lists(lists, Ragged.from_lists([[0, 3], [1]]), ["recall"], 2)
    assert values["recall"].tolist() == [0.5, 0]


def test_legacy_ndcg_ignores_hits_below_rank_100():
    lists = torch.arange(150)[None]
    values = score_lists(lists, Ragged.from_lists([[0, 120]]), ["ndcg", "ndcg_legacy"], 20)
    assert values["ndcg_legacy"] == pytest.approx([1])
    assert values["ndcg"] == pytest.approx([1 / (1 + 1 / np.log2(3))])
