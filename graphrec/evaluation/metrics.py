"""Ranking metrics.

:math:`T` is a person's true items, and :math:`r_p = 1` if rank :math:`p` holds one of them.
Each metric is a function of the hits alone, so it costs the same for long lists as for short.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.arrays import contains, places

if TYPE_CHECKING:
    from torch import Tensor

    from graphrec.data.ragged import Ragged

#: :func:`ndcg_legacy` looks this far down a list, whatever the cut-off.
LEGACY_DEPTH = 100


@dataclass(frozen=True, eq=False)
class Hits:
    """Where true items stand in people's lists.

    Attributes:
        people: ``[hits]``, sorted.
        ranks: ``[hits]``, from 1, sorted within a person.
        wanted: ``[people]``, each one's number of true items.
    """

    people: np.ndarray
    ranks: np.ndarray
    wanted: np.ndarray

    def total(self, k: int, gains: np.ndarray | float = 1.0) -> np.ndarray:
        """Each person's sum of ``gains`` over the hits in the top ``k``."""
        return np.bincount(self.people, (self.ranks <= k) * gains, minlength=len(self.wanted))

    def earlier(self) -> np.ndarray:
        """The number of hits above each hit in its list."""
        return places(np.bincount(self.people))


def recall(hits: Hits, k: int) -> np.ndarray:
    r""":math:`\sum_{p \le k} r_p / |T|`. The divisor is not capped at :math:`k`."""
    return hits.total(k) / hits.wanted.clip(min=1)


def precision(hits: Hits, k: int) -> np.ndarray:
    r""":math:`\sum_{p \le k} r_p / k`, also for a list shorter than :math:`k`."""
    return hits.total(k) / k


def hit_rate(hits: Hits, k: int) -> np.ndarray:
    """1 if the top :math:`k` holds a true item."""
    return hits.total(k).clip(max=1.0)


def reciprocal_rank(hits: Hits, k: int) -> np.ndarray:
    """:math:`1 / p` for the first hit, if it is in the top :math:`k`."""
    return hits.total(k, (hits.earlier() == 0) / hits.ranks)


def average_precision(hits: Hits, k: int) -> np.ndarray:
    r""":math:`\sum_{p \le k} r_p \, \text{precision}@p / |T|`, as in ``trec_eval``."""
    return hits.total(k, (hits.earlier() + 1) / hits.ranks) / hits.wanted.clip(min=1)


def ndcg(hits: Hits, k: int) -> np.ndarray:
    r""":math:`\sum_{p \le k} r_p / \log_2(p + 1)`, over its value for :math:`|T|` hits on top."""
    return _discounted_gain(hits, k, hits.wanted)


def ndcg_legacy(hits: Hits, k: int) -> np.ndarray:
    """NDCG as the code of `NGCF <https://arxiv.org/abs/1905.08108>`_ computes it.

    Its ideal list holds only the true items in the model's own top 100, so a model that finds
    fewer can score higher. Use it only to compare with papers that did.
    """
    return _discounted_gain(hits, k, hits.total(max(k, LEGACY_DEPTH)).astype(np.int64))


def _discounted_gain(hits: Hits, k: int, ideal_hits: np.ndarray) -> np.ndarray:
    ideal_hits = ideal_hits.clip(1, k)
    ideals = np.cumsum(1 / np.log2(np.arange(ideal_hits.max(initial=1)) + 2))
    return hits.total(k, 1 / np.log2(hits.ranks + 1)) / ideals[ideal_hits - 1]


#: The metrics that give each person a value. Coverage is a property of all lists together.
PER_USER: dict[str, Callable[[Hits, int], np.ndarray]] = {
    "recall": recall,
    "ndcg": ndcg,
    "hr": hit_rate,
    "precision": precision,
    "mrr": reciprocal_rank,
    "map": average_precision,
    "ndcg_legacy": ndcg_legacy,
}
DEFAULT = ("recall", "ndcg", "hr", "precision", "mrr", "map", "coverage")


def check_names(names: Iterable[str], known: Sequence[str] = tuple(PER_USER)) -> None:
    """Raise unless all ``names`` are among ``known``."""
    for name in names:
        if name not in known:
            raise ValueError(f"unknown metric {name!r}: choose from {', '.join(known)}")


def depth(names: Iterable[str], k: int) -> int:
    """How long lists must be for these metrics at the cut-off ``k``."""
    return max(k, LEGACY_DEPTH) if "ndcg_legacy" in names else k


def score_lists(
    lists: "Tensor", truth: "Ragged", names: Sequence[str], k: int
) -> dict[str, np.ndarray]:
    """Each person's value of each of the metrics ``names``, at the cut-off ``k``.

    Args:
        lists: ``[people, depth]`` item numbers, best first; -1 is an empty place.
        truth: Each person's distinct true items.
    """
    check_names(names)
    listed, true, owners = (t.numpy(force=True) for t in (lists, truth.values, truth.rows))
    # One spare number between people keeps the key of an empty place from matching.
    width = max(listed.max(initial=0), true.max(initial=0)) + np.int64(2)
    keys = np.arange(len(listed))[:, None] * width + listed
    people, columns = contains(np.sort(owners * width + true), keys).nonzero()
    hits = Hits(people, columns + 1, truth.lengths.numpy(force=True))
    return {name: PER_USER[name](hits, k) for name in names}
