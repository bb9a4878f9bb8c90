"""Generated logs, with structure that a good model can find."""

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data.arrays import first_occurrences, places, stable_order
from graphrec.data.interactions import Interactions
from graphrec.data.planting import enriched

_LOYALTY = 0.85  # how often a free choice comes from the user's own cluster
_FOLLOWING = 0.5  # how often an item is followed by its successor
_SKEW = 3.0  # the top tenth of a cluster gets 0.1 ** (1 / _SKEW) of the free choices
_REDRAWS = 40
_START, _YEAR = 1_704_067_200, 365 * 86_400
_TRENDING = 0.25  # the share of the rows that follow a fashion
_FASHION, _IN_FASHION = 5 * 86_400, 6  # a new one starts this often, and this many run at a time


def synthetic(
    num_users: int | None = None,
    num_items: int | None = None,
    num_interactions: int | None = None,
    seed: int = 0,
    *,
    repeats: float = 0.0,
    trends: bool = False,
    rich: bool = False,
) -> Interactions:
    """A timed log with planted structure and long-tailed degrees.

    Each user favours one cluster of items, and each item has a successor that often comes next.
    Every user and item appears if there are rows enough, and unless asked for, pairs repeat only in
    a log so dense that it is hard to avoid. IDs are integers from 0, and times are Unix
    seconds.

    Args:
        num_users: By default one for every 20 rows, or 1,000.
        num_items: By default half as many as users, and at least 40.
        num_interactions: The number of rows; by default 20 for each user.
        seed: The same seed gives the same log.
        repeats: The chance that a row is instead one of its user's earlier items, as in a shop.
        trends: Whether a quarter of the rows go to items that are in fashion for a few weeks.
        rich: Whether to add kinds, weights, likes and attributes. Each row becomes a ``purchase``,
            of which some are rated low or come back as a ``return``. Most follow a ``view``, and
            as many views lead nowhere. Items have a ``shelf``, ``tags``, a ``price``, a ``title``
            and a ``look`` (a vector), and users a ``segment``, all of which tell of their cluster.
            A tenth more items and users are described but have no row.
    """
    if num_interactions is None:
        num_interactions = 20 * checks.whole("num_users", 1000 if num_users is None else num_users)
    size = checks.whole("num_interactions", num_interactions)
    num_users = checks.whole("num_users", max(size // 20, 1) if num_users is None else num_users)
    num_items = checks.whole(
        "num_items", max(num_users // 2, 40) if num_items is None else num_items
    )
    random = np.random.default_rng(checks.whole("seed", seed, minimum=0))

    counts = _activity(random, min(num_users, size), num_items, size)
    users = np.arange(len(counts)).repeat(counts)
    catalogue = _Catalogue(random, num_items)
    favourites = random.integers(catalogue.num_clusters, size=len(counts))
    tastes = favourites[users]

    # A history is a series of runs: a free choice, then its successor, and so on.
    free = (random.random(size) >= _FOLLOWING) | (places(counts) == 0)
    runs = np.diff(np.flatnonzero(free), append=size)
    items = catalogue.follow(catalogue.choose(tastes[free]).repeat(runs), places(runs))

    rows = np.arange(size)
    for attempt in range(_REDRAWS):
        again = rows[~first_occurrences(users[rows] * num_items + items[rows])]
        items[again] = catalogue.choose(tastes[again], wander=attempt / 10)
        rows = rows[np.isin(users[rows], users[again], kind="table")]

    unused = np.flatnonzero(np.bincount(items, minlength=num_items) == 0)
    spare = np.flatnonzero(~first_occurrences(items.copy()))
    chosen = random.choice(spare, min(len(spare), len(unused)), replace=False)
    items[chosen] = unused[: len(chosen)]

    seconds = np.sort(users * _YEAR + random.integers(_YEAR, size=size)) % _YEAR + places(counts)
    if trends:
        fashions = random.integers(num_items, size=_YEAR // _FASHION + _IN_FASHION + 1)
        moved = np.flatnonzero(random.random(size) < _TRENDING)
        which = seconds[moved] // _FASHION + random.integers(_IN_FASHION, size=len(moved))
        items[moved] = fashions[which % len(fashions)]
    if checks.within("repeats", repeats, 0, 1):
        # Each row points at itself or at an earlier one, and takes the item that it ends up at.
        back = np.ceil(places(counts) * random.random(size) ** 2).astype(np.int64)
        source = np.arange(size) - back * (random.random(size) < repeats)
        while not np.array_equal(source[source], source):
            source = source[source]
        items = items[source]
    order = stable_order(seconds)
    ids = random.permutation(num_items)  # an ID says nothing about its item
    columns = {"user": users[order], "item": ids[items[order]], "time": _START + seconds[order]}
    if not rich:
        return Interactions(pd.DataFrame(columns, copy=False), time="time")
    glanced = ids[catalogue.choose(tastes[order], wander=0.5)]
    clusters = ids.argsort() % catalogue.num_clusters
    return enriched(pd.DataFrame(columns), glanced, clusters, favourites, random)


def _activity(random: np.random.Generator, num_users: int, num_items: int, size: int) -> np.ndarray:
    """Log-normal numbers of rows for the users, which add up to ``size``."""
    least = min(max(size // (3 * num_users), 1), 3)
    weights = random.lognormal(size=num_users)
    # Few users should have more than a third of the catalogue.
    weights = weights.clip(max=weights.sum() * max(num_items / 3 / size, 0.5 / num_users))
    return least + random.multinomial(size - least * num_users, weights / weights.sum())


class _Catalogue:
    """Item ``rank * num_clusters + cluster`` is the ``rank``-th most popular of its cluster."""

    def __init__(self, random: np.random.Generator, num_items: int) -> None:
        self.random = random
        self.num_clusters = min(max(round(num_items**0.5 / 3), 2), num_items)
        ranks, clusters = np.divmod(np.arange(num_items), self.num_clusters)
        self.sizes = np.bincount(clusters)
        # Each cluster is one cycle of successors. Neighbours in it are of roughly like
        # popularity, or following them would flatten the long tail.
        self.cycles = np.lexsort((np.log1p(ranks) + random.normal(size=num_items), clusters))
        self.place = np.empty(num_items, dtype=np.int64)
        self.place[self.cycles] = places(self.sizes)

    def choose(self, tastes: np.ndarray, wander: float = 0) -> np.ndarray:
        """Free choices of users with ``tastes``. As ``wander`` goes to 1, any item will do."""
        focus = max(1 - wander, 0)
        loyal = self.random.random(len(tastes)) < _LOYALTY * focus
        clusters = np.where(
            loyal, tastes, self.random.integers(self.num_clusters, size=len(tastes))
        )
        depth = self.random.random(len(tastes)) ** (1 + (_SKEW - 1) * focus)
        return (depth * self.sizes[clusters]).astype(np.int64) * self.num_clusters + clusters

    def follow(self, items: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The items that are ``steps`` successors after ``items``."""
        clusters = items % self.num_clusters
        starts = self.sizes.cumsum() - self.sizes
        return self.cycles[starts[clusters] + (self.place[items] + steps) % self.sizes[clusters]]
