"""From a frame or a file to a table of attributes, with every column that it has."""

import csv
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.checks import option
from graphrec.data import columns
from graphrec.data.frames import as_pandas
from graphrec.data.reading import cells, delimited, files, formats
from graphrec.data.reading.request import Layout, Request, Row, shape, usual_width
from graphrec.data.reading.table import Source
from graphrec.data.vocabulary import spelling

#: The column that Arrow makes of a frame's index that has no name.
_INDEX = "__index_level_0__"


class File(NamedTuple):
    """A table in a file, with the options of ``read`` that say how to get at it."""

    path: str | os.PathLike[str]
    encoding: str | None = None
    member: str | None = None


def located(table: Any, encoding: str | None = None, member: str | None = None) -> Any:
    """A :class:`File` for a path. Anything else stays as it is."""
    if isinstance(table, str | os.PathLike):
        return File(table, encoding, member)
    if encoding is not None or member is not None:
        raise TypeError(f"encoding= and member= are for a file, not a {type(table).__name__}")
    return table


def keyed(table: Any, key: columns.Key) -> tuple[pd.DataFrame, int]:
    """A frame or a file as a frame, and the position of its column of IDs."""
    if isinstance(table := located(table), File):
        table = _read(table, key)
    if not isinstance(table := as_pandas(table), pd.DataFrame):
        raise TypeError(f"attributes must be a DataFrame or a path, not {type(table).__name__}")
    if _INDEX in table:
        table = table.set_index(_INDEX).rename_axis(None)
    names, levels = list(table.columns), list(table.index.names)
    if key.places(names) or columns.is_position(key.wanted):
        return table, key.find(names)
    found = key.places(levels)
    # An index of integers that has no name may just number the rows.
    if key.wanted is None and len(levels) == 1 and (levels[0] or table.index.dtype.kind == "O"):
        found = [0]
    if len(found) != 1:
        return table, key.find(names)
    frame, ids = table.reset_index(drop=True), table.index.get_level_values(found[0])
    frame.insert(len(names), levels[found[0]] or key.role, ids, allow_duplicates=True)
    return frame, len(names)


@dataclass(frozen=True)
class _Whole(Request):
    """A request for all columns, of which ``key`` finds the one with the IDs."""

    key: columns.Key = field(default_factory=columns.Key)

    def locate(self, names: Sequence[Any]) -> Layout:
        return Layout({"id": self.key.find(names)}, () if isinstance(names, range) else names)

    def header_among(self, rows: Sequence[Row]) -> int | None:
        # A title may be "Product" too, and a category "Book". Neither is the first full row.
        sizes = [len(shape(row)) for row in rows]
        usual = max(multimode(filter(None, sizes)), default=0)
        for number, row in enumerate(rows):
            found = self.key.places(row) if sizes[number] > (usual > 1) else []
            plain = found and re.search(rf"(?i)(\b|_){self.key.role}\b|id\b", row[found[0]])
            first = max(sizes[:number], default=0) < usual
            if found and (plain or first or self.key.wanted is not None):
                return number
        return None

    def lay_out(self, rows: Sequence[Row]) -> Layout:
        filled = [n for n, row in enumerate(rows) if shape(row) and not cells.is_comment(row[0])]
        if not filled:
            raise ValueError("it is empty")
        if (header := self.header_among(rows)) is None:
            width = usual_width([rows[n] for n in filled])
            header, *below = (n for n in filled if len(rows[n]) >= width)
            if columns.is_position(self.key.wanted):
                if any(shape(rows[header])):
                    return Layout(self.locate(range(width)).places, (), header)
                self._require_header(rows[header], [rows[n] for n in below])
        return Layout(self.locate(rows[header]).places, rows[header], header + 1)

    def _require_header(self, row: Row, below: Sequence[Row]) -> None:
        """Words are names if they are usual ones, or if they stand above numbers."""
        numeric = any(set(shape(column)) == {True} for column in zip(*below, strict=False))
        if not (numeric or not row[0].strip() or columns.Key(self.key.role).places(row)):
            raise ValueError(
                f"the row {list(row)} could be a header or data: set "
                f"{option(self.key.argument)} to a column's name, or add a header"
            )


def _read(file: File, key: columns.Key) -> pd.DataFrame:
    """The table in a file of any format that ``read`` takes. Text cells stay text, but for IDs."""
    path, request = file.path, _Whole(format="csv", member=file.member, key=key)
    try:
        with files.unpacked(Path(path).expanduser(), file.member) as plain:
            format = formats.BY_SUFFIX.get(suffix := plain.suffix.lower(), "csv")
            if format == "parquet":
                return pd.read_parquet(plain)
            if not plain.stat().st_size:
                raise ValueError("it is empty")
            if format == "excel":
                return _of_cells(formats.read_excel(plain, request), False)
            data, western = files.utf8(plain, file.encoding)
            if format == "csv":
                return _of_cells(delimited.read_csv(data, request, suffix), western)
            return _of_records(data[:], key, western)
    except files.Unsettled as error:
        options = f"set {key.option('member')} or {key.option('encoding')}"
        advice = f"save the table by itself, with any text in UTF-8, or {options}"
        raise ValueError(f"cannot read {path}: {error.cause}: {advice}") from error
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _of_records(data: bytes, key: columns.Key, western: bool) -> pd.DataFrame:
    table = pd.DataFrame(formats.records(data, json.JSONDecoder()), dtype=object)
    place = key.find(list(table))
    ids = _filled(pa.array(map(spelling, table.iloc[:, place]), pa.string()))
    return _identified(table, place, ids, western)


def _of_cells(source: Source, western: bool) -> pd.DataFrame:
    (layout, batches), key = source, source[0].places["id"]
    parts = zip(*batches, strict=False)
    text = [_filled(pa.chunked_array(part, pa.string())) for part in parts]
    if not text:
        raise ValueError("it has a header, but no rows")
    names = [name.strip() or place for place, name in enumerate(layout.names)] or range(len(text))
    table = pd.DataFrame({place: text[place].to_pandas() for place in range(len(names))})
    table = _identified(table.set_axis(names, axis=1), key, text[key].combine_chunks(), western)
    # A frame's index is saved under no name, and says nothing about its rows.
    index = {n for n, name in enumerate(layout.names) if re.fullmatch(r"\s*|Unnamed: \d+", name)}
    return table.iloc[:, [n for n in range(len(names)) if n == key or n not in index]]


def _filled(text: Any) -> Any:
    """``text`` without outer spaces, and null where it says that there is nothing."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.match_substring_regex(text, f"^(?:{cells.NO_ID}|)$"), None, text)


def _identified(table: pd.DataFrame, key: int, ids: pa.Array, western: bool) -> pd.DataFrame:
    """The rows of data, with their ``ids`` in the column ``key`` as ``read`` would have them."""
    others = [cells.TOTAL, cells.COMMENT, cells.RULE]
    others += [rf"(?i:\Q{name}\E)"] if isinstance(name := table.columns[key], str) else []
    kept = np.asarray(ids.is_valid()) & ~cells.matches(ids, "|".join(others))
    # A remark under the table has words in place of an ID, and nothing beside them.
    described, spaced = table.notna().sum(axis=1).to_numpy() > 1, cells.matches(ids, r".*\s.*")
    if described.any() and not (spaced & described & kept).any():
        kept &= ~spaced
    if not kept.any():
        raise ValueError("no row has an ID")
    table, coded = table[kept].reset_index(drop=True), ids.filter(kept).dictionary_encode()
    table.isetitem(key, cells.to_ids(pa.chunked_array([coded]), western))
    return table
