"""From a table's columns of weights, kinds and ratings to :class:`Signals`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.checks import option
from graphrec.data import columns
from graphrec.data.reading.cells import NO_ID
from graphrec.data.reading.conditions import Condition, thousand, to_floats
from graphrec.data.signals import MAX_KINDS, UNNAMED, Signals, few
from graphrec.data.vocabulary import Vocabulary, folded, spelling


def of(frame: pd.DataFrame, rows: Any, weight: Any, kind: Any, liked: Any) -> Signals | None:
    """Those of some ``rows`` of ``frame``, by the arguments of :class:`Interactions`."""
    likes = Condition.several(liked, "liked")
    if weight is None and kind is None and not likes:
        return None

    def cells(argument: str, wanted: Any) -> pd.Series:
        return frame.iloc[rows, columns.find(list(frame), argument, wanted)]

    weights = None if weight is None else _weights(cells("weight", weight))
    kinds, names = (None, ()) if kind is None else _kinds(cells("kind", kind))
    passed = passing([(one, _arrow(cells("liked", one.column))) for one in likes])
    return Signals(weights, kinds, passed, names, source(weight, kind, likes))


def source(weight: Any, kind: Any, liked: Sequence[Condition]) -> dict[str, Any]:
    """:attr:`Signals.source`: those of these arguments that were given."""
    given = {"weight": weight, "kind": kind, "liked": [one.text for one in liked] or None}
    plain = {name: int(x) if isinstance(x, np.integer) else x for name, x in given.items()}
    return {name: x for name, x in plain.items() if isinstance(x, str | int | list)}


def passing(tests: Sequence[tuple[Condition, pa.ChunkedArray]]) -> np.ndarray | None:
    """A mask of the rows that pass each condition, which comes with its column."""
    masks = [np.asarray(condition.passes(cells)) for condition, cells in tests]
    return np.logical_and.reduce(masks) if masks else None


def _arrow(cells: pd.Series) -> pa.ChunkedArray:
    if cells.dtype.kind in "iufbM":
        return pa.table({"": cells})[0]
    return pa.table({"": cells.astype(str).str.strip().where(cells.notna())})[0].cast(pa.string())


def _weights(cells: pd.Series) -> np.ndarray:
    if (odd := thousand(values := _arrow(cells))) is not None:
        raise ValueError(
            f"the point in the weight {values[odd].as_py()!r} could mark thousands or decimals: "
            "write numbers as in 1500 or 1.5"
        )
    try:
        weights = to_floats(values).to_numpy()
    except pa.ArrowException as error:
        raise ValueError(
            f"a weight is not a number ({error}): mend it, or set {option('weight')} to a "
            "column of numbers"
        ) from error
    if np.isinf(weights).any():
        raise ValueError("a weight is infinite: give each row a finite number, or a blank for 1")
    return np.where(np.isnan(weights), 1.0, weights)


def _kinds(cells: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Spellings that differ only in case and outer spaces are one kind, under the commonest."""
    found, codes = Vocabulary.encode(cells)
    few(found.ids, 4 * MAX_KINDS)
    spelled = [*(str(spelling(one)).strip() for one in found.ids), UNNAMED]
    spelled = [UNNAMED if re.fullmatch(NO_ID, name) else name for name in spelled]
    counts = np.roll(np.bincount(codes + 1, minlength=len(spelled)), -1)
    usual = {folded(spelled[n]): spelled[n] for n in counts.argsort(kind="stable") if counts[n]}
    names = few(tuple(usual[key] for key in sorted(usual)))
    return Signals(names=names).places(spelled)[codes], names
