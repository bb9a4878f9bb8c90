"""Finding the rows of one log in another."""

import numpy as np
import pandas as pd

from graphrec.data import arrays
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import Vocabulary


def has_moments(*logs: Interactions) -> bool:
    """Whether the times of all ``logs`` can be compared, as positions cannot."""
    kinds = {log._times.kind if log._times and not log._times.counted_in else None for log in logs}
    return len(kinds) == 1 and None not in kinds


def pairs_in(log: Interactions, other: Interactions) -> np.ndarray:
    """A mask of the rows of ``log`` whose user has their item in ``other``."""
    return _among(keys_in(log, other), other)


def rows_in(log: Interactions, other: Interactions) -> np.ndarray:
    """The same, and at the same time if the two logs' times can be compared."""
    found = _among(keys := keys_in(log, other), other)
    if has_moments(log, other) and found.any():
        times, others = np.asarray(log.times)[found], np.asarray(other.times)
        near = (others >= times.min()) & (others <= times.max())
        kind = np.result_type(times, others)
        ours = pd.MultiIndex.from_arrays([keys[found], times.astype(kind)])
        theirs = pd.MultiIndex.from_arrays([other.pair_keys()[near], others[near].astype(kind)])
        found[found] = ours.isin(theirs)
    return found


def _among(keys: np.ndarray, log: Interactions) -> np.ndarray:
    return arrays.contains(arrays.distinct(log.pair_keys()), keys)


def keys_in(log: Interactions, other: Interactions) -> np.ndarray:
    """The pair key that each row would have in ``other``; -1 if that lacks its user or item."""
    users = other.users.numbers(log.users)[log.user_numbers]
    items = other.items.numbers(log.items)[log.item_numbers]
    return np.where((users >= 0) & (items >= 0), users * other.num_items + items, -1)


def are_known(log: Interactions, users: Vocabulary, items: Vocabulary) -> np.ndarray:
    """A mask of the rows whose user and item are among these."""
    known = (users.numbers(log.users) >= 0)[log.user_numbers]
    return known & (items.numbers(log.items) >= 0)[log.item_numbers]
