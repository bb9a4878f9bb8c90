"""From a file to a table of attributes, with every column that it has."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.checks import option
from graphrec.data import columns
from graphrec.data.reading import cells, delimited, files, formats
from graphrec.data.reading.request import Layout, Request, Row, shape, usual_width
from graphrec.data.reading.table import Source


@dataclass(frozen=True)
class _Whole(Request):
    """A request for all columns, of which the one that ``item`` names holds the IDs of a ``role``."""

    role: str = "item"
    hints: Sequence[str] = ()

    def locate(self, names: Sequence[Any]) -> Layout:
        key = columns.find_key(names, self.role, self.item, self.hints)
        return Layout({"id": key}, () if isinstance(names, range) else names)

    def header_among(self, rows: Sequence[Row]) -> int | None:
        # A title such as "Product" may be a column's name too, but fills fewer cells.
        several = usual_width([shape(row) for row in rows if shape(row)]) > 1  # type: ignore[misc]
        wanted = None if columns.is_position(self.item) else self.item
        for number, row in enumerate(rows):
            found = columns.keys(row, self.role, wanted, self.hints)
            if found and len(shape(row)) > several and (self.item == wanted or self.item in found):
                return number
        return None

    def lay_out(self, rows: Sequence[Row]) -> Layout:
        filled = [n for n, row in enumerate(rows) if shape(row) and not cells.is_comment(row[0])]
        if not filled:
            raise ValueError("it is empty")
        if (header := self.header_among(rows)) is None:
            width = usual_width([rows[n] for n in filled])
            header = next(n for n in filled if len(rows[n]) >= width)
            if columns.is_position(self.item) and any(shape(rows[header])):
                return Layout(self.locate(range(width)).places, (), header)
            if columns.is_position(self.item):
                raise ValueError(
                    f"the row {list(rows[header])} could be a header or data: set {option('item')} "
                    "to a column's name, or add a header"
                )
        return Layout(self.locate(rows[header]).places, rows[header], header + 1)


def read_catalogue(
    path: str | os.PathLike[str], role: str, key: str | int | None, hints: Sequence[str]
) -> pd.DataFrame:
    """The table in a file of any format that ``read`` takes. Text cells stay text, but for IDs."""
    request = _Whole(None, key, False, [], "csv", None, None, None, role=role, hints=hints)
    try:
        with files.unpacked(Path(path).expanduser(), None) as plain:
            format = formats.BY_SUFFIX.get(suffix := plain.suffix.lower(), "csv")
            if format == "parquet":
                return pd.read_parquet(plain)
            if not plain.stat().st_size:
                raise ValueError("it is empty")
            if format == "excel":
                return _frame(formats.read_excel(plain, request), False)
            data, western = files.utf8(plain, None)
            if format == "csv":
                return _frame(delimited.read_csv(data, request, suffix), western)
            table = pd.DataFrame(formats.records(data[:]))
            place = request.locate(list(table)).places["id"]
            return _identified(table, place, pa.array(table.iloc[:, place], pa.string()), western)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _frame(source: Source, western: bool) -> pd.DataFrame:
    (layout, batches), key = source, source[0].places["id"]
    parts = zip(*batches, strict=False)
    text = [pc.utf8_trim_whitespace(pa.chunked_array(part, pa.string())) for part in parts]
    if not text:
        raise ValueError("it has a header, but no rows")
    names = [name.strip() or place for place, name in enumerate(layout.names)] or range(len(text))
    blanks = [pc.match_substring_regex(column, f"^(?:{cells.NO_ID}|)$") for column in text]
    filled = [pc.if_else(*pair[:1], None, pair[1]) for pair in zip(blanks, text, strict=True)]
    table = pd.DataFrame({place: column.to_pandas() for place, column in enumerate(filled)})
    table = table.iloc[:, : len(names)].set_axis(names, axis=1)
    # A frame's index is saved under no name, and says nothing about its rows.
    unnamed = [n for n, name in enumerate(layout.names) if not name.strip() and n != key]
    return _identified(table, key, filled[key].combine_chunks(), western).drop(columns=unnamed)


def _identified(table: pd.DataFrame, key: int, ids: pa.Array, western: bool) -> pd.DataFrame:
    """The rows of data in ``table``, with ``ids`` as ``read`` would have them in the column ``key``."""
    others = rf"{cells.TOTAL}|{cells.COMMENT}|{cells.RULE}|(?i:\Q{table.columns[key]}\E)"
    kept = ids.is_valid().to_numpy(zero_copy_only=False) & ~cells.matches(ids, others)
    table = table[kept].reset_index(drop=True)
    table.isetitem(
        key, cells.to_ids(pa.chunked_array([ids.filter(kept).dictionary_encode()]), western)
    )
    return table
