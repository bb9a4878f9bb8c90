"""From files to a log."""

import csv
import logging
import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
from graphrec.data.reading import cells, delimited, files, formats, paths, periods, shapes
from graphrec.data.reading.conditions import Condition
from graphrec.data.reading.request import ROLES, Layout, Request
from graphrec.data.reading.signals import passing, source
from graphrec.data.reading.table import Sheet, gather, of_text
from graphrec.data.times import Times

logger = logging.getLogger(__name__)

#: Each file, with the columns of its partition.
Files = dict[Path, dict[str, str]]

_FAULTS = (ValueError, csv.Error, pa.ArrowException)
_FORMATS = ("csv", "lists", "json", "parquet", "excel")


def read(
    path: paths.Paths,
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
        path: A file, a folder, a glob such as ``"events/**/*.csv"``, or a list of those. Several
            files are read as one that has all their rows. A file's suffix gives its format, and
            any compression.
        user: The name of the column of users, or its position from 0. Case and outer spaces do
            not count, and a usual name, such as ``userId`` or ``customer_id``, need not be given.
        item: The same for items.
        time: The same for times. ``False`` leaves them out, and ``"position"`` makes the order
            of the rows serve as time.
        weight, kind, liked: As in :class:`Interactions`.
        where: Conditions that a row must all meet to be kept, such as ``"price > 0"``,
            ``"event in purchase, cart"`` or ``"time >= 2024-03-01"``.
        dayfirst: Whether ``01/02/2024`` is in February. Needed only if no date settles it.
        format: ``"csv"``, ``"lists"``, ``"json"``, ``"parquet"`` or ``"excel"``.
        header: Whether the table has a row of column names.
        delimiter: The text between cells.
        encoding: For text that is neither Unicode nor Windows-1252.
        member: The file in a zip archive, or the sheet in a workbook, where there are several.
    """
    if format not in (None, *_FORMATS):
        raise ValueError(f"unknown format {format!r}: choose from {', '.join(_FORMATS)}")
    kept, likes = (
        [replace(one, dayfirst=dayfirst) for one in Condition.several(given, argument)]
        for argument, given in (("where", where), ("liked", liked))
    )
    request = Request(
        user, item, time, kept, format, header, delimiter, member, weight, kind, likes
    )
    request, found = replace(request, encoding=encoding, dayfirst=dayfirst), paths.expand(path)
    whole = Path(path if isinstance(path, str | os.PathLike) else "these files").expanduser()
    if not (sheets := _sheets(found, request, whole)):
        raise ValueError(f"cannot read {whole}: {files.Empty()}")
    shapes.require_alike({file: sheet.layout for file, sheet in sheets.items()})
    log = _joined(sheets, found, request, whole)
    if time == "position":  # a column of that name holds positions too
        places = np.arange(len(log)) if log.times is None else log.times
        log = log._with_times(Times.positions(places))
    if log._signals is not None:
        log._signals = replace(log._signals, source=source(weight, kind, likes))
    if INCOMPLETE in log.dropped:
        warn_incomplete(log.dropped[INCOMPLETE])
    logger.info("Read %r from %d file(s)", log, len(found))
    return log


class _NoRows(ValueError):
    """A fault of all files together."""


def _sheets(found: Files, request: Request, given: Path) -> dict[Path, Sheet]:
    """Those of the files that have rows."""
    sheets = {}
    # Spark and Hive may give the suffix to the folder alone.
    usual = formats.BY_SUFFIX.get(given.suffix.lower(), "csv") if given.is_dir() else "csv"
    for file, partition in found.items():
        own = replace(request, partition=partition)
        try:
            sheet = _sheet(file, own, usual)
        except files.Empty:
            continue
        except _FAULTS as error:
            advice = f". {shapes.STRAY}" if len(found) > 1 else ""
            raise ValueError(f"cannot read {file}: {error}{advice}") from error
        if len(sheet.kinds):
            sheets[file] = sheet
    return sheets


def _sheet(path: Path, request: Request, usual: str) -> Sheet:
    if not path.stat().st_size:
        raise files.Empty if path.is_file() else ValueError("it is a pipe and not a file")
    with files.unpacked(path, request.member) as plain:
        if not plain.stat().st_size:
            raise files.Empty
        suffix = plain.suffix.lower()
        format = request.format or formats.BY_SUFFIX.get(suffix, usual)
        if format == "parquet":
            return formats.read_parquet(plain, request)
        if format == "excel":
            return of_text(*formats.read_excel(plain, request))
        data, western = files.utf8(plain, request.encoding)
        if not re.search(rb"\S", data):
            raise files.Empty
        other = {"json": formats.read_json, "lists": delimited.read_lists}.get(format)
        source = other(data, request) if other else delimited.read_csv(data, request, suffix)
        del data  # so that it is freed after its last row, and before the IDs are numbered
        return of_text(*source, western)


def _joined(sheets: dict[Path, Sheet], found: Files, request: Request, whole: Path) -> Interactions:
    """The log of all ``sheets``."""
    try:
        return _log(list(sheets.values()), request)
    except _FAULTS as error:
        used = {file: found[file] for file in sheets}
        place = whole if isinstance(error, _NoRows) else _culprit(error, used, request, whole)
        raise ValueError(f"cannot read {place}: {error}") from error


def _culprit(error: Exception, found: Files, request: Request, whole: Path) -> Path:
    """The file with which the files up to it first give this ``error``."""
    sheets = list(_sheets(found, request, whole).values()) if len(found) > 1 else []

    def fails(last: int) -> bool:
        try:
            _log([replace(one, parts=dict(one.parts)) for one in sheets[: last + 1]], request)
        except _FAULTS as again:
            return str(again) == str(error)
        return False

    return [*found][bisect_left(range(len(found) - 1), True, key=fails)]


def _log(sheets: list[Sheet], request: Request) -> Interactions:
    frame, taken, dropped = _frame(sheets, request)
    pa.default_memory_pool().release_unused()
    log = Interactions.from_frame(frame)
    log.columns, log.dropped = taken, {reason: count for reason, count in dropped.items() if count}
    return log


def _frame(
    sheets: list[Sheet], request: Request
) -> tuple[pd.DataFrame, dict[str, str], dict[str, int]]:
    """The rows to keep, the columns that they come from, and counts of the other rows."""
    layout, (rows, dropped) = sheets[0].layout, gather(sheets)
    if not len(rows):
        raise _NoRows(files.Empty())
    roles = [role for role in (*ROLES, "time", "weight", "kind") if role in layout.places]
    taken = {role: layout.name(role) for role in roles}
    if "date" in layout.places and dates.is_time_of_day(rows["time"]):
        rows = _with(rows, "time", dates.with_days(rows["time"], rows["date"]))
        taken["time"] = f"{layout.name('date')} and {taken['time']}"
    rows = _dated(rows, layout, request)
    for condition in request.conditions:
        kept = rows.filter(condition.holds(rows[condition.text]))
        if not len(kept):
            seen = list(map(str, rows[condition.text].unique()[:10]))
            raise _NoRows(f"no row meets {condition.text!r}: the column has values like {seen}")
        dropped[f"not {condition.text}"], rows = len(rows) - len(kept), kept

    to_ids = partial(cells.to_ids, western=any(sheet.western for sheet in sheets))
    typed = all(sheet.typed for sheet in sheets)
    with ThreadPoolExecutor() as pool:
        ids = pool.map(pa.ChunkedArray.to_pandas if typed else to_ids, rows.select(ROLES).columns)
        frame = {}
        if "time" in taken:
            times = rows["time"]
            is_text = times.type in (pa.string(), pa.large_string())
            frame["time"] = dates.parse(times, request.dayfirst) if is_text else times.to_pandas()
            if request.time is None:
                dates.require_real(frame["time"], columns.other_dates(layout.columns))
        frame |= {role: rows[role].to_pandas() for role in ("weight", "kind") if role in taken}
        if request.liked:
            frame["liked"] = passing([(one, rows[one.text]) for one in request.liked])
            taken["liked"] = " and ".join(one.text for one in request.liked)
        frame |= zip(ROLES, ids, strict=True)
    return pd.DataFrame(frame, copy=False), taken, dropped


def _dated(rows: pa.Table, layout: Layout, request: Request) -> pa.Table:
    """With dates parsed before any row is dropped, as that may be the row that settles them."""
    keys = [x.text for x in (*request.conditions, *request.liked) if isinstance(x.periods, list)]
    if "time" in layout.places and (request.conditions or keys):
        keys.insert(0, "time")
    known: dict[int, Any] = {}
    for key in keys:
        if (place := layout.places[key]) not in known:
            known[place] = rows[key]
            with suppress(ValueError):  # A condition may yet drop the rows that are at fault.
                known[place] = periods.parsed(rows[key], request.dayfirst)
        rows = _with(rows, key, known[place])
    return rows


def _with(rows: pa.Table, key: str, column: Any) -> pa.Table:
    return rows.drop_columns(key).append_column(key, column)
