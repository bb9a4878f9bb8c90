"""Splits of a log into ``(train, val, test)``. Each part keeps the log's order."""

import numpy as np

from graphrec import checks
from graphrec.data.arrays import group_blocks, is_sorted, sort_runs, spans
from graphrec.data.interactions import Interactions, require_rows, require_times

Split = tuple[Interactions, Interactions, Interactions]


def per_user(log: Interactions, val: float = 0.1, test: float = 0.2, seed: int = 0) -> Split:
    """Hold out random shares of each user's distinct items.

    All rows of a pair go to one part, and every user keeps a training item. A share that is not
    a whole number of items is rounded up or down at random, so that it holds on average.
    """
    require_rows(log)
    val, test = _shares(val, test)
    random = np.random.default_rng(checks.whole("seed", seed, minimum=0))
    rows, starts = sort_runs(log.pair_keys())
    sizes = np.bincount(log.user_numbers)
    # Drawn ahead of the rounding, and in the pairs' order, so that blocks do not change the split.
    lots = random.integers(1 << 20, size=np.count_nonzero(starts), dtype=np.int32)
    rounding = random.random(len(sizes))
    side = np.empty(len(log), dtype=np.int8)
    for users, block in group_blocks(sizes):
        pairs = starts[block].cumsum()
        counts = np.diff(pairs[sizes[users].cumsum() - 1], prepend=0)
        ours, lots = np.split(lots, pairs[-1:])
        shuffled, _ = sort_runs(np.arange(len(counts)).repeat(counts) << 20 | ours)
        shares = ((counts * share + rounding[users]).astype(int) for share in (test, test + val))
        drawn = np.zeros(len(shuffled), dtype=np.int8)
        for count in shares:
            drawn[shuffled[spans(counts.cumsum() - counts, np.minimum(count, counts - 1))]] += 1
        side[rows[block]] = drawn[pairs - 1]
    return _parts(log, side)


def leave_last_out(log: Interactions, val: int = 1, test: int = 1) -> Split:
    """Hold out each user's last ``test`` rows for testing, and the ``val`` rows before them.

    Every user keeps a training row: a short history goes without validation, then without test.
    """
    require_rows(log)
    require_times(log, "leave_last_out")
    val, test = checks.whole("val", val, minimum=0), checks.whole("test", test, minimum=0)
    counts = np.bincount(log.user_numbers)
    order, side = log.history_order(), np.zeros(len(log), dtype=np.int8)
    for count in (test, test + val):
        last = np.minimum(min(count, len(log)), counts - 1)
        side[order[spans(counts.cumsum() - last, last)]] += 1
    return _parts(log, side)


def by_time(log: Interactions, val: float = 0.1, test: float = 0.2) -> Split:
    """Hold out the latest share of all rows for testing, and the share before it for validation.

    Users and items that first appear in a held-out part have no training row.
    """
    require_rows(log)
    require_times(log, "by_time")
    val, test = _shares(val, test)
    order = None if is_sorted(np.asarray(log.times)) else log.time_order()
    side = np.zeros(len(log), dtype=np.int8)
    for share in (test, test + val):
        last = slice(max(len(log) - round(len(log) * share), 1), None)
        side[last if order is None else order[last]] += 1
    return _parts(log, side)


def _shares(val: float, test: float) -> tuple[float, float]:
    val, test = checks.within("val", val, 0, 1), checks.within("test", test, 0, 1)
    if val + test >= 1:
        raise ValueError(f"val={val} and test={test} leave nothing to train on: lower one")
    return val, test


def _parts(log: Interactions, side: np.ndarray) -> Split:
    """``side`` is 0 for a training row, 1 for a validation row and 2 for a test row."""
    return log.take(side == 0), log.take(side == 1), log.take(side == 2)
