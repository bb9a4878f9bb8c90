"""Which pairs are had but not liked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphrec.data.arrays import contains, distinct, sort_runs
from graphrec.data.signals import Signals


@dataclass(frozen=True, eq=False)
class Verdicts:
    """What returns and dislikes make of each row.

    Attributes:
        soured: Whether its pair is had but not liked.
        positive: Whether it speaks for its pair.
        weights: Its weight, less its share of the pair's returns.
    """

    soured: np.ndarray
    positive: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(
        cls, signals: Signals, keys: np.ndarray, target: Sequence[str] | None
    ) -> "Verdicts | None":
        """From each row's pair, whose rows are in time order; ``None`` if all rows stand."""
        doubtful = np.zeros(len(keys), bool) if signals.weights is None else signals.weights < 0
        doubtful |= False if signals.liked is None else ~signals.liked
        if not doubtful.any():
            return None
        # The other pairs, which in most logs are nearly all, stand as they are.
        rows = np.flatnonzero(contains(distinct(keys[doubtful]), keys))
        judged = cls._of_all(signals.take(rows), keys[rows], target)
        soured, positive = np.zeros(len(keys), bool), np.ones(len(keys), bool)
        soured[rows], positive[rows] = judged.soured, judged.positive
        if (weights := signals.weights) is not None:
            (weights := weights.copy())[rows] = judged.weights
        return cls(soured, positive, weights)

    @classmethod
    def _of_all(
        cls, signals: Signals, keys: np.ndarray, target: Sequence[str] | None
    ) -> "Verdicts":
        weights = np.ones(len(keys)) if signals.weights is None else signals.weights
        back, liked = weights < 0, signals.liked
        order, starts = sort_runs(keys)
        pairs, count = np.empty(len(keys), np.int64), int(starts.sum())
        pairs[order] = starts.cumsum() - 1
        counted = aimed = np.ones(len(keys), bool)
        if signals.kinds is not None and (among := signals.among(target)) is not None:
            aimed, counted = among, among | _undoing(pairs, signals.kinds, among, back)
        had, returned = (np.bincount(pairs, abs(weights) * (counted & x)) for x in (~back, back))
        soured = (returned > 0) & (had <= returned * (1 + 1e-9))
        if liked is not None:
            latest = np.full(count, -1)
            np.maximum.at(latest, pairs[aimed], np.flatnonzero(aimed))
            soured |= (latest >= 0) & ~liked[latest]
        left = 1 - returned / np.maximum(had, np.maximum(returned, 1e-300))
        net = None if signals.weights is None else weights * np.where(aimed, left[pairs], 1)
        return cls(soured[pairs], ~soured[pairs] & ~back, net)


def _undoing(
    pairs: np.ndarray, kinds: np.ndarray, aimed: np.ndarray, back: np.ndarray
) -> np.ndarray:
    """A mask of the returns that count against the ``aimed`` rows, whatever their own kind.

    Taking back a cart undoes only the cart, and nothing undoes a purchase that is yet to come.
    """
    groups, rows = pairs * (int(kinds.max()) + 1) + kinds, np.arange(len(pairs))
    first = np.full(pairs.max() + 1, len(rows))
    np.minimum.at(first, pairs[aimed], rows[aimed])
    early = (rows < first[pairs]) & (first[pairs] < len(rows))
    return back & ~early & ~np.isin(groups, groups[~back])
