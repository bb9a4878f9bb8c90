"""implicit. It works on row and column numbers, so its times include no look-up of IDs."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
from implicit import evaluation
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import timing
from graphrec.experiments.search import climb

GRID = {
    "factors": (16, 32, 64, 128, 256, 512, 1024),
    "alpha": (1, 3, 10, 30, 100),
    "regularization": (3, 10, 30, 100, 300),
}


def _matrix(data: Any, *parts: int) -> csr_matrix:
    chosen = np.isin(data["part"], parts)
    places = (data[key][chosen].astype(np.int32) for key in ("user", "item"))
    shape = data["user"].max() + 1, data["item"].max() + 1
    return csr_matrix((np.ones(chosen.sum(), np.float32), tuple(places)), shape).sign()


def _als(train: csr_matrix, **settings: Any) -> Any:
    settings = {"factors": 64, "alpha": 30, "regularization": 30} | settings
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0, use_gpu=False, **settings)
        model.fit(train, show_progress=False)
    return model


def _best(call: Callable[[], Any], budget: float = 0.1) -> dict[str, Any]:
    """The better of one BLAS thread, as implicit advises, and all of them."""
    with threadpool_limits(1, "blas"):
        single = timing.repeated(call, budget)
    return min(single, timing.repeated(call, budget), key=lambda side: side["seconds"])


def top20(rows: str, vectors: str, who: str, **settings: Any) -> dict[str, Any]:
    """Lists from ALS for ``"all"`` or ``"one"``. Factors and lists go to the file ``vectors``."""
    train = _matrix(np.load(rows), 0)
    model, everyone = _als(train, **settings), np.arange(train.shape[0])
    lists, _ = model.recommend(everyone, train, N=20)
    np.savez(vectors, users=model.user_factors, items=model.item_factors, lists=lists)
    if who == "all":
        return _best(lambda: model.recommend(everyone, train, N=20), 4)
    sample = cycle([(user, train[user]) for user in range(0, len(everyone), 29)])
    return _best(lambda: model.recommend(*next(sample), N=20), 1)


def tuned(rows: str) -> dict[str, Any]:
    """ALS tuned on validation NDCG@20, and its top 20 with train and validation hidden."""
    data = np.load(rows)
    train, val, known = _matrix(data, 0), _matrix(data, 1), _matrix(data, 0, 1)
    tried = []

    def score(settings: dict[str, Any]) -> float:
        tried.append(settings)
        return evaluation.ndcg_at_k(_als(train, **settings), train, val, 20, show_progress=False)

    settings, seconds = timing.once(lambda: climb(score, GRID, rounds=3))
    model, last = timing.once(lambda: _als(train, **settings))
    lists, _ = model.recommend(np.arange(train.shape[0]), known, N=20)
    result = {"seconds": seconds + last, "runs": 1, "settings": settings, "lists": lists.tolist()}
    return result | {"note": f"a search over {len(tried)} settings; one fit takes {last:.2f} s"}


def sweep(rows: str) -> dict[str, Any]:
    """The calls that implicit shares with graphrec, on ALS with 64 factors."""
    data = dict(np.load(rows))
    train, test, whole = _matrix(data, 0), _matrix(data, 2), _matrix(data, 0, 1, 2)
    model, everyone = _als(train, iterations=3), np.arange(train.shape[0])
    one, some, some_rows = train[0], everyone[:100], train[:100]
    bpr = BayesianPersonalizedRanking(factors=64, iterations=1, use_gpu=False)
    calls = {
        "split.per_user": lambda: evaluation.train_test_split(whole),
        "split.leave_last_out": lambda: evaluation.leave_k_out_split(whole),
        "fit, one epoch (MF)": lambda: bpr.fit(train, show_progress=False),
        "recommend, all users (MF)": lambda: model.recommend(everyone, train),
        "recommend, one user (MF)": lambda: model.recommend(0, one),
        "recommend_for (MF)": lambda: model.recommend(0, one, recalculate_user=True),
        "similar (MF)": lambda: model.similar_items(0),
        "explain (MF)": lambda: model.explain(0, train, 0),
        "update, 100 users (MF)": lambda: model.partial_fit_users(some, some_rows),
        "evaluate (MF)": lambda: evaluation.ranking_metrics_at_k(
            model, train, test, 20, show_progress=False, num_threads=0
        ),
        "save (MF)": lambda: model.save("als.npz"),
        "load (MF)": lambda: type(model).load("als.npz"),
    }
    return {name: _best(call, 0.05) for name, call in calls.items()}
