"""The formats that :func:`read` knows, by name and by suffix."""

import json
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from graphrec import extras
from graphrec.data.reading import files
from graphrec.data.reading.delimited import read_csv, read_lists
from graphrec.data.reading.request import Request
from graphrec.data.reading.table import TOP_ROWS, Gatherer, Table

# Numbers stay as they are spelled, so that no digit is lost to a float.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)


def read_parquet(path: Path, request: Request) -> Table:
    """A Parquet file, or a folder of them."""
    import pyarrow.parquet

    dataset = pyarrow.parquet.ParquetDataset(path)
    names = dataset.schema.names
    wanted = {key: names[place] for key, place in request.locate(names).items()}
    table = dataset.read(sorted(set(wanted.values())))
    return Table(pa.table({key: table[name] for key, name in wanted.items()}), typed=True)


def read_json(path: Path, request: Request) -> Table:
    """One JSON object a line, or one array of them."""
    records = _records(files.utf8(path, request.encoding)[:])
    top = list(islice(records, 10 * TOP_ROWS))
    names = list(dict.fromkeys(chain.from_iterable(top)))
    wanted = {key: names[place] for key, place in request.locate(names).items()}
    gatherer = Gatherer({key: place for place, key in enumerate(wanted)})
    gatherer.add_rows(
        # The last cell keeps a record with no user and no item from passing for a blank row.
        [*(_json_text(record.get(name), name) for name in wanted.values()), "record"]
        for record in chain(top, records)
    )
    return gatherer.finish()


def _records(data: bytes) -> Iterator[dict[str, Any]]:
    is_array = data[:100].lstrip().startswith(b"[")
    for number, line in enumerate([data] if is_array else data.splitlines(), start=1):
        try:
            parsed = _JSON.decode(line.decode()) if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(
                f"line {number} is not JSON ({error}): give each line one whole object"
            ) from error
        for record in parsed if isinstance(parsed, list) else [parsed]:
            if not isinstance(record, dict):
                raise ValueError(f"line {number} holds {record!r:.60}, which is not an object")
            yield record


def _json_text(value: Any, name: str) -> str | None:
    if isinstance(value, list | dict):
        raise ValueError(f"{name!r} holds {value!r:.60}: give each record one number or text")
    return str(value).lower() if isinstance(value, bool) else value


def read_excel(path: Path, request: Request) -> Table:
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
        raise ValueError(
            f"it is not a workbook that can be read ({error}): save it again"
        ) from error

    tops = {name: list(_sheet_rows(sheet, TOP_ROWS)) for name, sheet in sheets.items()}
    used = [name for name, top in tops.items() if top]
    chosen = [name for name in used if any(map(request.is_header, tops[name]))] or used
    if len(chosen) != 1 or request.member not in (None, *sheets):
        raise ValueError(f"its sheets with data are {used}: set member= to the name of the log")
    gatherer, start = Gatherer.below(tops[chosen[0]], request)
    gatherer.add_rows(islice(_sheet_rows(sheets[chosen[0]]), start, None))
    return gatherer.finish()


def _sheet_rows(sheet: Any, limit: int | None = None) -> Iterator[list[str]]:
    """Cells as text. Past 15 digits Excel rounds, which the notation then gives away."""
    for row in sheet.to_python(nrows=limit):
        yield [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row]


Reader = Callable[[Path, Request], Table]
BY_NAME: dict[str, Reader] = {
    "csv": partial(read_csv, lists_too=False),
    "lists": read_lists,
    "json": read_json,
    "parquet": read_parquet,
    "excel": read_excel,
}
#: A file with any other suffix is delimited text.
BY_SUFFIX: dict[str, Reader] = (
    dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json)
    | dict.fromkeys([".parquet", ".pq"], read_parquet)
    | dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_excel)
)
