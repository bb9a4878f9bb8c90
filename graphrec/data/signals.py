"""What rows say besides who, what and when: how much, of which kind, and whether it was liked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from graphrec.checks import option
from graphrec.data.arrays import interleave
from graphrec.data.vocabulary import folded

#: Each kind is an edge type and a few features. A column with more values holds something else.
MAX_KINDS = 64
#: The kind of a row that names none.
UNNAMED = "unknown"
#: What a pair counts that has no row of a target kind, and the least that a weight makes of one.
EVIDENCE, SLIGHT = 0.5, 0.05


@dataclass(frozen=True, eq=False)
class Signals:
    """Columns beside a log's rows, of which any may be ``None``.

    Attributes:
        weights: ``float64``. A negative one is a return.
        kinds: ``int8`` places among ``names``.
        liked: Whether the row met the condition ``liked``.
        names: The kinds of the whole log, also in a part of it.
        source: The arguments that the columns were read with, by which later rows are read too.
        units: For each kind, the weight of a usual row in the whole log.
        target: The kinds that are answers, once a model is given the rows.
    """

    weights: np.ndarray | None = None
    kinds: np.ndarray | None = None
    liked: np.ndarray | None = None
    names: tuple[str, ...] = ()
    source: dict[str, Any] = field(default_factory=dict)
    units: tuple[float, ...] = ()
    target: Sequence[str] | None = None

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that there are."""
        named = {"weights": self.weights, "kinds": self.kinds, "liked": self.liked}
        return {name: column for name, column in named.items() if column is not None}

    def take(self, rows: np.ndarray | slice) -> "Signals":
        """Those of ``rows``."""
        return self._with({name: column[rows] for name, column in self.columns.items()})

    def _with(self, columns: dict[str, Any]) -> "Signals":
        return replace(self, **columns)

    def to_frame(self) -> dict[str, Any]:
        """The columns ``weight``, ``kind`` and ``liked``, as far as there are any."""
        kinds = None if self.kinds is None else pd.Index(self.names, dtype=str).take(self.kinds)
        named = {"weight": self.weights, "kind": kinds, "liked": self.liked}
        return {name: column.copy() for name, column in named.items() if column is not None}

    def places(self, kinds: Sequence[str]) -> np.ndarray:
        """The number of each of ``kinds``, whatever its case, or -1."""
        known = {folded(name): place for place, name in enumerate(self.names)}
        return np.array([known.get(folded(kind), -1) for kind in kinds], dtype=np.int8)

    def filled(self, other: "Signals", count: int) -> "Signals":
        """These ``count`` rows with all the columns of ``other``, and its numbers for kinds."""
        both: dict[str, Any] = {"source": self.source | other.source, "units": other.units}
        if self.weights is None and other.weights is not None:
            both["weights"] = np.ones(count)
        if self.liked is None and other.liked is not None:
            both["liked"] = np.ones(count, dtype=bool)
        if other.kinds is not None:
            own = self.names if self.kinds is not None else (UNNAMED,)
            new = (name for name, at in zip(own, other.places(own), strict=True) if at < 0)
            both["names"] = names = few((*other.names, *new))
            kinds = np.zeros(count, np.int8) if self.kinds is None else self.kinds
            both["kinds"] = Signals(names=names).places(own)[kinds]
        return self._with(both)

    def usual(self, whole: "Signals", count: int, target: Sequence[str] | None) -> "Signals":
        """:meth:`filled` for a visitor, whose rows are by default usual ones of a target kind."""
        own = self
        if self.kinds is None and whole.kinds is not None:
            kinds = target or [whole.names[np.bincount(whole.kinds[:10_000]).argmax()]]
            own = replace(own, kinds=np.zeros(count, np.int8), names=(kinds[0],))
        own = own.filled(whole, count)
        if self.weights is None and whole.weights is not None:
            own = replace(own, weights=np.ones(count) * own._row_units)
        return own

    @property
    def _row_units(self) -> np.ndarray:
        return np.append(self.units, 1).take(0 if self.kinds is None else self.kinds, mode="clip")

    def among(self, target: Sequence[str] | None) -> np.ndarray | None:
        """A mask of the rows of these kinds; ``None`` if that need not be asked."""
        if target is None or self.kinds is None:
            return None
        return np.isin(np.arange(len(self.names)), self.places(target))[self.kinds]

    def gauged(self) -> "Signals":
        """With the ``units`` of these rows. Seconds viewed and pieces bought get their own."""
        if (weights := self.weights) is None:
            return self
        positive, kinds = weights > 0, 0 if self.kinds is None else self.kinds
        each = (weights[positive & (kinds == kind)] for kind in range(len(self.names) or 1))
        return replace(self, units=tuple(float(np.median(w)) if len(w) else 1.0 for w in each))

    def strengths(self, groups: np.ndarray, count: int) -> np.ndarray | None:
        """See :attr:`Events.strengths`. ``groups`` has each row's pair, of ``count``."""
        strengths, aimed = None, self.among(self.target)
        if aimed is not None:
            strengths = np.where(np.bincount(groups, aimed, count) > 0, 1, EVIDENCE)
        if self.weights is None:
            return strengths
        totals = np.bincount(groups, self.weights / self._row_units, count)
        amounts = np.log2(1 + totals).clip(SLIGHT, 64)
        return amounts if strengths is None else amounts * strengths


def merged(first: Signals | None, second: Signals | None, from_first: np.ndarray) -> Signals | None:
    """The rows of ``first`` where the mask is set, and of ``second`` elsewhere.

    The kinds of ``first`` keep their numbers.
    """
    if first is None and second is None:
        return None
    count = int(from_first.sum())
    first, second = first or Signals(), second or Signals()
    second = second.filled(first, len(from_first) - count)
    first = first.filled(second, count)
    theirs = second.columns
    return first._with({n: interleave(from_first, x, theirs[n]) for n, x in first.columns.items()})


def few(names: Any, limit: int = MAX_KINDS) -> Any:
    """``names``, unless they are too many to be kinds of event."""
    if len(names) > limit:
        raise ValueError(
            f"there are {len(names):,} kinds of event, such as '{names[0]}', and the limit is "
            f"{MAX_KINDS}: set {option('kind')} to the column that says what happened"
        )
    return names
