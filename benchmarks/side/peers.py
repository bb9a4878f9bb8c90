"""Other ways to rank new items. They share no code with graphrec."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.side.protocol import Arrival

K = 20


class Matrices:
    """An arrival as a matrix of users and old items, and TF-IDF rows of the old and new items."""

    def __init__(self, arrival: Arrival, items: pd.DataFrame) -> None:
        rows, self.users = pd.factorize(arrival.past["user"])
        columns, old = pd.factorize(arrival.past["item"])
        self.log = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
        self.new_ids, self.asked = (
            arrival.new,
            self.users.get_indexer(arrival.truth["user"].unique()),
        )
        text = items.set_index("item").apply(lambda row: " ".join(np.hstack(row.dropna())), axis=1)
        words = TfidfVectorizer(min_df=2, sublinear_tf=True, dtype=np.float32).fit(text[old])
        self.old, self.new = words.transform(text[old]), words.transform(text[arrival.new])

    def lists(self, scores: np.ndarray) -> pd.DataFrame:
        """From the scores of the ``asked`` users for the new items."""
        best = np.argsort(-scores, axis=1)[:, :K]
        users, ranks = self.users[self.asked].repeat(K), np.tile(np.arange(K) + 1, len(best))
        return pd.DataFrame({"user": users, "item": self.new_ids[best.ravel()], "rank": ranks})


def neighbours(data: Matrices, seed: int) -> pd.DataFrame:
    """The cosine of an item's words with those of the user's items."""
    return data.lists((normalize(data.log[data.asked] @ data.old) @ data.new.T).toarray())


def lightfm(data: Matrices, seed: int, epochs: int, ids: float, l2: float, **how: Any) -> Any:
    """WARP on the items' words. ``ids`` is the weight of a feature that each old item has alone."""
    from lightfm import LightFM

    old, new = data.old, data.new
    if ids:
        old = sparse.hstack([old, ids * sparse.identity(old.shape[0])], "csr")
        new = sparse.hstack([new, sparse.csr_matrix((new.shape[0], old.shape[0]))], "csr")
    model = LightFM(loss="warp", item_alpha=l2, user_alpha=l2, random_state=seed, **how)
    model.fit(data.log, item_features=old, epochs=epochs)
    bias, vectors = model.get_item_representations(new)
    return data.lists(model.user_embeddings[data.asked] @ vectors.T + bias)
