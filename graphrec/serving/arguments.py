"""What callers pass to a recommender, turned into numbers."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.attributes import Attributes
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary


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
    spelled = pd.Index(ids, dtype=object, tupleize_cols=False).to_numpy(copy=True)
    spelled[~unknown] = vocabulary.take(numbers[~unknown])
    first = ~pd.Index(spelled, dtype=object).duplicated()
    return labels(spelled[first].tolist()), numbers[first]


def labels(ids: list[Any]) -> pd.Index:
    """``ids`` in one type if they all have it. Integers beside ``None`` must not become floats."""
    plain = set(map(type, ids)) in ({int}, {str}, {float}, {np.int64})
    return pd.Index(ids, dtype=None if plain else object, tupleize_cols=False)


def falls_back(unknown: str) -> bool:
    """Whether people without a known history get popular items."""
    return checks.one_of("unknown", unknown, "error", "popular") == "popular"


def new_user_advice() -> str:
    """What a caller can do about an unknown user."""
    ways = "recommend_for with their items, update with their rows"
    ways = "--items" if checks.on_command_line else ways
    return f"use {ways}, or {checks.option('unknown', 'popular')}"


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


def require_pairs(frame: pd.DataFrame, purpose: str) -> None:
    """Raise unless ``frame`` has the columns ``user`` and ``item``."""
    if "user" not in frame or "item" not in frame:
        raise ValueError(
            f"a DataFrame for {purpose} needs the columns 'user' and 'item', not "
            f"{list(frame.columns)}: rename them, or pass Interactions(frame, user=..., item=...)"
        )


def _pairs(frame: pd.DataFrame, people: Collection[Any], items: Vocabulary) -> Ragged:
    require_pairs(frame, "deny")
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
