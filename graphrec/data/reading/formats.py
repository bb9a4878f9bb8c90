"""Formats other than delimited text: Parquet, JSON and workbooks."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from graphrec import extras
from graphrec.checks import option
from graphrec.data import columns
from graphrec.data.reading import files
from graphrec.data.reading.request import ROLES, TOP_ROWS, Request, shape
from graphrec.data.reading.table import Sheet, Source, batched, of_table

BY_SUFFIX = dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel")
BY_SUFFIX |= dict.fromkeys([".json", ".jsonl", ".ndjson"], "json")
BY_SUFFIX |= dict.fromkeys([".parquet", ".pq"], "parquet")
# Numbers stay as they are spelled, so that no digit is lost to a float.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)


def read_parquet(path: Path, request: Request) -> Sheet:
    """One Parquet file."""
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        if not file.metadata.num_rows:
            raise files.Empty
        layout = request.locate(names := file.schema_arrow.names)
        wanted = {names[place] for key, place in layout.places.items() if key not in layout.fixed}
        return of_table(layout, file.read(sorted(wanted)))


def read_json(data: files.Bytes, request: Request) -> Source:
    """One JSON object a line, or one array of them."""
    found = records(data[:])
    if not (top := list(islice(found, 10 * TOP_ROWS))):
        raise files.Empty
    layout = request.locate(names := list(dict.fromkeys(chain.from_iterable(top))))
    wanted = {layout.columns[place] for place in layout.places.values()}
    # The last cell keeps a record with no user and no item from passing for a blank row.
    rows = (
        [*(_json_text(record.get(n), n) if n in wanted else None for n in names), "record"]
        for record in chain(top, found)
    )
    return replace(layout, optional=True), batched(rows, len(names))


def records(data: bytes, decoder: json.JSONDecoder = _JSON) -> Iterator[dict[str, Any]]:
    """The objects in JSON Lines, or in one array."""
    is_array = data[:100].lstrip().startswith(b"[")
    for number, line in enumerate([data] if is_array else data.splitlines(), start=1):
        try:
            parsed = decoder.decode(line.decode()) if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"line {number} is not JSON ({error}): make it one object") from error
        for record in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise ValueError(f"line {number} holds {record!r:.60}, which is not an object")
            yield record


def _json_text(value: Any, name: str) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError(f"{name!r} holds {value!r:.60}: give each record one number or text")
    return str(value).lower() if isinstance(value, bool) else value


def read_excel(path: Path, request: Request) -> Source:
    """The sheet of a workbook that holds the log."""
    calamine = extras.require("python_calamine", "excel")
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                files.check_unpacked_size(path, sum(f.file_size for f in archive.infolist()))
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        named = [request.member] if request.member in book.sheet_names else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in named}
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a workbook ({error}): save it again") from error

    tops = {name: list(islice(_sheet_rows(sheet), TOP_ROWS)) for name, sheet in sheets.items()}
    if not (used := [name for name, top in tops.items() if top]):
        raise files.Empty("it is empty")
    chosen = [name for name in used if request.header_among(tops[name]) is not None] or used
    if len(chosen) == 1:  # rows that go on in another sheet have no header there
        layout = request.lay_out(top := tops[chosen[0]])
        shapes = set(map(shape, top[layout.start :]))
        for name in [name for name in used if name not in chosen]:
            first = next((row for row in tops[name] if len(shape(row)) > 1), [])
            if shape(first) in shapes and not any(columns.usual(first, role) for role in ROLES):
                chosen.append(name)
    if len(chosen) != 1 or request.member not in (None, *sheets):
        raise files.Unsettled(
            f"its sheets {chosen or used} could each hold the table",
            f"set {option('member')} to the name of one; for rows that go on in another, read "
            "each and add the logs",
        )
    rows = islice(_sheet_rows(sheets[chosen[0]]), layout.start, None)
    return layout, batched(rows, len(top[0]))


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    """Filled rows as text. Past 15 digits Excel rounds, which the notation then gives away."""
    for row in sheet.iter_rows() if sheet.height else ():
        if row.count("") < len(row):
            yield [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row]
