"""The kinds of event and the attributes of a generated shop."""

import numpy as np
import pandas as pd

from graphrec.data.interactions import Interactions

_VIEWED, _RETURNED, _DISLIKED = 0.6, 0.03, 0.05  # shares of the purchases
_TRUTHFUL = 0.85  # how often an attribute tells of its cluster
_WORDS = 6  # of each cluster, and in common use
_DAY = 86_400
_SYLLABLES = dict(enumerate(("ba", "ke", "li", "mo", "nu", "ra", "se", "ti", "vo", "zu"), ord("0")))


def enriched(
    purchases: pd.DataFrame,
    glanced: np.ndarray,
    clusters: np.ndarray,
    tastes: np.ndarray,
    random: np.random.Generator,
) -> Interactions:
    """See ``rich`` in :func:`synthetic`.

    Args:
        glanced: For each purchase, an item that was only viewed.
        clusters, tastes: The cluster of each item, and the one that each user favours.
    """
    log = _events(purchases, glanced, random)
    items, users = _tables(clusters, tastes, random)
    return log.with_attributes(items, text="title").with_attributes(users, of="user")


def _events(
    purchases: pd.DataFrame, glanced: np.ndarray, random: np.random.Generator
) -> Interactions:
    size, (start, end) = len(purchases), purchases["time"].agg(["min", "max"])
    low = random.random(size) < _DISLIKED
    stars = np.where(low, random.integers(1, 3, size), random.integers(4, 6, size))
    bought = purchases.assign(kind="purchase", weight=random.geometric(0.6, size), rating=stars)

    def shifted(rows: pd.DataFrame, share: float, days: float) -> pd.DataFrame:
        rows = rows[random.random(size) < share]
        times = rows["time"] + (days * _DAY * random.random(len(rows))).astype(int) + np.sign(days)
        return rows.assign(time=times.astype(int), rating=np.nan)[times.between(start, end)]

    views = [shifted(rows, _VIEWED, -10) for rows in (bought, bought.assign(item=glanced))]
    returns = shifted(bought, _RETURNED, 5)
    rows = [
        bought,
        pd.concat(views).assign(kind="view", weight=1),
        returns.assign(kind="return", weight=-returns["weight"]),
    ]
    frame = pd.concat(rows).sort_values("time", kind="stable")
    return Interactions(frame, time="time", weight="weight", kind="kind", liked="rating >= 4")


def _tables(
    clusters: np.ndarray, tastes: np.ndarray, random: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    count = clusters.max() + 1

    def told(truth: np.ndarray) -> np.ndarray:
        others = random.integers(count, size=len(truth))
        return np.where(random.random(len(truth)) < _TRUTHFUL, truth, others)

    clusters, tastes = (
        np.append(own, random.integers(count, size=len(own) // 10 + 1))
        for own in (clusters, tastes)
    )
    own, other, common = (
        _word(_WORDS * group + random.integers(_WORDS, size=len(clusters)))
        for group in (told(clusters), told(clusters), count)
    )
    looks = random.normal(size=(count, 8))[clusters] + random.normal(size=(len(clusters), 8))
    shelves, tags = _word(told(clusters)), _word(told(clusters) // 2) + "|" + common
    prices = np.exp(1 + 2 * clusters / count + 0.3 * random.normal(size=len(clusters)))
    items = {
        "item": np.arange(len(clusters)),
        "shelf": shelves,
        "tags": tags,
        "price": prices.round(2),
        "title": (own + " " + other + " " + common).str.title(),
        "look": list(looks.astype(np.float32)),
    }
    users = {"user": np.arange(len(tastes)), "segment": _word(told(tastes))}
    return pd.DataFrame(items), pd.DataFrame(users)


def _word(numbers: np.ndarray) -> pd.Series:
    """Digits as syllables, so that text reads like words."""
    return pd.Series(numbers + 10).astype(str).str.translate(_SYLLABLES)
