"""The arguments of an experiment that fits several models with several seeds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrec import checks
from graphrec.data import Interactions
from graphrec.data.interactions import require_rows
from graphrec.models import Model
from graphrec.models.composite import Entry, unpack


def named(models: Iterable[Entry] | Mapping[str, Entry]) -> dict[str, tuple[Model, dict]]:
    """Entries by the caller's names, or else by the shortest that tell them apart."""
    if not isinstance(models, Iterable):
        raise TypeError(f"models must be a list or a dict of models, not {models!r}")
    entries = list(map(unpack, models.values() if isinstance(models, Mapping) else models))
    if not entries:
        raise ValueError("there is no model to compare: give at least one")
    given = [list(map(str, models))] if isinstance(models, Mapping) else []
    kinds = [type(model).__name__ for model, _ in entries]
    full = [
        kind if kinds.count(kind) == 1 else f"{model!r} {own or ''}".strip()
        for kind, (model, own) in zip(kinds, entries, strict=True)
    ]
    numbered = [f"{number}: {kind}" for number, kind in enumerate(kinds)]
    names = next(names for names in (*given, full, numbered) if len(set(names)) == len(names))
    return dict(zip(names, entries, strict=True))


def parts(split: Sequence[Interactions]) -> tuple[Interactions, Interactions, Interactions]:
    """``split``, once it is known to be a train, a validation and a test part."""
    if not isinstance(split, Sequence) or len(split) != 3:
        raise TypeError("split must be (train, val, test), as the functions of graphrec.split give")
    train, val, test = split
    require_rows(test, "the test log")
    return train, val, test


def windows(split: Any) -> list[tuple[Interactions, Interactions, Interactions]]:
    """One split or several, as a list."""
    several = isinstance(split, Sequence) and len(split) and isinstance(split[0], Sequence)
    return list(map(parts, split if several else [split]))


def seeds(given: int | Iterable[int]) -> list[int]:
    """The seeds that are listed, or the first so many."""
    listed = given if isinstance(given, Iterable) else range(checks.whole("seeds", given))
    chosen = list(map(checks.seed, listed))
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must be a count or distinct numbers, not {chosen}")
    return chosen


def arguments(given: dict[str, Any], seed: int, run: str) -> dict[str, Any]:
    """The arguments of ``fit`` for one ``run`` and ``seed``, with a checkpoint of its own."""
    if "seed" in given:
        raise TypeError(f"each run has its own seed: pass seeds=[{given['seed']!r}] instead")
    own: dict[str, Any] = {"seed": seed}
    if given.get("checkpoint") is not None:
        own["checkpoint"] = Path(given["checkpoint"]) / f"{run}-seed-{seed}"
    return given | own
