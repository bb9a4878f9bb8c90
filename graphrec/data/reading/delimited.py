"""Text with one row a line: CSV in any dialect, and ``user item item ...`` lists."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, tee
from statistics import multimode
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphrec.checks import option
from graphrec.data.reading.cells import COMMENT, is_comment, raw
from graphrec.data.reading.files import Bytes
from graphrec.data.reading.request import TOP_ROWS, Request, Row, shape, usual_width
from graphrec.data.reading.table import Source, batched

# Parsers take delimiters of one byte, so this control character stands in for longer ones.
_STAND_IN = "\x1f"
_LIST = re.compile(r"(?m)(^|[\t;])\[[^][\t;\n]*\]")
_TOP_BYTES, _SNIFF_CHARACTERS, _BLOCK_BYTES = 2**17, 2**13, 2**21


def read_csv(data: Bytes, request: Request, suffix: str) -> Source:
    """A table; or lists, if no format was given and the lines have different numbers of words."""
    delimiter = request.delimiter or _delimiter(data, suffix, request.sniffed)
    quoted = delimiter != "::" and suffix != ".inter" and data.find(b'"', 0) >= 0
    if delimiter == " " and data.find(b"  ", 0) >= 0:
        data = re.sub(rb"(?m)^ +| +(?= )", b"", data)  # columns lined up with spaces
    if len(delimiter.encode()) > 1:
        data, delimiter = data[:].replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN
    spaced = rb'(?<=%b) +(?=")' % re.escape(delimiter.encode())
    if quoted and re.search(spaced, data[:_TOP_BYTES]):  # a quote counts only at a cell's start
        data = re.sub(rb'("[^"]*")|' + spaced, rb"\1", data)

    dialect: Any = {"delimiter": delimiter} | ({} if quoted else {"quoting": csv.QUOTE_NONE})
    reader = csv.reader(lines := _top_lines(data), **dialect)
    top, ends = zip(*((row, reader.line_num) for row in islice(reader, TOP_ROWS)), strict=True)
    if request.format is None and delimiter == " " and _are_lists(top, request):
        return read_lists(data, request)
    layout = request.lay_out(top)
    offset = len("".join(lines[: (0, *ends)[layout.start]]).encode())
    usual = usual_width([row for row in top[layout.start :] if row])
    width = len(layout.names) or usual
    batches = _batches(data, offset, width, max(usual, width), dialect)
    return layout, _ahead(batches) if len(data) > _BLOCK_BYTES else batches


def _are_lists(top: Sequence[Row], request: Request) -> bool:
    """Whether lines of the commonest sort differ in length, as a title or a footer always may."""
    rows = [words for row in top if (words := list(filter(None, row))) and not is_comment(row[0])]
    common = max(multimode(shape([row[0], row[-1]]) for row in rows), default=())
    rows = [row for row in rows if shape([row[0], row[-1]]) == common]
    if len(set(map(len, rows))) < 2 or request.header_among(top) is not None:
        return False
    if (request.user, request.item) != (None, None) or len({row[0] for row in rows}) < len(rows):
        raise ValueError(
            f"its lines differ in length: set {option('format', 'lists')} if each is a user and "
            f"their items, or {option('format', 'csv')} if it is a table"
        )
    return True


def read_lists(data: Bytes, request: Request) -> Source:
    """Lines of a user and their items, parted by spaces."""
    lines = pc.utf8_trim_whitespace(pa.array(data[:].splitlines(), pa.string()))
    filled = lines.filter(pc.not_equal(lines, ""))
    lines = filled.filter(pc.invert(pc.match_substring_regex(filled, f"^{COMMENT}$")))
    # Lines of words above lines of numbers alone are a title.
    numeric = pc.match_substring_regex(lines, r"^[\d\s:]+$")
    titles = numeric.false_count if pc.all(numeric[numeric.false_count :]).as_py() else 0
    lines = pc.utf8_split_whitespace(lines[titles:])
    items = pc.list_slice(lines, 1)
    users = pc.utf8_rtrim(pc.list_element(lines, 0), ":").take(pc.list_parent_indices(items))
    layout = replace(request.locate(["user", "item"]), titles=len(filled) - len(lines))
    return layout, [[users, items.flatten()]]


def _top_lines(data: Bytes) -> list[str]:
    lines = data[:_TOP_BYTES].splitlines(keepends=True)
    whole = lines if len(data) <= _TOP_BYTES else lines[:-1] or lines
    return [line.decode(errors="ignore") for line in whole] or [""]


def _delimiter(data: Bytes, suffix: str, known: dict[Any, str]) -> str:
    """Sniffing takes longer than reading a small file, so files that start alike share it."""
    first = data[:_SNIFF_CHARACTERS].partition(b"\n")[0]
    look = suffix, re.sub(rb"[^,;\t|: ]", b"", first)
    if look not in known or known[look].encode() not in first:
        known[look] = _sniff(data, suffix)
    return known[look]


def _sniff(data: Bytes, suffix: str) -> str:
    """The delimiter that gives the most regular table, by CleverCSV's measure."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    # Between tabs or semicolons, a list is written with no quotes around its commas.
    top = _LIST.sub(r"\1[]", "".join(_top_lines(data)[:TOP_ROWS]))
    sample = top[:_SNIFF_CHARACTERS].replace("::", _STAND_IN)
    # Bars and spaces are common inside cells, as in Action|Drama, so they are not always tried.
    bar = "|" if re.search(r"(?m)^[^,;\t\n]*\|", sample) else ""
    delimiters = ",;\t" + _STAND_IN + bar + ("" if suffix in (".csv", ".tsv") else " ")
    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in delimiters]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best = max(dialects, key=lambda dialect: scores[dialect].Q or 0)
    return str(best.delimiter).replace(_STAND_IN, "::")


def _batches(data: Bytes, start: int, width: int, usual: int, dialect: Any) -> Iterator[Any]:
    """Columns from the byte ``start`` on. Arrow parses blocks with ``usual`` cells in each line."""
    quoted, names = "quoting" not in dialect, [str(place) for place in range(usual)]
    options = (
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**30, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=dialect["delimiter"], quote_char=quoted and '"'),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
    )
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        try:
            block = pyarrow.csv.read_csv(pa.py_buffer(data)[start:end], *options)
            columns = [column for batch in block.to_batches() for column in batch.columns]
        except pa.ArrowInvalid:
            columns = []
        breaks = quoted and any(byte in raw(c).tobytes() for c in columns for byte in b"\r\n")
        if columns and not breaks and not any(len(raw(extra)) for extra in columns[width:]):
            yield columns
        else:
            end = len(data) if quoted else end  # the block may end inside a cell
            yield from batched(_rows(data, start, end, width, dialect), width)
        start = end


def _rows(data: Bytes, start: int, end: int, width: int, dialect: Any) -> Iterator[Row]:
    """Rows that may leave out their last cells, end in empty ones, or take several lines."""
    csv.field_size_limit(2**31 - 1)
    lines, again = tee(io.TextIOWrapper(io.BytesIO(data[start:end]), "utf-8", newline=""))
    reader, done = csv.reader(lines, **dialect), 0
    between = re.escape(dialect["delimiter"]) + "(?! )"  # prose has a space after each comma
    try:
        for row in reader:
            own = list(islice(again, reader.line_num - done))
            if len(own) > 1 or len(row) != width or row[-1].endswith(("\r", "\n")):
                next(csv.reader(own, strict=True, **dialect))
            if len(own) > 1 and {len(re.split(between, own[n])) for n in (0, -1)} == {width}:
                raise csv.Error("two stray quotes have swallowed whole rows")
            if any(map(str.strip, row[width:])) and not is_comment(row[0]):
                raise ValueError(
                    f"the row {row!s:.80} has more than {width} cells: "
                    "put quotes around a value that contains the delimiter"
                )
            done = reader.line_num
            yield row[:width]
    except csv.Error as error:
        raise ValueError(
            f'a quote (") on line {len(data[:start].splitlines()) + done + 1:,} is not closed '
            "where its cell ends: close it, or remove it"
        ) from error


def _ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Parse each batch in another thread, while the caller converts the one before it."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
