"""Splits of a log into ``(train, val, test)``. Each part keeps the log's order."""

import numpy as np

from graphrec import checks
from graphrec.data.arrays import places, run_starts, stable_order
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
    keys = log.pair_keys()
    rows = stable_order(keys)
    starts = run_starts(keys[rows])
    owners = log.user_numbers[rows[starts]]
    counts = np.bincount(owners)

    shuffled = stable_order(owners << 20 | random.integers(1 << 20, size=len(owners)))
    draw = np.empty_like(owners)
    draw[shuffled] = places(counts)
    rounding = random.random(len(counts))
    tested, held = ((counts * share + rounding).astype(np.int64) for share in (test, test + val))
    return _parts(log, rows, _sides(draw, counts, tested, held)[starts.cumsum() - 1])


def leave_last_out(log: Interactions, val: int = 1, test: int = 1) -> Split:
    """Hold out each user's last ``test`` rows for testing, and the ``val`` rows before them.

    Every user keeps a training row: a short history goes without validation, then without test.
    """
    require_rows(log)
    require_times(log, "leave_last_out")
    val, test = checks.whole("val", val, minimum=0), checks.whole("test", test, minimum=0)
    counts = np.bincount(log.user_numbers)
    from_end = counts.repeat(counts) - 1 - places(counts)
    return _parts(log, log.history_order(), _sides(from_end, counts, test, test + val))


def by_time(log: Interactions, val: float = 0.1, test: float = 0.2) -> Split:
    """Hold out the latest share of all rows for testing, and the share before it for validation.

    Users and items that first appear in a held-out part have no training row.
    """
    require_rows(log)
    require_times(log, "by_time")
    val, test = _shares(val, test)
    tested, held = round(len(log) * test), round(len(log) * (test + val))
    sides = _sides(np.arange(len(log)), np.array([len(log)]), tested, held)
    return _parts(log, log.time_order()[::-1], sides)


def _shares(val: float, test: float) -> tuple[float, float]:
    val, test = checks.within("val", val, 0, 1), checks.within("test", test, 0, 1)
    if val + test >= 1:
        raise ValueError(f"val={val} and test={test} leave nothing to train on: lower one")
    return val, test


def _sides(
    turn: np.ndarray, counts: np.ndarray, tested: np.ndarray | int, held: np.ndarray | int
) -> np.ndarray:
    """0, 1 or 2 (train, val or test) for the members of groups of sizes ``counts``.

    The first ``held`` members of a group by ``turn`` are held out, the first ``tested`` of them
    for testing. The last one never is.
    """
    is_tested, is_held = (turn < np.minimum(n, counts - 1).repeat(counts) for n in (tested, held))
    return is_held.astype(np.int8) + is_tested


def _parts(log: Interactions, rows: np.ndarray, sides: np.ndarray) -> Split:
    side = np.empty_like(sides)
    side[rows] = sides
    return log.take(side == 0), log.take(side == 1), log.take(side == 2)
