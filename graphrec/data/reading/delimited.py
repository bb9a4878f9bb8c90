"""Text with one row a line: CSV in any dialect, and ``user item item ...`` lists."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphrec.data.reading import cells, files
from graphrec.data.reading.files import Bytes
from graphrec.data.reading.numbering import raw
from graphrec.data.reading.request import Request, Row, usual_width
from graphrec.data.reading.table import TOP_ROWS, Gatherer, Table

# Parsers take delimiters of one byte, so this control character stands in for longer ones.
_STAND_IN = "\x1f"
_TOP_BYTES, _SNIFF_CHARACTERS, _BLOCK_BYTES = 2**17, 2**13, 2**21


def read_csv(path: Path, request: Request, lists_too: bool = True) -> Table:
    """A table; or lists, if ``lists_too`` and the lines have different numbers of words."""
    data = files.utf8(path, request.encoding)
    delimiter = request.delimiter or _sniff(data, path.suffix.lower())
    quoted = delimiter != "::" and path.suffix.lower() != ".inter"
    if delimiter == " " and data.find(b"  ", 0) >= 0:
        data = re.sub(rb"(?m)^ +| +(?= )", b"", data)  # columns lined up with spaces
    if len(delimiter.encode()) > 1:
        data, delimiter = data[:].replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN
    dialect = {"delimiter": delimiter, "quoting": csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE}

    top, offsets = _top_rows(data, dialect)
    if quoted and any(re.match(' +"', cell) for row in top for cell in row):
        # Arrow sees a quote only at the very start of a cell.
        data = re.sub(rb'("[^"]*")|(?<=%b) +(?=")' % re.escape(delimiter.encode()), rb"\1", data)
        top, offsets = _top_rows(data, dialect)
    ragged = len({sum(map(bool, row)) for row in top} - {0}) > 1
    if lists_too and delimiter == " " and ragged and not any(map(request.is_header, top)):
        if request.user is not None or request.item is not None:
            raise ValueError(
                'its lines differ in length: set format="lists" if each is a user and their '
                'items, or format="csv" if it is a table'
            )
        return _lists(data, request)
    gatherer, start = Gatherer.below(top, request)
    width = max(usual_width(top[start:]), max(gatherer.places.values()) + 1)
    return _table(data, offsets[start], width, dialect, gatherer)


def read_lists(path: Path, request: Request) -> Table:
    """Lines of a user and their items, parted by spaces."""
    return _lists(files.utf8(path, request.encoding), request)


def _lists(data: Bytes, request: Request) -> Table:
    lines = pc.utf8_trim_whitespace(pa.array(data[:].splitlines(), pa.string()))
    lines = lines.filter(pc.not_equal(lines, ""))
    # Lines of words above lines of numbers alone are a title.
    numeric = pc.match_substring_regex(lines, r"^[\d\s:]+$")
    titles = numeric.false_count if pc.all(numeric[numeric.false_count :]).as_py() else 0
    lines = pc.utf8_split_whitespace(lines[titles:])
    items = pc.list_slice(lines, 1)
    users = pc.utf8_rtrim(pc.list_element(lines, 0), ":").take(pc.list_parent_indices(items))
    gatherer = Gatherer(request.locate(["user", "item"]), titles=titles)
    gatherer.add([users, items.flatten()])
    return gatherer.finish()


def _top_lines(data: Bytes) -> list[str]:
    lines = data[:_TOP_BYTES].splitlines(keepends=True)
    whole = lines if len(data) <= _TOP_BYTES else lines[:-1] or lines
    return [line.decode(errors="ignore") for line in whole]


def _sniff(data: Bytes, suffix: str) -> str:
    """The delimiter that gives the most regular table, by CleverCSV's measure."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    sample = "".join(_top_lines(data)[:TOP_ROWS])[:_SNIFF_CHARACTERS].replace("::", _STAND_IN)
    # Bars and spaces are common inside cells, as in Action|Drama, so they are not always tried.
    bar = "|" if re.search(r"(?m)^[^,;\t\n]*\|", sample) else ""
    delimiters = ",;\t" + _STAND_IN + bar + ("" if suffix in (".csv", ".tsv") else " ")
    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in delimiters]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = max(dialects, key=lambda dialect: scores[dialect].Q or 0)
    return str(best.delimiter).replace(_STAND_IN, "::")


def _top_rows(data: Bytes, dialect: dict[str, Any]) -> tuple[list[Row], list[int]]:
    """The first rows, and the byte at which each of them, and the next one, starts."""
    lines = _top_lines(data)
    ends = np.cumsum([len(line.encode()) for line in lines])
    reader = csv.reader(lines, **dialect)
    rows: list[Row] = []
    offsets = [0]
    for row in islice(reader, TOP_ROWS):
        rows.append(row)
        offsets.append(int(ends[reader.line_num - 1]))
    return rows, offsets


def _table(data: Bytes, offset: int, width: int, dialect: dict[str, Any], into: Gatherer) -> Table:
    """Parse the rows from the byte ``offset`` on. Most of them have ``width`` cells."""
    if not re.compile(rb"\S").search(data, offset):
        return into.finish()
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    quoted = dialect["quoting"] != csv.QUOTE_NONE and data.find(b'"', 0) >= 0
    limit, count, multiline = len(into.header or names), 0, False
    try:
        batches = pyarrow.csv.open_csv(
            pa.BufferReader(pa.py_buffer(data).slice(offset)),
            # Rows are numbered only if one thread reads them.
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=dialect["delimiter"],
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
        for batch in _read_ahead(batches):
            for extra in batch.columns[limit:]:
                if cell := cells.first_match(extra, r"\S"):
                    raise _too_many_cells(cell, limit)
            multiline = multiline or (quoted and any(map(_has_line_break, batch.columns)))
            into.add(batch.columns)
            count += len(batch)
    except pa.ArrowInvalid:
        _check_quotes(data, offset, dialect)
        raise
    if multiline or any('"' in text for text in uneven.values()):
        _check_quotes(data, offset, dialect)
    if not uneven:
        return into.finish()

    into.add_rows(_parse_uneven(text, limit, dialect) for text in uneven.values())
    places = np.array(list(uneven)) - np.arange(len(uneven))
    return into.finish(np.insert(np.arange(count), places, count + np.arange(len(uneven))))


def _read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Parse each batch in another thread, while the caller converts the one before it."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _parse_uneven(text: str, limit: int, dialect: dict[str, Any]) -> Row:
    """A row may leave out its last cells, or end in empty ones."""
    row = next(csv.reader([text], skipinitialspace=True, **dialect))
    if any(map(str.strip, row[limit:])):
        raise _too_many_cells(text, limit)
    return row[:limit]


def _has_line_break(column: pa.Array) -> bool:
    text = raw(column)
    return bool((text == ord("\n")).any() or (text == ord("\r")).any())


def _check_quotes(data: Bytes, offset: int, dialect: dict[str, Any]) -> None:
    """Raise if a quote stays open. Arrow lets that cell swallow the rows after it."""
    file = io.BytesIO(data)
    before = len(file.read(offset).splitlines())
    rows = csv.reader(io.TextIOWrapper(file, "utf-8", newline=""), strict=True, **dialect)
    good = 0
    try:
        for _ in rows:
            good = rows.line_num
    except csv.Error as error:
        raise ValueError(
            f'a quote (") on line {before + good + 1:,} is not closed where its cell ends: '
            "close it, or remove it"
        ) from error


def _too_many_cells(text: str, limit: int) -> ValueError:
    return ValueError(
        f"a row has more than {limit} cells, at {text[:80]!r}: "
        "put quotes around a value that contains the delimiter"
    )
