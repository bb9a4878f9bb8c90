"""The baselines. They share no code with graphrec, and RecTools' environment can import them.

Each takes a :class:`History` and its settings, and returns a function from users to their scores.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse import csr_matrix

Scorer = Callable[[np.ndarray], np.ndarray]
#: Scores in one block of users.
BLOCK = 1 << 23


def decay(age: np.ndarray, half_life: float) -> np.ndarray:
    """It stops short of numbers whose products are subnormal, and so slow."""
    return np.exp2(-np.minimum(age / half_life, 30)).astype(np.float32)


class History:
    """A log with numbered users and items. Ages count back from its latest row, in ``unit``s."""

    def __init__(self, user: np.ndarray, item: np.ndarray, time: pd.Series, unit: pd.Timedelta):
        self.shape = int(user.max()) + 1, int(item.max()) + 1
        self.user, self.item, self.age = user, item, ((time.max() - time) / unit).to_numpy()
        #: The distinct pairs as ``user * items + item``, and each row's place among them.
        self.keys, self.pair = np.unique(user * self.shape[1] + item, return_inverse=True)
        self.pair_user, self.pair_item = np.divmod(self.keys, self.shape[1])
        #: The age of each pair's latest row, and of each user's.
        self.latest, self.idle = self.ages(self.pair, "min"), self.ages(user, "min")

    def ages(self, groups: np.ndarray, how: str) -> np.ndarray:
        return pd.Series(self.age).groupby(groups).agg(how).to_numpy()

    def counts(self, groups: np.ndarray, half_life: float) -> np.ndarray:
        """Decayed counts of rows by ``user``, ``item`` or ``pair``."""
        return np.bincount(groups, decay(self.age, half_life)).astype(np.float32)

    def matrix(self, of_pairs: np.ndarray) -> csr_matrix:
        places = self.pair_user.astype(np.int32), self.pair_item.astype(np.int32)
        return csr_matrix((of_pairs, places), self.shape)

    @cached_property
    def seen(self) -> csr_matrix:
        return self.matrix(np.ones(len(self.keys), bool))

    def top(
        self, scorer: Scorer, users: np.ndarray, k: int, repeats: bool, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best ``k`` items, and their scores. A hidden item scores minus infinity."""

        def best(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            costs = np.negative(scorer(some), order="C")
            if not repeats:
                costs[self.seen[some].nonzero()] = np.inf
            items = costs.argpartition(k - 1)[:, :k]
            items = np.take_along_axis(items, np.take_along_axis(costs, items, 1).argsort(), 1)
            return items, -np.take_along_axis(costs, items, 1)

        k, blocks = min(k, self.shape[1]), len(users) * self.shape[1] // BLOCK + threads
        with ThreadPoolExecutor(threads) as pool:
            items, scores = zip(*pool.map(best, np.array_split(users, blocks)), strict=True)
        return np.concatenate(items), np.concatenate(scores)


def popular(history: History, half_life: float) -> Scorer:
    """Each item's decayed count of rows."""
    counts = history.counts(history.item, half_life)
    return lambda users: np.broadcast_to(counts, (len(users), len(counts)))


def buy_again(history: History, half_life: float) -> Scorer:
    """Each pair's decayed count of rows. What is popular breaks ties and fills short lists."""
    own = history.matrix(history.counts(history.pair, half_life))
    lately = history.counts(history.item, 1)
    return lambda users: own[users].toarray() + 1e-3 * lately / lately.max()


class Ease:
    """EASE on pairs whose squared weight halves every ``half_life`` since their latest row.

    Where users and items both exceed ``limit``, it keeps that many of the heaviest items.
    """

    def __init__(self, history: History, half_life: float, l2: float, limit: float = np.inf):
        self.history, self.log = history, history.matrix(decay(history.latest, 2 * half_life))
        self.kept = None
        if min(history.shape) > limit:
            self.kept = np.sort(np.ravel(self.log.power(2).sum(0)).argsort()[-int(limit) :])
            self.log = self.log[:, self.kept]
        # With fewer users than items, l2 (XᵀX + l2 I)⁻¹ = I - Xᵀ (X Xᵀ + l2 I)⁻¹ X is cheaper.
        self.dual = self.log.shape[0] < self.log.shape[1]
        side = self.log if self.dual else self.log.T.tocsr()
        gram = (side @ side.T).toarray() + l2 * np.eye(side.shape[0], dtype=np.float32)
        self.inverse = np.ascontiguousarray(linalg.inv(gram, overwrite_a=True, assume_a="pos"))
        self.diagonal = self.inverse.diagonal()
        if self.dual:
            items = self.log.T.tocsr()
            parts = (items[start : start + 4096] for start in range(0, items.shape[0], 4096))
            inner = [np.ravel(part.multiply(part @ self.inverse).sum(1)) for part in parts]
            self.diagonal = 1 - np.concatenate(inner)

    def asked(self, memory: float) -> Scorer:
        """A history's items halve in weight every ``memory`` before the user's latest row."""
        history = self.history
        queries = history.matrix(decay(history.latest - history.idle[history.pair_user], memory))

        def scores(users: np.ndarray) -> np.ndarray:
            query = queries[users] if self.kept is None else queries[users][:, self.kept]
            dense = query.toarray()
            if self.dual:
                solved = dense - ((query @ self.log.T).toarray() @ self.inverse) @ self.log
            else:
                solved = query @ self.inverse
            dense -= solved / self.diagonal
            if self.kept is None:
                return dense
            whole = np.zeros((len(users), history.shape[1]), np.float32)
            whole[:, self.kept] = dense
            return whole

        return scores


def ease(history: History, half_life: float, l2: float, memory: float) -> Scorer:
    return Ease(history, half_life, l2).asked(memory)


def als(history: History, half_life: float, alpha: float, l2: float, factors: int) -> Scorer:
    """implicit's ALS. A pair's confidence is ``alpha`` log₂(1 + its decayed count of rows).

    The regularisation is ``l2`` times ``alpha``. The best values of the two rise together, so a
    search that moved one at a time would stall.
    """
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    confidence = alpha * np.log1p(history.counts(history.pair, half_life)) / np.log(2)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, l2 * alpha, random_state=0, use_gpu=False)
        model.fit(history.matrix(confidence.astype(np.float32)), show_progress=False)
    return lambda users: model.user_factors[users] @ model.item_factors.T


BASELINES = {"popular": popular, "buy-again": buy_again, "ease": ease, "als": als}
