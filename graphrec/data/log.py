"""The rows of a log as numbered columns, and how parts are taken from them and put together."""

import copy
import uuid
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from graphrec import checks
from graphrec.data import arrays, attributes, signals
from graphrec.data.attributes import Attributes
from graphrec.data.signals import Signals
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary


class Log:
    """What an :class:`~graphrec.Interactions` holds, without its ways in and its other forms."""

    users: Vocabulary
    items: Vocabulary
    user_numbers: np.ndarray
    item_numbers: np.ndarray
    attributes: Attributes | None
    user_attributes: Attributes | None
    columns: dict[str, str]
    dropped: dict[str, int]
    _times: Times | None
    _signals: Signals | None

    @classmethod
    def _numbered(
        cls,
        users: tuple[Vocabulary, np.ndarray],
        items: tuple[Vocabulary, np.ndarray],
        times: Times | None,
        signals: Signals | None = None,
    ) -> Self:
        """The log of rows that are numbered already, each column in a vocabulary."""
        log, ordered = cls.__new__(cls), items[0].sorted()
        log.users, log.items, log._times, log._signals = users[0], ordered, times, signals
        log.attributes, log.user_attributes, log.columns, log.dropped = None, None, {}, {}
        log._keep_ids(users[1].copy(), ordered.numbers(items[0])[items[1]])
        log._become_whole()
        return log

    def _with_times(self, times: Times | None) -> Self:
        log = copy.copy(self)
        log._times = times
        log._become_whole()
        return log

    def _keep_ids(self, users: np.ndarray, items: np.ndarray) -> None:
        self.users, self.user_numbers = self.users.restrict(users)
        self.items, self.item_numbers = self.items.restrict(items)

    def _become_whole(self) -> None:
        # A part remembers its log and has a mask of its rows there, so that + can undo a split.
        self._origin = uuid.uuid4()
        self._origin_rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.user_numbers)

    @property
    def num_users(self) -> int:
        """The number of distinct users."""
        return len(self.users)

    @property
    def num_items(self) -> int:
        """The number of distinct items."""
        return len(self.items)

    @property
    def timed(self) -> bool:
        """Whether the rows have times."""
        return self._times is not None

    @property
    def times(self) -> np.ndarray | None:
        """Each row's time (in UTC if it has a zone), or ``None``."""
        return None if self._times is None else self._times.values

    @property
    def weights(self) -> np.ndarray | None:
        """Each row's weight, or ``None``."""
        return None if self._signals is None else self._signals.weights

    @property
    def kinds(self) -> dict[str, int]:
        """The kinds of event that occur, and the number of rows of each."""
        if self._signals is None or self._signals.kinds is None:
            return {}
        counts = np.bincount(self._signals.kinds).tolist()
        return {name: n for name, n in zip(self._signals.names, counts, strict=False) if n}

    def time_order(self) -> np.ndarray:
        """The rows from earliest to latest. Log order breaks ties, and serves if untimed."""
        return np.arange(len(self)) if self.times is None else arrays.stable_order(self.times)

    def history_order(self) -> np.ndarray:
        """The rows user by user, each user's in :meth:`time_order`."""
        if self.times is None or arrays.is_sorted(self.times):
            return arrays.stable_order(self.user_numbers)
        order = self.time_order()
        return arrays.relabel(arrays.sort_runs(self.user_numbers[order])[0], order)

    def pair_keys(self) -> np.ndarray:
        """A number for each row that sorts by user, then item, and is equal for repeats."""
        return arrays.pair_keys(self.user_numbers, self.item_numbers, self.num_items)

    def take(self, rows: Any) -> Self:
        """The log of these ``rows``: positions, or a mask."""
        rows = np.array(rows, dtype=None if len(rows) else np.int64)
        if rows.dtype != bool or rows.shape != (len(self),):
            positions, rows = np.arange(len(self))[rows], np.zeros(len(self), dtype=bool)
            rows[positions] = True
            if (positions[1:] <= positions[:-1]).any():
                part = self._of([column[positions] for column in self._columns()], positions)
                part._become_whole()
                return part
        part = self._of(arrays.select(rows, *self._columns()), rows)
        if self._origin_rows is None:
            part._origin_rows = rows
        else:
            part._origin_rows = self._origin_rows.copy()
            part._origin_rows[self._origin_rows] = rows
        return part

    def _columns(self) -> list[np.ndarray]:
        return [self.user_numbers, self.item_numbers, *([] if self.times is None else [self.times])]

    def _of(self, rows: list[np.ndarray], chosen: np.ndarray) -> Self:
        """This log with only the ``chosen`` rows, whose :meth:`_columns` are ``rows``."""
        part = copy.copy(self)
        part._keep_ids(*rows[:2])
        part._times = None if self._times is None else replace(self._times, values=rows[2])
        part._signals, part.dropped = self._signals and self._signals.take(chosen), {}
        return part

    def __add__(self, other: Self) -> Self:
        """The rows of both logs. Parts of one log regain the order that they had in it."""
        if not isinstance(other, Log):
            return NotImplemented
        if not (len(self) and len(other)):
            return self if len(self) else other
        if self.timed != other.timed:
            raise ValueError(
                "a timed and an untimed log cannot be added: "
                f"build both with {checks.option('time')}, or neither"
            )
        both = copy.copy(self)
        both._become_whole()
        ours, theirs = self._origin_rows, other._origin_rows
        related = self._origin == other._origin
        if related and ours is not None and theirs is not None and not (ours & theirs).any():
            both._origin, both._origin_rows = self._origin, ours | theirs
            from_us = ours[both._origin_rows]
        else:
            from_us = np.repeat([True, False], [len(self), len(other)])

        both.users, both.user_numbers = _merge(
            from_us, (self.users, self.user_numbers), (other.users, other.user_numbers)
        )
        both.items, both.item_numbers = _merge(
            from_us, (self.items, self.item_numbers), (other.items, other.item_numbers)
        )
        if self._times is not None and other._times is not None:
            both._times = self._times.merge(other._times, from_us)
        both._signals = signals.merged(self._signals, other._signals, from_us)
        both.attributes = attributes.joined(self.attributes, other.attributes)
        both.user_attributes = attributes.joined(self.user_attributes, other.user_attributes)
        both.columns, both.dropped = self.columns if self.columns == other.columns else {}, {}
        return both

    def to_frame(self) -> pd.DataFrame:
        """The rows: ``user``, ``item``, and any ``time``, ``weight``, ``kind`` and ``liked``."""
        named = {
            "user": self.users.take(self.user_numbers),
            "item": self.items.take(self.item_numbers),
        }
        named |= {} if self._times is None else {"time": self._times.to_series()}
        return pd.DataFrame(named | (self._signals.to_frame() if self._signals else {}), copy=False)


def _merge(
    from_first: np.ndarray, *sides: tuple[Vocabulary, np.ndarray]
) -> tuple[Vocabulary, np.ndarray]:
    """One column of IDs from two, each given as a vocabulary and numbers in it."""
    (first, ours), (second, theirs) = sides
    union = first.union(second)
    numbers = arrays.interleave(from_first, ours, theirs + len(first))
    return union, arrays.relabel(numbers, np.append(union.numbers(first), union.numbers(second)))
