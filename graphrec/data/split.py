"""Splits of a log into ``(train, val, test)``. Each part keeps the log's order."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np

from graphrec import checks
from graphrec.data.arrays import group_blocks, is_sorted, sort_runs, spans
from graphrec.data.clock import Clock, Duration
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


def by_time(log: Interactions, val: Duration = 0.1, test: Duration = 0.2) -> Split:
    """Hold out the latest rows for testing, and those before them for validation.

    Users and items that first appear in a held-out part have no training row.

    Args:
        val, test: Each is a share of all rows, or a duration such as ``"7D"``. Durations count
            back from the latest row, and a row that is exactly that old lies before them.
    """
    return next(_backwards(log, val, test, "by_time"))


def rolling(
    log: Interactions, horizon: Duration, folds: int, val: Duration | None = None
) -> list[Split]:
    """:func:`by_time` at ``folds`` times, oldest first. The test parts follow one another.

    Args:
        horizon: The length of each test part: a duration, or a share of all rows. A number
            from 1 is a duration in the unit of the log's times.
        val: That of each validation part; by default the same.
    """
    folds = checks.whole("folds", folds)
    every = _backwards(log, horizon if val is None else val, horizon, "rolling")
    splits = list(islice(every, folds))[::-1]
    if empty := sum(not len(test) for *_, test in splits):
        raise ValueError(
            f"{empty} of the {folds} windows of {horizon!r} have no row: ask for longer ones"
        )
    return splits


def ages(log: Interactions, job: str) -> tuple[Clock, np.ndarray]:
    """The clock of ``log``, and the age of each row."""
    require_times(log, job)
    assert log._times is not None
    clock = Clock.of(log._times)
    return clock, clock.ages(log._times)


def _backwards(log: Interactions, val: Duration, test: Duration, job: str) -> Iterator[Split]:
    """Splits whose test parts lie one before the other, the latest first."""
    require_rows(log)
    require_times(log, job)
    lengths: dict[str, Any] = {"val": val, "test": test}
    shares = {
        name: not (isinstance(x, str | timedelta | np.timedelta64) or (job == "rolling" and x >= 1))
        for name, x in lengths.items()
    }
    _shares(*(length if shares[name] else 0 for name, length in lengths.items()))
    order = None if is_sorted(np.asarray(log.times)) else log.time_order()
    if not all(shares.values()):
        clock, oldest_first = ages(log, job)
        rising = (oldest_first if order is None else oldest_first[order])[::-1]

    def further(name: str, rows: float, age: float | None) -> tuple[float, float | None]:
        """How many rows lie after the next cut back, and its age if a duration set it."""
        if shares[name]:
            return rows + len(log) * float(lengths[name]), None if lengths[name] else age
        start = rising[min(round(rows), len(log) - 1)] if age is None else age
        age = start + clock.span("horizon" if job == "rolling" else name, lengths[name])
        return int(rising.searchsorted(age)), age

    cut: tuple[float, float | None] = 0, 0.0
    while True:
        later, cut = cut, further("test", *cut)
        counts = [round(rows) for rows, _ in (later, cut, further("val", *cut))]
        if counts[-1] >= len(log) and (counts[0] or not all(shares.values())):
            raise ValueError(
                f"the log is too short for {job} with val={val!r} and test parts of {test!r}: "
                "nothing is left to train on, so ask for shorter or fewer parts"
            )
        side = np.zeros(len(log), dtype=np.int8)
        for count in counts:
            last = slice(max(len(log) - count, 1), None)
            side[last if order is None else order[last]] += 1
        yield _parts(log, side)


def _shares(val: float, test: float) -> tuple[float, float]:
    val, test = checks.within("val", val, 0, 1), checks.within("test", test, 0, 1)
    if val + test >= 1:
        raise ValueError(f"val={val} and test={test} leave nothing to train on: lower one")
    return val, test


def _parts(log: Interactions, side: np.ndarray) -> Split:
    """``side`` is 0 for a training row, 1 for a validation row, 2 for a test row and 3 for none."""
    return log.take(side == 0), log.take(side == 1), log.take(side == 2)
