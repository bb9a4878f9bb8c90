"""From a file to a log."""

import csv
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data import dates
from graphrec.data.interactions import INCOMPLETE, Interactions, warn_incomplete
from graphrec.data.reading import cells, files, formats
from graphrec.data.reading.conditions import Condition
from graphrec.data.reading.request import Request
from graphrec.data.reading.table import Table


def read(
    path: str | os.PathLike[str],
    user: str | int | None = None,
    item: str | int | None = None,
    time: str | int | bool | None = None,
    *,
    where: str | Sequence[str] = (),
    dayfirst: bool | None = None,
    format: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    member: str | None = None,
) -> Interactions:
    """Read a log from delimited text, JSON Lines, Parquet or Excel, plain or compressed.

    A column of IDs becomes integers only if that loses nothing: ``7`` and ``17850.0`` do, ``007``
    does not. Where a file could be read in two ways, the error names the option that settles it.

    Args:
        path: The file. Its suffix gives its format, and any compression.
        user: The name of the column of users, or its position from 0. Case and outer spaces do
            not count, and a usual name, such as ``userId`` or ``customer_id``, need not be given.
        item: The same for items.
        time: The same for times. ``False`` leaves them out, and ``"position"`` makes the order
            of the rows serve as time.
        where: Conditions that a row must all meet, such as ``"rating >= 4"`` or
            ``"event in purchase, cart"``.
        dayfirst: Whether ``01/02/2024`` is in February. Needed only if no date settles it.
        format: ``"csv"``, ``"lists"``, ``"json"``, ``"parquet"`` or ``"excel"``.
        header: Whether the table has a row of column names.
        delimiter: The text between cells.
        encoding: For text that is not UTF-8, Windows-1252, or marked as UTF-16.
        member: The file in a zip archive, or the sheet in a workbook, where there are several.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"read takes a path, not {type(path).__name__}: see graphrec.Interactions")
    if format is not None and format not in formats.BY_NAME:
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(formats.BY_NAME)}")
    texts = [where] if isinstance(where, str) else where or ()
    conditions = [Condition.parse(text) for text in texts]
    request = Request(user, item, time, conditions, header, delimiter, encoding, member)
    try:
        frame, dropped = _frame(_table(Path(path).expanduser(), format, request), request, dayfirst)
        pa.default_memory_pool().release_unused()
        log = Interactions(frame, time="time" if "time" in frame else None)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    if dropped[INCOMPLETE]:
        warn_incomplete(dropped[INCOMPLETE])
    log.dropped = {reason: count for reason, count in dropped.items() if count}
    return log


def _table(path: Path, format: str | None, request: Request) -> Table:
    with files.unpacked(path, request.member) as plain:
        if not plain.stat().st_size and not plain.is_dir():
            raise ValueError("it is empty, or it is a pipe and not a file")
        by_suffix = formats.BY_SUFFIX.get(plain.suffix.lower(), formats.read_csv)
        return (by_suffix if format is None else formats.BY_NAME[format])(plain, request)


def _frame(
    table: Table, request: Request, dayfirst: bool | None
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows to keep, and counts of the others."""
    rows, dropped = table.columns, dict(table.skipped)
    if not len(rows):
        raise ValueError("it is empty: it has no rows of data")
    if not table.typed:
        rows = _with(rows, "user", cells.without_missing(cells.without_total(rows["user"])))
        rows = _with(rows, "item", cells.without_missing(rows["item"]))
    incomplete = pc.or_(*(_is_blank(rows[role], table.typed) for role in ("user", "item")))
    dropped[INCOMPLETE] = pc.sum(incomplete).as_py()
    if dropped[INCOMPLETE] == len(rows):
        raise ValueError("it is empty: no row has both a user and an item")
    if dropped[INCOMPLETE]:
        rows = rows.filter(pc.invert(incomplete))

    for condition in request.conditions:
        kept = rows.filter(condition.holds(rows[condition.text]))
        if not len(kept):
            seen = rows[condition.text].unique()[:10].to_pylist()
            raise ValueError(f"no row meets {condition.text!r}: the column has values like {seen}")
        dropped[f"not {condition.text}"], rows = len(rows) - len(kept), kept

    if "date" in rows.column_names:
        rows = _with(rows, "time", dates.with_days(rows["time"], rows["date"]))
    to_ids = pa.ChunkedArray.to_pandas if table.typed else cells.to_ids
    converters = {"user": to_ids, "item": to_ids, "time": partial(_times, dayfirst=dayfirst)}
    roles = [role for role in converters if role in rows.column_names]
    with ThreadPoolExecutor() as pool:
        converted = pool.map(lambda role: converters[role](rows[role]), roles)
        frame = dict(zip(roles, converted, strict=True))
    if "time" not in frame and request.time == "position":
        frame["time"] = np.arange(len(rows))
    return pd.DataFrame(frame, copy=False), dropped


def _with(rows: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, column)


def _is_blank(ids: pa.ChunkedArray, typed: bool) -> pa.ChunkedArray:
    missing = ids.is_null(nan_is_null=True)
    if typed and ids.type in (pa.string(), pa.large_string()):
        return pc.or_kleene(missing, pc.equal(pc.utf8_trim_whitespace(ids), ""))
    return missing


def _times(column: pa.ChunkedArray, dayfirst: bool | None) -> Any:
    is_text = column.type in (pa.string(), pa.large_string())
    times = dates.parse(column, dayfirst) if is_text else column.to_pandas()
    if times.dtype.kind in "if":
        dates.require_ordered(times.to_numpy())
    return times
