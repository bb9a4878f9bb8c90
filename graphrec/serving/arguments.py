"""What callers pass to a recommender, turned into numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.frames import as_pandas
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import Vocabulary


def listed(name: str, ids: Any) -> Any:
    """One ID or any collection of IDs, as a list, an array or an index."""
    if isinstance(ids, list | pd.Index):
        return ids
    if isinstance(ids, str | int):
        return [ids]
    if isinstance(ids, Vocabulary):
        return ids.ids
    if isinstance(ids, pd.Series):
        return pd.Index(ids)
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids.to_pylist()
    ids = ids.cpu().numpy() if isinstance(ids, Tensor) else as_pandas(ids)
    if isinstance(ids, np.ndarray | pd.DataFrame):
        if ids.ndim > 1:
            raise TypeError(f"{name} must be a list of IDs, not a table: pass one of its columns")
        return np.atleast_1d(ids)
    if isinstance(ids, Interactions):
        raise TypeError(f"{name} must be a list of IDs, not a log: pass a column of to_frame()")
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, bytes) else [ids]


def known_numbers(
    name: str, given: Any, vocabulary: Vocabulary, kind: str, advice: str
) -> np.ndarray:
    """The numbers of a filter's known IDs. Pairs or a mask would pass for unknown ones."""
    ids = listed(name, given)
    numbers = vocabulary.numbers(ids)
    stranger = ids[int(numbers.argmin())] if (numbers < 0).any() else None
    if isinstance(given, Mapping) or isinstance(stranger, tuple | list | set | bool | np.bool_):
        raise TypeError(
            f"{name} must be a list of {kind} IDs, not a mapping, pairs or a mask: {advice}"
        )
    return numbers[numbers >= 0]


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
    excused: Callable[[Any], np.ndarray] | None = None,
) -> tuple[Any, np.ndarray]:
    """The distinct IDs of ``given`` in their order, as an array, and their numbers.

    With ``advice``, an unknown ID is an error that gives it, unless it is ``excused``.
    Otherwise its number is -1.
    """
    ids = listed(f"{kind}s", given)
    numbers = vocabulary.numbers(ids)
    unknown = numbers < 0
    if not unknown.any():
        numbers = pd.unique(numbers) if len(numbers) > 1 else numbers
        return vocabulary.take(numbers), numbers
    require_known(ids, unknown if excused is None else unknown & ~excused(ids), kind, advice)
    spelled = pd.Index(ids, dtype=object, tupleize_cols=False).to_numpy(copy=True)
    spelled[~unknown] = vocabulary.take(numbers[~unknown])
    first = ~pd.Index(spelled, dtype=object).duplicated()
    return labels(spelled[first].tolist()), numbers[first]


def require_known(ids: Any, strange: np.ndarray, kind: str, advice: str | None) -> None:
    """Raise if there is ``advice`` and any of ``ids`` is ``strange``."""
    if advice is not None and strange.any():
        raise KeyError(f"unknown {kind} {some(ids, strange)}: {advice}")


def labels(ids: list[Any]) -> pd.Index:
    """``ids`` in one type if they all have it. Integers beside ``None`` must not become floats."""
    plain = set(map(type, ids)) in ({int}, {str}, {float}, {np.int64})
    return pd.Index(ids, dtype=None if plain else object, tupleize_cols=False)


def falls_back(unknown: str) -> bool:
    """Whether people without a known history get popular items."""
    return checks.one_of("unknown", unknown, "error", "popular") == "popular"


def diversity(given: float) -> float:
    """``given``, if it is from 0 to 1."""
    if checks.within("diversity", given) > 1:
        raise ValueError(f"diversity must be from 0 to 1, not {given}")
    return float(given)


def new_user_advice() -> str:
    """What a caller can do about an unknown user."""
    ways = "recommend_for with their items, update with their rows"
    ways = "--items" if checks.on_command_line else ways
    return f"use {ways}, or {checks.option('unknown', 'popular')}"


def require_pairs(frame: pd.DataFrame, purpose: str, role: str = "user") -> None:
    """Raise unless ``frame`` has one column each of ``role`` and ``item``."""
    names = frame.columns.tolist()
    if names.count(role) != 1 or names.count("item") != 1:
        other = ", or pass Interactions(frame, user=..., item=...)" if role == "user" else ""
        raise ValueError(
            f"a DataFrame for {purpose} needs the columns '{role}' and 'item', not "
            f"{names}: rename them{other}"
        )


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
