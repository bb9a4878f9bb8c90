"""The map between the caller's IDs and the numbers that models use."""

import ast
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from graphrec.data.arrays import compact, relabel

_SHORT_LIST = 200
#: From its spelling back to an ID, by the name of its type. None of these runs code.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": ast.literal_eval,
    "bytes": ast.literal_eval,
    "tuple": ast.literal_eval,
    "UUID": UUID,
    "Decimal": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "Timestamp": pd.Timestamp,
}


class Vocabulary:
    """Sorted distinct IDs. An ID's *number* is its place among them.

    Two IDs are the same if they are spelled the same: ``7``, ``7.0`` and ``"7"`` are one ID, and
    ``"007"`` is another. Where numbers and text are mixed, the numbers sort first. Only
    :meth:`extended` gives IDs in another order.
    """

    #: The IDs, in the order of their numbers.
    ids: pd.Index

    def __init__(self, ids: Any) -> None:
        self.ids = self.encode(ids)[0].ids

    @classmethod
    def encode(cls, column: Any) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary of ``column``, and each entry's number: -1 if missing or blank."""
        if not hasattr(column, "dtype"):
            column = pd.Series(list(column), dtype=object)
        if len(column) and column.dtype in (np.int32, np.int64):
            values = np.asarray(column)
            low, high = int(values.min()), int(values.max())
            if high - low < 4 * len(values):  # a table this small is faster than hashing
                present, numbers = compact(np.subtract(values, low, dtype=int), high - low + 1)
                return cls._of(pd.Index(present + low)), numbers
        try:
            codes, distinct = _factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"an ID must be one number or text ({error}): give each its own row, "
                "as DataFrame.explode does"
            ) from error
        ids, numbers = _sort(_plain(distinct))
        return cls._of(ids), relabel(np.require(codes, int, "W"), np.append(numbers, -1))

    @classmethod
    def _of(cls, ids: pd.Index) -> "Vocabulary":
        vocabulary = cls.__new__(cls)
        vocabulary.ids = ids
        return vocabulary

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} IDs)"

    def numbers(self, ids: Any) -> np.ndarray:
        """The number of each of ``ids`` (list-like, or a vocabulary), or -1 for an unknown one."""
        if ids is self:
            return np.arange(len(self))
        if isinstance(ids, Vocabulary):
            return self._find(ids.ids)
        if not isinstance(ids, list | np.ndarray | pd.Index | pd.Series):
            ids = list(ids)
        if len(ids) > _SHORT_LIST:
            distinct, codes = self.encode(ids)
            return relabel(codes, np.append(self._find(distinct.ids), -1))
        return self._find(ids)

    def _find(self, ids: Any) -> np.ndarray:
        if len(self) and self._values.dtype == np.int64 and _are_integers(ids):
            wanted = np.asarray(ids)
            if wanted.dtype.kind == "i":
                found = self._values.searchsorted(wanted, sorter=self._order)
                found = found if self._order is None else self._order.take(found, mode="clip")
                found[self._values.take(found, mode="clip") != wanted] = -1
                return found
        known = self._by_spelling
        ids = ids if isinstance(ids, list) else ids.tolist()
        return np.array([known.get(spelling(one), -1) for one in ids], dtype=np.int64)

    def take(self, numbers: Any) -> Any:
        """The IDs that have these ``numbers``, as an array for a DataFrame's column."""
        return self._values.take(np.asarray(numbers, dtype=np.int64))

    def restrict(self, numbers: np.ndarray) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary of the IDs that have these ``numbers``, which are renumbered in place."""
        present, renumbered = compact(numbers, len(self))
        return (self if len(present) == len(self) else self._of(self.ids[present])), renumbered

    def union(self, other: "Vocabulary") -> "Vocabulary":
        """The IDs of both. New IDs take this vocabulary's type where that loses nothing."""
        if not len(self):
            return other
        new = other.ids[self.numbers(other) < 0].tolist()
        if not new:
            return self
        if infer_dtype(self.ids) == "string":
            new = [spelling(one) if type(one) in (int, float) else one for one in new]
        elif infer_dtype(self.ids) == "integer" and all(map(_spells_integer, new)):
            new = [int(one) for one in new]
        return Vocabulary(self.ids.tolist() + new)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """These IDs under their numbers, and after them those that only ``other`` has."""
        union = self.union(other)
        ours = union.numbers(self)
        return self._of(union.ids[np.append(ours, np.setdiff1d(np.arange(len(union)), ours))])

    def first(self, count: int) -> "Vocabulary":
        """The IDs whose numbers are below ``count``."""
        return self if count == len(self) else self._of(self.ids[:count])

    def sorted(self) -> "Vocabulary":
        """The same IDs in their usual order."""
        return self if self.ids.is_monotonic_increasing else Vocabulary(self.ids)

    def require_storable(self) -> None:
        """Raise if :meth:`from_arrow` could not give an ID back as it is."""
        for one in self.ids if self.ids.dtype == object else ():
            kind = type(one).__name__
            if kind not in _PARSERS or (kind == "tuple" and _parse(str(one), kind) != one):
                raise TypeError(
                    f"the ID {one!r} could not be saved as it is: "
                    "convert the column to text, as with astype(str)"
                )

    def to_arrow(self) -> pa.Table:
        """A table for Parquet, which has no column type for a mix of numbers and text."""
        if self.ids.dtype != object:
            return pa.table({"id": pa.array(self.ids)})
        ids = self.ids.tolist()
        kinds = [type(one).__name__ for one in ids]
        return pa.table({"id": pa.array(map(spelling, ids), pa.string()), "type": kinds})

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Vocabulary":
        """The inverse of :meth:`to_arrow`."""
        if "type" not in table.column_names:
            return cls._of(pd.Index(table["id"].to_pandas()).rename(None))
        ids = list(map(_parse, table["id"].to_pylist(), table["type"].to_pylist()))
        return cls._of(pd.Index(ids, dtype=object, tupleize_cols=False))

    @cached_property
    def _values(self) -> Any:
        return self.ids.to_numpy() if isinstance(self.ids.dtype, np.dtype) else self.ids.array

    @cached_property
    def _order(self) -> np.ndarray | None:
        return None if self.ids.is_monotonic_increasing else self.ids.argsort()

    @cached_property
    def _by_spelling(self) -> dict[str | None, int]:
        return {spelling(one): number for number, one in enumerate(self.ids.tolist())}


def spelling(one: Any) -> str | None:
    """The text by which an ID is matched; ``None`` for a missing one."""
    if isinstance(one, str):
        return one
    if one is None or one is pd.NA or one != one:
        return None
    return str(_python(one))


def folded(name: str) -> str:
    """The text by which a kind or a category is matched: case and Unicode form do not count."""
    return unicodedata.normalize("NFKC", name).casefold()


def _parse(text: str, kind: str) -> Any:
    """The ID spelled ``text``. Version 1 folders may have any type, and those stay text."""
    with suppress(KeyError, ValueError, SyntaxError):
        return _PARSERS[kind](text)
    return text


def _python(one: Any) -> Any:
    """``one`` as a Python value, and as an ``int`` if it is a whole number."""
    if isinstance(one, tuple):
        return tuple(map(_python, one))
    if isinstance(one, np.number | np.str_) or getattr(one, "shape", None) == ():
        one = one.item()
    return int(one) if isinstance(one, float) and one.is_integer() else one


def _are_integers(ids: Any) -> bool:
    if isinstance(ids, list):
        return all(isinstance(one, int | np.integer) for one in ids)
    return ids.dtype.kind == "i"


def _spells_integer(one: Any) -> bool:
    text = str(one) if isinstance(one, str | int) else ""
    return text.removeprefix("-").isdecimal() and str(int(text)) == text


def _factorize(column: Any) -> tuple[np.ndarray, Any]:
    """The values that occur in ``column``, and each entry's place among them, or -1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column)
        return codes, distinct.astype(column.dtype.categories.dtype)
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(
        column.dtype.pyarrow_dtype
    ):
        # Already numbered, but pandas would keep the values that no entry has.
        coded = pa.table([column], ["id"])[0].combine_chunks()
        codes, size = coded.indices.fill_null(-1).to_numpy(), len(coded.dictionary)
        used, places = compact(codes.astype(np.int64), size + 1)
        distinct = coded.dictionary.take(used[used < size]).to_pandas()
        return np.where(codes < 0, -1, places) if coded.null_count else places, distinct
    return pd.factorize(column)


def _plain(distinct: Any) -> pd.Index:
    """Distinct IDs in the simplest type that holds them: int64, text, or Python objects."""
    kind = infer_dtype(distinct)
    if kind == "string":
        return pd.Index(distinct).astype(str)
    if distinct.dtype.kind == "i":
        return pd.Index(np.asarray(distinct, dtype=np.int64))
    if kind == "floating":
        floats = np.asarray(distinct.tolist() if distinct.dtype == object else distinct)
        largest = np.abs(floats).max(initial=0)
        if not np.spacing(largest) <= 1:
            raise ValueError(
                f"IDs as large as {largest:.17g} lose digits as {floats.dtype}, so different IDs "
                'may have merged: load the column as text or as "Int64"'
            )
    ids = [_python(one) for one in distinct.tolist()]
    if all(type(one) is int and -(2**63) <= one < 2**63 for one in ids):
        return pd.Index(ids, dtype=np.int64)
    return pd.Index(ids, dtype=object, tupleize_cols=False)


def _sort(distinct: pd.Index) -> tuple[pd.Index, np.ndarray]:
    """Sort IDs, without blanks and second spellings. Also gives each one's place, or -1."""
    if infer_dtype(distinct) == "string":
        order = distinct.argsort()
        order = order[np.asarray(distinct.str.strip() != "")[order]]
    elif distinct.dtype == object:
        ids = distinct.tolist()
        firsts = {spelling(one): one for one in reversed(ids) if str(one).strip()}
        ordered = sorted(
            firsts.values(), key=lambda one: (0, one) if isinstance(one, Real) else (1, str(one))
        )
        merged = Vocabulary._of(_plain(pd.Index(ordered, dtype=object, tupleize_cols=False)))
        return merged.ids, merged._find(ids)
    else:
        order = distinct.argsort()
    numbers = np.full(len(distinct), -1)
    numbers[order] = np.arange(len(order))
    return distinct[order].rename(None), numbers
