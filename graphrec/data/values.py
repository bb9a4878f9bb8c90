"""One column of attributes, and how its type follows from its cells."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like

from graphrec.data.reading.conditions import to_floats
from graphrec.data.vocabulary import Vocabulary, spelling

Type = Literal["category", "number", "vector", "text"]

#: A member of a list that pandas, JSON or NumPy has written into one cell.
_MEMBER = re.compile(r""""([^"]*)"|'([^']*)'|([^,\s][^,]*)""")
#: Number parsers would lose the zero of a code such as 007.
_CODE = r"0\d+"


@dataclass(frozen=True, eq=False)
class Column:
    """The ``values`` that some IDs have, each beside the number of its ID among ``owners``.

    Attributes:
        values: Objects for categories and text, and ``float64`` for numbers.
        vectors: ``float32 [values, width]``: a vector column's own, or those of encoded text.
        encoder: The sentence-transformers model that made the vectors.
    """

    type: Type
    owners: np.ndarray
    values: np.ndarray
    vectors: np.ndarray | None = None
    encoder: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it has whole numbers alone."""
        return self.type == "number" and not (self.values % 1).any()

    def renumbered(self, numbers: np.ndarray) -> "Column":
        """The same, among other IDs."""
        return replace(self, owners=numbers[self.owners])

    def take(self, rows: np.ndarray) -> "Column":
        """Only these values."""
        vectors = None if self.vectors is None else self.vectors[rows]
        return replace(self, owners=self.owners[rows], values=self.values[rows], vectors=vectors)

    def then(self, later: "Column", named: np.ndarray, replacing: bool, name: str) -> "Column":
        """This column, brought up to date by a ``later`` table of the IDs ``named``."""
        if not len(later.owners):
            return self.take(~np.isin(self.owners, named)) if replacing else self
        types = {self.type, later.type}
        stale = named if replacing else later.owners if types != {"category"} else []
        kept = self.take(~np.isin(self.owners, stale))
        if not len(kept.owners):
            return later
        if types == {"category", "number"}:
            kept, later = (
                replace(c, type="category", values=_objects(c.values)) for c in (kept, later)
            )
        if (forms := [_form(kept), _form(later)])[0] != forms[1]:
            raise ValueError(
                f"the column {name!r} holds {forms[0]} in one table and {forms[1]} in the other: "
                "give both in the same way"
            )
        parts = [(c.owners, c.values, c.vectors) for c in (kept, later)]
        both = (None if a is None else np.concatenate([a, b]) for a, b in zip(*parts, strict=True))
        joined = Column(later.type, *both, later.encoder)  # type: ignore[call-arg,arg-type]
        return joined.take(~_repeats(joined)) if joined.type == "category" else joined


def parse(
    cells: pd.Series, name: str, wanted: str | None, like: Column | None, role: str, ids: Vocabulary
) -> Column:
    """The column of ``cells``, whose index is the number of each one's ID.

    Args:
        wanted: The type, if it is known.
        like: The same column of an earlier table.
    """
    cells = cells.dropna()
    if wanted == "text":
        cells = cells.map(_prose).astype(object)
        return _single(_column("text", cells[cells != ""]), name, role, ids)
    if cells.dtype.kind == "M":
        cells = pd.Series(cells.dt.strftime("%Y-%m-%d"))
    if cells.dtype.kind not in "iufb":
        cells = pd.Series(_objects(list(map(_unpacked, cells))), cells.index)
        listed = np.array([is_list_like(cell) for cell in cells], dtype=bool)
        if listed.any() or wanted == "vector":
            cells = cells[
                [not one or len(cell) > 0 for one, cell in zip(listed, cells, strict=True)]
            ]
            if wanted == "vector" or (wanted is None and _are_vectors(cells)):
                return _single(_vectors(cells, name, like, ids), name, role, ids)
            cells, wanted = cells.explode().dropna(), wanted or "category"
        cells = cells[cells != ""]
    numbers = None if wanted == "category" else _numbers(cells, strict=wanted is None)
    if wanted == "vector" or (wanted == "number" and numbers is None):
        if len(cells):
            raise ValueError(f"the column {name!r} held {wanted}s, and now has other values too")
        return like.take(np.arange(0)) if like else _column("category", cells)
    if numbers is None:
        column = _column("category", cells)
    else:
        known = np.isfinite(numbers)
        column = Column("number", cells.index.to_numpy(np.int64)[known], numbers[known])
    column = column.take(~_repeats(column))
    if wanted is None and column.is_whole and len(np.unique(column.owners)) < len(column.owners):
        return replace(column, type="category", values=_objects(column.values))
    return column


def _column(type: Type, cells: pd.Series) -> Column:
    return Column(type, cells.index.to_numpy(np.int64), _objects(cells.tolist()))


def _objects(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _prose(cell: Any) -> str:
    return " ".join(map(str, cell)) if is_list_like(cell) else str(spelling(cell)).strip()


def _unpacked(cell: Any) -> Any:
    """Text such as ``a|b`` or ``['a', 'b']`` as a list, and other text without outer spaces."""
    if not isinstance(cell, str):
        return cell
    cell = cell.strip()
    if cell[:1] == "[" and cell[-1:] == "]":
        inner = cell[1:-1]
        if re.fullmatch(r"[-+\d.eE\s,]*", inner):
            return inner.replace(",", " ").split()
        return ["".join(parts).strip() for parts in _MEMBER.findall(inner)]
    return [part.strip() for part in cell.split("|")] if "|" in cell else cell


def _numbers(cells: pd.Series, strict: bool) -> np.ndarray | None:
    """``cells`` as ``float64``, if all are numbers. With ``strict``, a code is none."""
    if cells.dtype.kind in "iuf":
        numbers = cells.to_numpy(np.float64)
    else:
        text = cells.astype(str)
        try:
            numbers = np.array(to_floats(pa.chunked_array([pa.array(text).cast(pa.string())])))
        except pa.ArrowException:
            return None
        if strict and (np.isnan(numbers).all() or text.str.fullmatch(_CODE).any()):
            return None
    long = np.isfinite(numbers) & (abs(numbers) >= 2**53)
    return None if strict and long.any() else numbers


def _are_vectors(cells: pd.Series) -> bool:
    """Lists of numbers are, unless they look like codes: whole numbers, each at most once."""
    some = [cell for cell in cells[:1000] if is_list_like(cell)]
    members = [one for cell in some for one in cell]
    if not members or _numbers(pd.Series(members, dtype=object), strict=False) is None:
        return False
    if any(re.search(r"\.|\de", str(one), re.I) for one in members):
        return True
    repeating = sum(len(set(cell)) < len(cell) for cell in some)
    return len(set(map(len, some))) == 1 and 2 * repeating > len(some)


def _vectors(cells: pd.Series, name: str, like: Column | None, ids: Vocabulary) -> Column:
    owners, lengths = cells.index.to_numpy(np.int64), np.array([np.size(cell) for cell in cells])
    known = like.vectors if like else None
    width = np.bincount(lengths).argmax() if known is None else known.shape[1]
    if (odd := lengths != width).any():
        raise ValueError(
            f"the vectors in the column {name!r} differ in length: that of "
            f"{_shown(ids, owners[odd][0])} has {lengths[odd][0]} numbers, and others have {width}"
        )
    try:
        vectors = np.array([np.ravel(cell) for cell in cells], np.float32).reshape(-1, width)
    except (TypeError, ValueError) as error:
        raise ValueError(f"a vector in the column {name!r} is not all numbers: {error}") from error
    missing = np.isnan(vectors).all(1)
    if (odd := ~np.isfinite(vectors).all(1) & ~missing).any():
        raise ValueError(
            f"the vector of {_shown(ids, owners[odd][0])} in the column {name!r} is not finite"
        )
    return Column("vector", owners, np.zeros(len(owners)), vectors).take(~missing)


def _repeats(column: Column) -> np.ndarray:
    """A mask of the values that their ID has had before."""
    return pd.DataFrame({"id": column.owners, "value": column.values}).duplicated().to_numpy()


def _single(column: Column, name: str, role: str, ids: Vocabulary) -> Column:
    """``column`` with one value for each ID, if none has two that differ."""
    _, first, places = np.unique(column.owners, return_index=True, return_inverse=True)
    own = column.values[:, None] if column.vectors is None else column.vectors
    if len(first) < len(own) and (odd := (own != own[first[places]]).any(1)).any():
        raise ValueError(
            f"the {role} {_shown(ids, column.owners[odd][0])} has two different {column.type}s in "
            f"the column {name!r}: keep one, as with drop_duplicates"
        )
    return column.take(first)


def _form(column: Column) -> str:
    if column.encoder is not None:
        return f"text for the encoder {column.encoder!r}"
    if column.vectors is not None:
        return f"vectors of {column.vectors.shape[1]} numbers"
    return {"category": "categories", "number": "numbers"}.get(column.type, "text")


def _shown(ids: Vocabulary, number: int) -> str:
    return repr(ids.ids[number : number + 1].tolist()[0])
