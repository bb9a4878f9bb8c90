"""What callers pass to a recommender, turned into numbers."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data import columns
from graphrec.data.attributes import Attributes
from graphrec.data.clock import Clock
from graphrec.data.events import Events
from graphrec.data.interactions import Interactions, require_times
from graphrec.data.ragged import Ragged, offsets
from graphrec.data.reading.conditions import Condition
from graphrec.data.signals import Signals
from graphrec.data.task import Task
from graphrec.data.times import Times
from graphrec.data.vocabulary import Vocabulary
from graphrec.models import Model


def listed(name: str, ids: Any) -> Any:
    """One ID or any collection of IDs, as a list, an array or an index."""
    if isinstance(ids, list | pd.Index):
        return ids
    if isinstance(ids, Vocabulary):
        return ids.ids
    if isinstance(ids, pd.Series):
        return pd.Index(ids)
    if isinstance(ids, Tensor):
        ids = ids.cpu().numpy()
    if isinstance(ids, np.ndarray | pd.DataFrame):
        if ids.ndim > 1:
            raise TypeError(f"{name} must be a list of IDs, not a table: pass one of its columns")
        return np.atleast_1d(ids)
    if isinstance(ids, Interactions):
        raise TypeError(f"{name} must be a list of IDs, not a log: pass a column of to_frame()")
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def some(ids: Any, chosen: np.ndarray) -> str:
    """The first few of the ``chosen`` IDs, for a message."""
    places = np.flatnonzero(chosen)
    first = (ids[place] for place in places[:5])
    shown = ", ".join(repr(one.item() if isinstance(one, np.generic) else one) for one in first)
    return shown if len(places) <= 5 else f"{shown} and {len(places) - 5:,} more"


def people(
    given: Any,
    vocabulary: Vocabulary,
    advice: str | None,
    kind: str = "user",
    described: Attributes | None = None,
) -> tuple[Any, np.ndarray]:
    """The distinct IDs of ``given`` in their order, as an array, and their numbers.

    With ``advice``, an unknown ID is an error that gives it, unless it is ``described``.
    Otherwise its number is -1.
    """
    ids = listed(f"{kind}s", given)
    numbers = vocabulary.numbers(ids)
    unknown = numbers < 0
    if not unknown.any():
        numbers = pd.unique(numbers) if len(numbers) > 1 else numbers
        return vocabulary.take(numbers), numbers
    strange = unknown if described is None else unknown & ~described.describes(ids)
    if advice is not None and strange.any():
        raise KeyError(f"unknown {kind} {some(ids, strange)}: {advice}")
    labels = pd.Index(ids, dtype=object, tupleize_cols=False).to_numpy(copy=True)
    labels[~unknown] = vocabulary.take(numbers[~unknown])
    first = ~pd.Index(labels, dtype=object).duplicated()
    return _labels(labels[first].tolist()), numbers[first]


def _labels(ids: list[Any]) -> pd.Index:
    """``ids`` in one type if they all have it. Integers beside ``None`` must not become floats."""
    plain = set(map(type, ids)) in ({int}, {str}, {float}, {np.int64})
    return pd.Index(ids, dtype=None if plain else object, tupleize_cols=False)


def log(given: Any, model: Model, stored: Events) -> Interactions:
    """A log, or the log of a DataFrame with the columns of ``Interactions.to_frame``.

    Weights, kinds and likes may also be in the columns that the ``stored`` rows had them in.
    """
    if isinstance(given, pd.DataFrame):
        _require_pairs(given, "new rows")
        time = "time" if "time" in given else None
        given = Interactions(
            given, time=time, **_signal_columns(given, stored.signals or Signals())
        )
    if not isinstance(given, Interactions):
        raise TypeError(
            f"new rows must be an Interactions, not {type(given).__name__}: "
            "use graphrec.Interactions(frame) or graphrec.read(path)"
        )
    if len(given) and model.needs_time:
        require_times(given, type(model).__name__)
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


def falls_back(unknown: str) -> bool:
    """Whether people without a known history get popular items."""
    return checks.one_of("unknown", unknown, "error", "popular") == "popular"


def histories(
    given: Any, items: Vocabulary, model: Model, stored: Events, task: Task
) -> tuple[pd.Index, Events]:
    """The people of a mapping, a log or its DataFrame, and their known items in time order.

    Their rows keep their times if the clock of the ``stored`` ones can read them. Rows that name
    no kind are of a target kind.
    """
    times = signals = None
    if isinstance(given, Interactions | pd.DataFrame):
        given = log(given, model, stored)
        order = given.history_order()
        signals = given._signals and given._signals.take(order)
        people, lengths = given.users.ids, torch.from_numpy(np.bincount(given.user_numbers))
        ids = given.items.take(given.item_numbers[order])
        times = (
            _comparable(given._times.take(order), stored) if given._times and len(given) else None
        )
    elif isinstance(given, Mapping | pd.Series):
        rows = [listed("a history", row) for _, row in given.items()]
        people, ids = _labels(list(given.keys())), list(chain(*rows))
        if people.has_duplicates:
            raise ValueError(
                f"{some(people, people.duplicated())} has several histories: give each person "
                "one list, as in frame.groupby('user')['item'].agg(list)"
            )
        lengths = torch.tensor([len(row) for row in rows], dtype=torch.long)
    else:
        raise TypeError(
            "histories must map each person to their items, as in {'visitor': [318, 858]}, "
            f"or be a log, not {type(given).__name__}"
        )
    numbers = items.numbers(ids)
    if (numbers < 0).any():
        warnings.warn(
            f"set aside {(numbers < 0).sum():,} of {len(numbers):,} items in the histories, which "
            f"the recommender does not know: {some(ids, numbers < 0)}",
            stacklevel=3,
        )
    if stored.signals is not None:
        signals = (signals or Signals()).usual(stored.signals, len(numbers), task.target)
    events = Events(offsets(lengths), torch.from_numpy(numbers), times, stored.clock, signals)
    return people, events.where(events.values >= 0) if (numbers < 0).any() else events


def _comparable(times: Times, stored: Events) -> Times | None:
    """``times`` in the type of the stored ones, or ``None`` if they give no more than an order."""
    if stored.times is None or stored.clock is None or times.kind != stored.times.kind:
        return None
    if stored.clock.kind == "dates":
        return replace(times, values=times.values.astype(stored.times.values.dtype))
    own = Clock.of(times)
    return times if (own.kind, own.tick) == (stored.clock.kind, stored.clock.tick) else None


def filters(
    allow: Any, deny: Any, people: Collection[Any], items: Vocabulary
) -> tuple[Tensor | None, Ragged | None]:
    """The items that everyone may get, and the ones denied to each of ``people``.

    An ID that the model does not know needs no filter, since it is never recommended.
    """
    denied = None
    if isinstance(deny, Interactions):
        deny = deny.to_frame()
    if isinstance(deny, pd.DataFrame):
        deny, denied = None, _pairs(deny, people, items)
    if allow is None and deny is None:
        return None, denied
    # Unknown IDs, numbered -1, land in a last place that is cut off.
    allowed = np.full(len(items) + 1, allow is None)
    for name, ids in (("allow", allow), ("deny", deny)):
        if ids is not None:
            allowed[_filtered(name, ids, items)] = name == "allow"
    return torch.from_numpy(allowed[:-1]), denied


def _filtered(name: str, given: Any, items: Vocabulary) -> np.ndarray:
    """The numbers of a filter's items. Pairs or a mask would pass for unknown IDs, unnoticed."""
    ids = listed(name, given)
    numbers = items.numbers(ids)
    stranger = ids[int(numbers.argmin())] if (numbers < 0).any() else None
    if isinstance(given, Mapping) or isinstance(stranger, tuple | list | set | bool | np.bool_):
        raise TypeError(
            f"{name} must be a list of item IDs, not a mapping, pairs or a mask: to hide items "
            "from some users only, give deny a DataFrame with the columns 'user' and 'item'"
        )
    return numbers


def _require_pairs(frame: pd.DataFrame, purpose: str) -> None:
    if "user" not in frame or "item" not in frame:
        raise ValueError(
            f"a DataFrame for {purpose} needs the columns 'user' and 'item', not "
            f"{list(frame.columns)}: rename them, or pass Interactions(frame, user=..., item=...)"
        )


def _pairs(frame: pd.DataFrame, people: Collection[Any], items: Vocabulary) -> Ragged:
    _require_pairs(frame, "deny")
    asked = Vocabulary(people)
    owners, numbers = asked.numbers(frame["user"]), items.numbers(frame["item"])
    kept = (owners >= 0) & (numbers >= 0)
    rows = Ragged.from_pairs(torch.tensor(owners[kept]), torch.tensor(numbers[kept]), len(asked))
    return rows.select(torch.from_numpy(asked.numbers(people)))


def device(given: str | torch.device | None) -> torch.device:
    """The device that is named, or a GPU if there is one."""
    if given is None:
        given = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        chosen = torch.device(given)
    except RuntimeError as error:
        raise ValueError(f"unknown device {given!r}: use 'cpu' or 'cuda'") from error
    if chosen.type != "cpu":
        count = getattr(getattr(torch, chosen.type, None), "device_count", lambda: 0)()
        if (chosen.index or 0) >= count:
            raise ValueError(
                f"torch finds no {str(chosen).upper()} GPU here: leave device out, or pass "
                "device='cpu'"
            )
    return chosen
