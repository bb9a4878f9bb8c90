"""From the tables in one or more files to the wanted columns of their rows of data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data import dates
from graphrec.data.columns import INCOMPLETE
from graphrec.data.reading.cells import COMMENT, NO_ID, RULE, TOTAL, join, matches, tidy
from graphrec.data.reading.request import ROLES, Layout

#: A table of text before it is gathered: its layout, and its rows in batches of columns.
Source = tuple[Layout, Iterable[Sequence[pa.Array]]]
_DATA, _BLANK, _NOTE, _HEADER, _NO_ID = range(5)
_REASONS = {"comment or rule": _NOTE, "repeated header": _HEADER, INCOMPLETE: _NO_ID}


@dataclass
class Sheet:
    """The wanted columns of one file. What they mean is settled for all files together.

    Attributes:
        parts: The pieces of each column, under the layout's keys.
        kinds: For each row, whether it is data, or why it is not.
        typed: Whether the file gave the cells their types, rather than holding text.
        western: Whether its text was taken for Windows-1252.
    """

    layout: Layout
    parts: dict[str, list[pa.Array]]
    kinds: np.ndarray
    typed: bool = False
    western: bool = False


def batched(rows: Iterator[Sequence[str | None]], width: int) -> Iterator[list[pa.Array]]:
    """``rows``, which may leave out their last cells, as columns of at least this ``width``."""
    while part := list(islice(rows, 10_000)):
        yield [pa.array(cells[1:], pa.string()) for cells in zip_longest([None] * width, *part)]


def of_table(layout: Layout, stored: pa.Table) -> Sheet:
    """The sheet of a table whose columns have types."""
    parts = {key: [_repeated(x, len(stored))] for key, x in layout.fixed.items()}
    parts |= {
        key: stored[layout.names[at]].chunks
        for key, at in layout.places.items()
        if key not in parts
    }
    kinds = np.zeros(len(stored), np.int8)
    for ids in (join(parts[role]) for role in ROLES):
        blank = ids.is_null(nan_is_null=True)
        if ids.type in (pa.string(), pa.large_string()):
            blank = pc.or_kleene(blank, pc.equal(pc.utf8_trim_whitespace(ids), ""))
        kinds[np.asarray(blank)] = _NO_ID
    return Sheet(layout, parts, kinds, typed=True)


def _repeated(text: str, count: int) -> pa.Array:
    return pa.repeat(tidy(pa.array([text]))[0], count)


def of_text(layout: Layout, batches: Iterable[Sequence[pa.Array]], western: bool = False) -> Sheet:
    """The sheet of ``batches`` of columns of text."""
    parts: dict[str, Any] = {key: [] for key in layout.places}
    marks = [np.zeros(0, np.int8)]
    for columns in batches:
        for key, place in layout.places.items():
            fixed = layout.fixed.get(key)
            part = tidy(columns[place]) if fixed is None else _repeated(fixed, len(columns[0]))
            # As dates, times take a third of the memory that their text does.
            parts[key].append(dates.from_iso(part) if key == "time" else part)
        if not marks[-1].any():  # a clean batch needs no memory
            marks[-1] = np.broadcast_to(np.int8(_DATA), len(marks[-1]))
        marks.append(kinds := np.zeros(len(part), np.int8))
        if (missing := pc.or_(*(parts[role][-1].is_null() for role in ROLES))).true_count:
            kinds[np.asarray(missing)] = _NO_ID
            kinds[np.asarray(reduce(pc.and_, (tidy(c).is_null() for c in columns)))] = _BLANK
        if all(layout.places[role] for role in ROLES):  # labels are in the first column
            kinds[matches(first := tidy(columns[0]), COMMENT)] = _NOTE
            kinds[matches(first[:1], r"\S*\d.*").any() and matches(first, TOTAL)] = _NO_ID
    for last in np.flatnonzero(marks[-1] == _DATA)[-1:]:  # sums may be labelled anywhere
        labels = [column for column in columns if re.fullmatch(TOTAL, str(column[last]).strip())]
        if any(pc.index(column, column[last]).as_py() == last for column in labels):
            marks[-1][last] = _NO_ID
    return Sheet(layout, parts, np.concatenate(marks), western=western)


def gather(sheets: Sequence[Sheet]) -> tuple[pa.Table, dict[str, int]]:
    """The rows of data, and counts of the others. IDs that were text come numbered.

    The sheets give up their parts, so that the text of the IDs can be freed.
    """
    keys, kinds = sheets[0].layout.places, np.concatenate([sheet.kinds for sheet in sheets])
    parts = {key: join([x for sheet in sheets for x in sheet.parts.pop(key)]) for key in keys}
    if not all(sheet.typed for sheet in sheets):
        with ThreadPoolExecutor() as pool:
            parts |= zip(ROLES, pool.map(_numbered, map(parts.pop, ROLES)), strict=True)
        _mark(kinds, parts["user"], parts["item"], sheets)
    rows, others = pa.table(parts), kinds[kinds.nonzero()]
    skipped = {"title": sum(sheet.layout.titles for sheet in sheets)}
    skipped |= {reason: int((others == kind).sum()) for reason, kind in _REASONS.items()}
    return rows.filter(kinds == _DATA) if len(others) else rows, skipped


def _numbered(ids: pa.ChunkedArray) -> Any:
    if pa.types.is_integer(ids.type):
        return ids
    return ids.cast(pa.string()).dictionary_encode().combine_chunks()


def _mark(kinds: np.ndarray, users: Any, items: Any, sheets: Sequence[Sheet]) -> None:
    """Mark the rows whose IDs show that they are not data, and refuse those that may not be."""
    layout, sizes = sheets[0].layout, [len(sheet.kinds) for sheet in sheets]
    kinds[matches(users, f"{NO_ID}|{TOTAL}") | matches(items, NO_ID)] = _NO_ID
    item_first = np.array([not sheet.layout.places["item"] for sheet in sheets])
    for ids, first in ((users, ~item_first), (items, item_first)):
        if first.any() and (comments := matches(ids, COMMENT)).any():
            kinds[comments & first.repeat(sizes)] = _NOTE
    kinds[matches(users, RULE) & matches(items, RULE)] = _NOTE
    user, item = (rf"(?i)\Q{layout.name(role)}\E|{role}(.?id)?" for role in ROLES)
    if layout.names:  # exports that were joined each bring their header
        kinds[matches(users, f"{user}|.*[ _]id") & matches(items, f"{item}|.*[ _]id")] = _HEADER
        if (matches(users, item) & matches(items, user)).any():
            raise ValueError("a later header has its columns the other way round: split the file")

    # A remark shows in that it alone keeps the IDs from being numbers.
    numbers = [matches(ids, r"[-\d.,]+|['=].*") for ids in (users, items)]
    if numbers[0].any() or numbers[1].any():
        data = kinds == _DATA
        one, other = (data & ~found & found.any() for found in numbers)
        prose = one.sum() == 1 and matches(users, r".*\s.*|#.*")
        for odd, sign in [(one | other, one & other), (one, prose), (other, matches(items, TOTAL))]:
            user, item = (str(ids[odd.argmax()]) for ids in (users, items))
            if 0 < 2 * odd.sum() < data.sum() and (sign >= odd).all() and user != item:
                raise ValueError(
                    f"the row with {user!r} and {item!r} could be a remark, as the others have "
                    "numbers there: remove it, or if it is data, use a DataFrame"
                )
