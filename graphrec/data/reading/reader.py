"""From a file to a log."""

import csv
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from graphrec.data import columns, dates
from graphrec.data.columns import INCOMPLETE
from graphrec.data.interactions import Interactions, warn_incomplete
from graphrec.data.reading import cells, delimited, files, formats
from graphrec.data.reading.conditions import Condition
from graphrec.data.reading.request import ROLES, Request
from graphrec.data.reading.signals import passing, source
from graphrec.data.reading.table import Table, gather
from graphrec.data.times import Times

_FORMATS = ("csv", "lists", "json", "parquet", "excel")


def read(
    path: str | os.PathLike[str],
    user: str | int | None = None,
    item: str | int | None = None,
    time: str | int | bool | None = None,
    *,
    weight: str | int | None = None,
    kind: str | int | None = None,
    liked: str | Sequence[str] = (),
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
        weight, kind, liked: As in :class:`Interactions`.
        where: Conditions that a row must all meet to be kept, such as ``"price > 0"`` or
            ``"event in purchase, cart"``.
        dayfirst: Whether ``01/02/2024`` is in February. Needed only if no date settles it.
        format: ``"csv"``, ``"lists"``, ``"json"``, ``"parquet"`` or ``"excel"``.
        header: Whether the table has a row of column names.
        delimiter: The text between cells.
        encoding: For text that is neither Unicode nor Windows-1252.
        member: The file in a zip archive, or the sheet in a workbook, where there are several.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"read takes a path, not {type(path).__name__}: see graphrec.Interactions")
    if format not in (None, *_FORMATS):
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(_FORMATS)}")
    kept, likes = Condition.several(where, "where"), Condition.several(liked, "liked")
    request = Request(
        user, item, time, kept, format, header, delimiter, member, weight, kind, likes
    )
    try:
        frame, taken, dropped = _frame(Path(path).expanduser(), request, encoding, dayfirst)
        pa.default_memory_pool().release_unused()
        log = Interactions.from_frame(frame)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    if time == "position":  # a column of that name holds positions too
        places = np.arange(len(log)) if log.times is None else log.times
        log = log._with_times(Times.positions(places))
    if log._signals is not None:
        log._signals = replace(log._signals, source=source(weight, kind, likes))
    if dropped[INCOMPLETE]:
        warn_incomplete(dropped[INCOMPLETE])
    log.columns, log.dropped = taken, {reason: count for reason, count in dropped.items() if count}
    return log


def _table(path: Path, request: Request, encoding: str | None) -> tuple[Table, Callable[..., Any]]:
    """The table in a file, and the function that makes IDs of one of its columns."""
    with files.unpacked(path, request.member) as plain:
        if not plain.stat().st_size and not plain.is_dir():
            raise ValueError("it is empty, or it is a pipe and not a file")
        suffix = plain.suffix.lower()
        format = request.format or formats.BY_SUFFIX.get(suffix, "csv")
        if format == "parquet":
            return formats.read_parquet(plain, request), pa.ChunkedArray.to_pandas
        if format == "excel":
            return gather(*formats.read_excel(plain, request)), cells.to_ids
        data, western = files.utf8(plain, encoding)
        other = {"json": formats.read_json, "lists": delimited.read_lists}.get(format)
        source = other(data, request) if other else delimited.read_csv(data, request, suffix)
        del data  # so that it is freed after its last row, and before the IDs are numbered
        return gather(*source), partial(cells.to_ids, western=western)


def _frame(
    path: Path, request: Request, encoding: str | None, dayfirst: bool | None
) -> tuple[pd.DataFrame, dict[str, str], dict[str, int]]:
    """The rows to keep, the columns that they come from, and counts of the other rows."""
    (layout, rows, dropped), to_ids = _table(path, request, encoding)
    if not len(rows):
        raise ValueError("it is empty: no row has both a user and an item")
    for condition in request.conditions:
        kept = rows.filter(condition.holds(rows[condition.text]))
        if not len(kept):
            seen = rows[condition.text].unique()[:10].to_pylist()
            raise ValueError(f"no row meets {condition.text!r}: the column has values like {seen}")
        dropped[f"not {condition.text}"], rows = len(rows) - len(kept), kept

    roles = [role for role in (*ROLES, "time", "weight", "kind") if role in layout.places]
    taken = {role: layout.name(role) for role in roles}
    with ThreadPoolExecutor() as pool:
        ids, frame = pool.map(to_ids, rows.select(ROLES).columns), {}
        if "time" in taken:
            times = rows["time"]
            if "date" in layout.places and dates.is_time_of_day(times):
                times = dates.with_days(times, rows["date"])
                taken["time"] = f"{layout.name('date')} and {taken['time']}"
            is_text = times.type in (pa.string(), pa.large_string())
            frame["time"] = dates.parse(times, dayfirst) if is_text else times.to_pandas()
            if request.time is None:
                dates.require_real(frame["time"], columns.other_dates(layout.names))
        frame |= {role: rows[role].to_pandas() for role in ("weight", "kind") if role in taken}
        if request.liked:
            frame["liked"] = passing([(one, rows[one.text]) for one in request.liked])
            taken["liked"] = " and ".join(one.text for one in request.liked)
        frame |= zip(ROLES, ids, strict=True)
    return pd.DataFrame(frame, copy=False), taken, dropped
