"""Rows that callers bring after training: for ``update``, and as visitors' histories."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from graphrec.data import columns
from graphrec.data.clock import Clock
from graphrec.data.events import Events
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import Interactions, require_times
from graphrec.data.ragged import offsets
from graphrec.data.reading.conditions import Condition
from graphrec.data.signals import Signals
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary, spelling
from graphrec.serving.arguments import labels, listed, require_pairs, some
from graphrec.serving.contents import Contents


class _Visits(NamedTuple):
    """The rows of some ``people``, one person after another."""

    people: pd.Index
    lengths: list[int] | np.ndarray
    items: Any
    times: Times | None = None
    signals: Signals | None = None


def log(given: Any, known: Contents) -> Interactions:
    """A log, or the log of a DataFrame with the columns of ``Interactions.to_frame``.

    Weights, kinds and likes may also be in the columns that the ``known`` rows had them in.
    """
    if isinstance(given := as_pandas(given), pd.DataFrame):
        require_pairs(given, "new rows")
        signals = _signal_columns(given, known.histories.signals or Signals())
        given = Interactions(given, time="time" if "time" in given else None, **signals)
    if not isinstance(given, Interactions):
        raise TypeError(
            f"new rows must be an Interactions, not {type(given).__name__}: "
            "use graphrec.Interactions(frame) or graphrec.read(path)"
        )
    if len(given) and known.model.needs_time:
        require_times(given, type(known.model).__name__)
    return given


def _signal_columns(frame: pd.DataFrame, stored: Signals) -> dict[str, Any]:
    def has(name: Any) -> bool:
        return isinstance(name, str) and bool(columns.named(list(frame), name))

    found: dict[str, Any] = {}
    for role, column in (("weight", stored.weights), ("kind", stored.kinds)):
        if column is not None:
            found[role] = next(filter(has, (stored.source.get(role), role)), None)
    likes = Condition.several(stored.source.get("liked"), "liked")
    if "liked" in frame and frame["liked"].dtype.kind == "b":
        return found | {"liked": "liked == true"}
    return found | {"liked": [one.text for one in likes if has(one.column)]}


def warn_of_unknown_items(log: Interactions, items: Vocabulary) -> None:
    """Count the rows of ``log`` that ``update`` sets aside."""
    if (strange := items.numbers(log.items) < 0).any():
        warnings.warn(
            f"set aside {strange.sum():,} unknown items, in "
            f"{strange[log.item_numbers].sum():,} of {len(log):,} rows "
            f"({some(log.items.ids, strange)}): add_items serves new items, and "
            "fit(warm_start=) learns them",
            stacklevel=3,
        )


def histories(given: Any, known: Contents, name: str = "histories") -> tuple[pd.Index, Events]:
    """The people of a mapping, a log or its DataFrame, and their known items in time order.

    Their rows keep their times if the clock of the ``known`` ones can read them. Rows that name
    no kind are of a target kind.
    """
    given = given if isinstance(given, Mapping) else as_pandas(given)
    stored, is_log = known.histories, isinstance(given, Interactions | pd.DataFrame)
    people, lengths, ids, times, signals = (
        _of_log(log(given, known), stored) if is_log else _of_mapping(given, name)
    )
    numbers = known.items.numbers(ids)
    if stored.signals is not None:
        signals = (signals or Signals()).usual(stored.signals, len(numbers), known.task.target)
    ptr = offsets(torch.as_tensor(lengths, dtype=torch.long))
    events = Events(ptr, torch.from_numpy(numbers), times, stored.clock, signals)
    if not (strange := numbers < 0).any():
        return people, events
    warnings.warn(
        f"set aside {strange.sum():,} of {len(numbers):,} items in the histories, which "
        f"the recommender does not know: {some(ids, strange)}",
        stacklevel=3,
    )
    return people, events.where(events.values >= 0)


class Recent:
    """The latest rows of some people, as :func:`histories` gives them, to be found by ID."""

    def __init__(self, people: pd.Index, events: Events) -> None:
        self.events = events
        self._places: dict[str | None, int] = {}
        for place in events.lengths.nonzero()[:, 0].tolist():
            if self._places.setdefault(spelling(people[place]), place) != place:
                raise ValueError(f"recent names the user {people[place]!r} twice: give one list")

    def places(self, ids: Any) -> np.ndarray:
        """Where the rows of each of ``ids`` are among the events, or -1 if it has none."""
        return np.array([self._places.get(spelling(one), -1) for one in ids], np.int64)


def _of_log(log: Interactions, stored: Events) -> _Visits:
    order = log.history_order()
    return _Visits(
        log.users.ids,
        np.bincount(log.user_numbers),
        log.items.take(log.item_numbers[order]),
        _comparable(log._times.take(order), stored) if log._times and len(log) else None,
        log._signals and log._signals.take(order),
    )


def _of_mapping(given: Any, name: str) -> _Visits:
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(
            f"{name} must map each person to their items, as in {{'ann': [318, 858]}}, "
            f"or be a log, not {type(given).__name__}"
        )
    people, rows = labels(list(given.keys())), [listed("a history", x) for _, x in given.items()]
    if len(people) > 1 and people.has_duplicates:
        raise ValueError(
            f"{some(people, people.duplicated())} has several histories: give each person "
            "one list, as in frame.groupby('user')['item'].agg(list)"
        )
    return _Visits(people, list(map(len, rows)), list(chain(*rows)))


def _comparable(times: Times, stored: Events) -> Times | None:
    """``times`` in the type of the stored ones, or ``None`` if they give no more than an order."""
    if stored.times is None or stored.clock is None or times.kind != stored.times.kind:
        return None
    if stored.clock.kind == "dates":
        return replace(times, values=times.values.astype(stored.times.values.dtype))
    own = Clock.of(times)
    return times if (own.kind, own.tick) == (stored.clock.kind, stored.clock.tick) else None
