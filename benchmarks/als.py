"""implicit's ALS on a graphrec log."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import graphrec as gr


class ALS:
    """Making one prepares the matrix, so that ``fit`` is implicit's own work alone."""

    def __init__(self, log: gr.Interactions, seed: int = 0, **settings: Any) -> None:
        pairs = log.user_numbers.astype(np.int32), log.item_numbers.astype(np.int32)
        self.log, self.matrix = log, csr_matrix((np.ones(len(log), np.float32), pairs)).sign()
        with threadpool_limits(1, "blas"):
            self.model = AlternatingLeastSquares(random_state=seed, use_gpu=False, **settings)

    def fit(self, each: Callable[..., None] | None = None) -> "ALS":
        """Train on one BLAS thread, as implicit advises, and call ``each`` after an iteration."""
        with threadpool_limits(1, "blas"):
            self.model.fit(self.matrix, show_progress=False, callback=each)
        return self

    def lists(self, users: slice = slice(None)) -> pd.DataFrame:
        """The top 20 of these users, by their numbers."""
        rows = np.arange(self.log.num_users)[users]
        items, _ = self.model.recommend(rows, self.matrix[rows], N=20)
        ids = self.log.users.ids[rows].repeat(20), self.log.items.take(items.ravel())
        ranks = np.tile(np.arange(1, 21), len(rows))
        return pd.DataFrame({"user": ids[0], "item": ids[1], "rank": ranks})
