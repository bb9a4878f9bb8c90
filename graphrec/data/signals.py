"""What rows say besides who, what and when: how much, of which kind, and whether it was liked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.checks import option
from graphrec.data.arrays import interleave, sort_runs
from graphrec.data.reading.conditions import Condition, to_floats
from graphrec.data.vocabulary import Vocabulary, spelling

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

    @classmethod
    def of(cls, weights: Any, kinds: Any, liked: Any, source: dict[str, Any]) -> "Signals | None":
        """From columns as callers have them; ``None`` if there is no column."""
        if weights is None and kinds is None and liked is None:
            return None
        codes, names = (None, ()) if kinds is None else _kinds(kinds)
        return cls(None if weights is None else _weights(weights), codes, liked, names, source)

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
        known = {name.casefold(): place for place, name in enumerate(self.names)}
        return np.array([known.get(kind.casefold(), -1) for kind in kinds], dtype=np.int8)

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
            both["names"] = names = _few((*other.names, *new))
            kinds = np.zeros(count, np.int8) if self.kinds is None else self.kinds
            both["kinds"] = Signals(names=names).places(own)[kinds]
        return self._with(both)

    def usual(self, whole: "Signals", count: int, target: Sequence[str] | None) -> "Signals":
        """:meth:`filled` for a visitor, whose rows are usual ones of a target kind unless they say."""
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
        """With the ``units`` of these rows. Seconds of viewing and pieces bought each get their own."""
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

    def verdicts(self, keys: np.ndarray, target: Sequence[str] | None) -> "Verdicts | None":
        """What returns and dislikes make of the rows; ``None`` if there are none.

        Args:
            keys: A number for each row's pair. A pair's rows are in time order.
        """
        weights = np.ones(len(keys)) if self.weights is None else self.weights
        back = weights < 0
        if not back.any() and (self.liked is None or self.liked.all()):
            return None
        order, starts = sort_runs(keys.copy())
        pairs, count = np.empty(len(keys), np.int64), int(starts.sum())
        pairs[order] = starts.cumsum() - 1
        counted = aimed = np.ones(len(keys), bool) if (own := self.among(target)) is None else own
        if own is not None and self.kinds is not None:
            # Taking back a cart undoes the cart. A kind that only takes back undoes the target.
            groups = pairs * len(self.names) + self.kinds
            counted = aimed | (back & ~np.isin(groups, groups[~back]))
        had, returned = (
            np.bincount(pairs, abs(weights) * (counted & side), count) for side in (~back, back)
        )
        soured = (returned > 0) & (had <= returned * (1 + 1e-9))
        if self.liked is not None:
            rated, latest = np.flatnonzero(aimed & ~back), np.full(count, -1)
            np.maximum.at(latest, pairs[rated], rated)
            soured |= (latest >= 0) & ~self.liked[latest]
        left = 1 - returned / np.maximum(had, np.maximum(returned, 1e-300))
        net = None if self.weights is None else weights * np.where(aimed, left[pairs], 1)
        return Verdicts(soured[pairs], ~soured[pairs] & ~back, net)


@dataclass(frozen=True, eq=False)
class Verdicts:
    """For each row: whether its pair is had but not liked, whether it speaks for the pair, and its
    weight less its share of the returns.
    """

    soured: np.ndarray
    positive: np.ndarray
    weights: np.ndarray | None


def source(weight: Any, kind: Any, liked: Sequence[Condition]) -> dict[str, Any]:
    """:attr:`Signals.source`: those of these arguments that were given."""
    given = {"weight": weight, "kind": kind, "liked": [one.text for one in liked] or None}
    plain = {name: int(x) if isinstance(x, np.integer) else x for name, x in given.items()}
    return {name: x for name, x in plain.items() if isinstance(x, str | int | list)}


def passing(tests: Sequence[tuple[Condition, Any]]) -> np.ndarray:
    """A mask of the rows that pass each condition, which comes with its column."""
    masks = []
    for condition, cells in tests:
        if isinstance(cells, pd.Series):
            plain = cells.dtype.kind in "iufb"
            cells = pa.table({"": cells if plain else cells.astype(str).where(cells.notna())})[0]
        masks.append(np.asarray(condition.passes(cells)))
    return np.logical_and.reduce(masks)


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


def _weights(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "iufb":
        weights = column.to_numpy(np.float64, copy=True, na_value=np.nan)
    else:
        text = column.astype(str).where(column.notna()).str.strip()
        try:
            weights = np.array(to_floats(pa.chunked_array([pa.array(text).cast(pa.string())])))
        except pa.ArrowException as error:
            raise ValueError(
                f"a weight is not a number ({error}): mend it, or set {option('weight')} to a "
                "column of numbers"
            ) from error
    if np.isinf(weights).any():
        raise ValueError("a weight is infinite: give each row a finite number, or a blank for 1")
    return np.nan_to_num(weights, copy=False, nan=1.0)


def _kinds(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Spellings that differ only in case and outer spaces are one kind, under the commonest."""
    found, codes = Vocabulary.encode(column)
    _few(found.ids, slack=4)
    spelled = [*(str(spelling(one)).strip() for one in found.ids), UNNAMED]
    counts = np.roll(np.bincount(codes + 1, minlength=len(spelled)), -1)
    usual = {spelled[n].casefold(): spelled[n] for n in counts.argsort(kind="stable") if counts[n]}
    names = _few(tuple(usual[key] for key in sorted(usual)))
    return Signals(names=names).places(spelled)[codes], names


def _few(names: Any, slack: int = 1) -> Any:
    if len(names) > slack * MAX_KINDS:
        raise ValueError(
            f"there are {len(names):,} kinds of event, such as {names[0]!r}, and the limit is "
            f"{MAX_KINDS}: set {option('kind')} to the column that says what happened"
        )
    return names
