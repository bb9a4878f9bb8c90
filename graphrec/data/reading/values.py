"""How the type and the values of a column of attributes follow from its cells."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_list_like

from graphrec.data import dates
from graphrec.data.arrays import run_starts
from graphrec.data.reading.cells import BLANK
from graphrec.data.reading.conditions import thousand, to_floats
from graphrec.data.reading.members import NUMBER, Members, fullmatch, unpack
from graphrec.data.reading.periods import as_days
from graphrec.data.values import Column
from graphrec.data.vocabulary import Vocabulary, spelling

#: As a number, a code would lose its leading zero or its last digits.
_CODE = r"0\d+|\d{16,}"
_INTEGER = r"0|-?[1-9]\d{0,17}"
#: A number as people write it, such as ``$1,200.50`` or ``15 %``.
_AMOUNT = r"[-+−('\p{Sc}\pZ]*\d+(?:[.,'’\pZ]\d{3})*(?:[.,]\d+)?[-%)\p{Sc}\pZ]*"
#: The members that decide whether lists are vectors.
_SAMPLE = 100_000


@dataclass(frozen=True)
class Parser:
    """Reads the column ``name`` of a table that describes these ``ids`` of a ``role``.

    Attributes:
        like: The same column of an earlier table, whose type it keeps.
    """

    name: str
    role: str
    ids: Vocabulary
    like: Column | None = None

    def text(self, cells: pd.Series, owners: np.ndarray) -> Column:
        """``cells`` as free text. None is missing, and ``owners`` has the number of each's ID."""
        text = (cells if infer_dtype(cells) == "string" else cells.map(_prose)).astype(str)
        values = text.str.strip().to_numpy(object)
        return self._single(Column("text", owners, values).take(values != ""))

    def column(self, cells: pd.Series, owners: np.ndarray) -> Column:
        """The same as categories, numbers or vectors."""
        wanted, members = self.like and self.like.type, unpack(cells)
        if not len(members.rows):
            empty = _categories(owners[:0], members.values)
            return (self.like or empty).take(members.rows)
        if wanted == "vector" or (wanted is None and _are_vectors(members)):
            return self._single(self._vectors(members, owners))
        named = members.listed or isinstance(cells.dtype, pd.CategoricalDtype)
        owners, values = owners[members.rows], self._days(members.values)
        if wanted == "category" or (wanted is None and (named or _are_codes(values))):
            return _categories(owners, values)
        return self._numbers(owners, values) or _categories(owners, values)

    def _days(self, values: pa.Array) -> pa.Array:
        """A date is the same category however it is spelled."""
        try:
            return as_days(values) if _is_text(values) else values
        except dates.Ambiguous as error:
            warnings.warn(
                f"the column {self.name!r} is read as it is spelled, since {error.cause}: write "
                "dates as in 2024-03-01",
                stacklevel=6,
            )
            return values

    def _numbers(self, owners: np.ndarray, values: pa.Array) -> Column | None:
        if (numbers := _floats(values)) is None or thousand(values) is not None:
            self._report_stray(owners, values)
            return None
        column = Column("number", owners, numbers).take(np.isfinite(numbers)).distinct()
        if not (self.like or len(column.owners)):
            return None
        if not pd.Index(column.owners).has_duplicates:
            return column
        if column.whole.all():  # a row for each of an ID's codes
            return column if self.like else column.as_categories()
        means = pd.Series(column.values).groupby(column.owners).mean()
        return Column("number", means.index.to_numpy(), means.to_numpy())

    def _report_stray(self, owners: np.ndarray, text: pa.Array) -> None:
        """Name a cell that is no number, if the column was meant to hold numbers."""
        if not self.like and 2 * fullmatch(text, _AMOUNT).true_count <= len(text):
            return
        odd = _first_stray(text) if (place := thousand(text)) is None else place
        cause = f"{text[odd].as_py()!r} of {self._shown(owners[odd])} is not a plain number"
        if self.like:
            raise ValueError(f"the column {self.name!r} held numbers, and {cause}: mend it")
        warnings.warn(
            f"the column {self.name!r} is read as categories, since {cause}: if it holds amounts, "
            "write each as in 1200.5, or leave it blank",
            stacklevel=7,
        )

    def _vectors(self, members: Members, owners: np.ndarray) -> Column:
        owners, text = owners[members.rows], members.values
        if (numbers := _floats(text)) is None:
            odd = _first_stray(text)
            cut = "was cut short as it was written: write lists, or Parquet"
            fault = cut if text[odd].as_py() == "..." else f"has {text[odd].as_py()!r}, no number"
            raise self._bad_vector(owners[odd], fault)
        starts = np.flatnonzero(run_starts(members.rows))
        lengths, missing = np.diff(starts, append=len(numbers)), np.isnan(numbers)
        given = ~np.logical_and.reduceat(missing, starts)
        numbers = numbers[given.repeat(lengths)].astype(np.float32)
        owners, lengths = owners[starts[given]], lengths[given]
        known = None if self.like is None else self.like.vectors
        width = np.bincount(lengths, minlength=1).argmax() if known is None else known.shape[1]
        if (wrong := lengths != width).any():
            raise ValueError(
                f"the vectors in the column {self.name!r} differ in length: that of "
                f"{self._shown(owners[wrong][0])} has {lengths[wrong][0]} numbers, and others "
                f"have {width}"
            )
        vectors = numbers.reshape(len(owners), width)
        if (wrong := ~np.isfinite(vectors).all(1)).any():
            raise self._bad_vector(owners[wrong][0], "has a missing or infinite number")
        return Column("vector", owners, np.zeros(len(owners)), vectors)

    def _bad_vector(self, owner: int, fault: str) -> ValueError:
        return ValueError(f"the vector of {self._shown(owner)} in the column {self.name!r} {fault}")

    def _single(self, column: Column) -> Column:
        """``column`` with one value for each ID, if none has two that differ."""
        _, first, places = np.unique(column.owners, return_index=True, return_inverse=True)
        own = column.values[:, None] if column.vectors is None else column.vectors
        if len(first) < len(own) and (odd := (own != own[first[places]]).any(1)).any():
            raise ValueError(
                f"{self._shown(column.owners[odd][0])} has two different {column.type}s in the "
                f"column {self.name!r}: keep one of its rows"
            )
        return column.take(first)

    def _shown(self, owner: int) -> str:
        return f"the {self.role} {self.ids.ids[owner : owner + 1].tolist()[0]!r}"


def _prose(cell: Any) -> str:
    parts = cell if is_list_like(cell) else [cell]
    return " ".join(_prose(one) if is_list_like(one) else spelling(one) or "" for one in parts)


def _is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def _categories(owners: np.ndarray, values: pa.Array) -> Column:
    """Integers stay or become integers, so that a file gives what its frame does."""
    coded = values.dictionary_encode()
    names = pa.array(map(spelling, coded.dictionary.to_pylist()), pa.string()).fill_null("nan")
    given = np.append(pc.not_equal(names, "nan"), False)
    if not fullmatch(names, f"{_INTEGER}|nan").false_count:
        names = pc.replace_substring(names, "nan", "0").cast(pa.int64())
    codes = coded.indices.fill_null(-1).to_numpy()
    kept = given[codes]
    return Column("category", owners[kept], np.array(names).astype(object)[codes[kept]]).distinct()


def _floats(values: pa.Array) -> np.ndarray | None:
    """``values`` as ``float64``, if each is a number or a blank."""
    with suppress(pa.ArrowInvalid):
        return np.array(to_floats(values))
    return None


def _first_stray(text: pa.Array) -> int:
    """The place of the first cell that :func:`_floats` fails at."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _floats(text[:middle]) is None else (middle, high)
    return low


def _are_codes(values: pa.Array) -> bool:
    if pa.types.is_floating(values.type):
        return False
    return bool(fullmatch(values.cast(pa.large_string()), _CODE).true_count)


def _are_vectors(members: Members) -> bool:
    """Lists of numbers are, unless they look like codes: whole numbers, each at most once."""
    if not members.listed or members.quoted:
        return False
    rows, values = members.rows[:_SAMPLE], members.values[:_SAMPLE]
    if pa.types.is_floating(values.type):
        return True
    if _is_text(values):
        fractions = pc.and_(fullmatch(values, NUMBER), fullmatch(values, r".*[.eE].*")).true_count
        if fullmatch(values, f"{NUMBER}|{BLANK}").false_count:
            return 2 * fractions > len(values)
        if fractions:
            return True
    cells = pd.Series(values).groupby(rows).agg(["size", "nunique"])
    repeating, alike = (cells["nunique"] < cells["size"]).mean(), cells["size"].value_counts().max()
    return bool(repeating > 0.5 and alike > len(cells) / 2)
