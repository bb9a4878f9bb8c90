"""Lists as CSV or Parquet, on standard output or in a file."""

import csv
import io
import sys
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype

from graphrec import folders
from graphrec.data.reading.cells import shield
from graphrec.data.vocabulary import spelling

_HEADERS = b"user,item,score,rank", b"user,item,score,rank,fallback"


def check_replaceable(path: Path) -> None:
    """Raise if ``path`` is a file with anything but earlier lists in it."""
    if _is_stream(path) or not path.exists():
        return
    with path.open("rb") as file:
        header = file.readline(100)
    if header and not (_holds_parquet_lists(path) or _holds_csv_lists(path, header)):
        raise FileExistsError(
            f"{path} holds something other than recommendations, so it is left alone: "
            "name a new file"
        )


def write(lists: pd.DataFrame, path: Path | None) -> None:
    """Write to ``path`` or to standard output. A file has the old lists or the new, whole."""
    dump = _write_parquet if path and path.suffix.lower() in (".parquet", ".pq") else _write_csv
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        dump(lists, sys.stdout)
    elif _is_stream(path):
        with path.open("a", encoding="utf-8", newline="") as file:
            dump(lists, file)
    else:
        with folders.replacing_file(path) as file:
            dump(lists, file)
            check_replaceable(path)  # It may have been edited while the lists were made.


def _is_stream(path: Path) -> bool:
    """Whether ``path`` is a device, a pipe, or the name of an open descriptor."""
    if not path.is_file():
        return path.exists() and not path.is_dir()
    # /dev/stdout may lead to an ordinary file, which the shell has open and must keep.
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return False
        path = path.parent / path.readlink()
    return True


def _holds_parquet_lists(path: Path) -> bool:
    try:
        return ",".join(pq.read_schema(path).names).encode() in _HEADERS
    except (pa.ArrowException, OSError):
        return False


def _holds_csv_lists(path: Path, header: bytes) -> bool:
    """Not if cells were added, even under no heading."""
    if header.rstrip(b"\r\n") not in _HEADERS:
        return False
    width = header.count(b",") + 1
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return all(len(row) <= width for row in csv.reader(file))
        except csv.Error:
            return False


def _write_parquet(lists: pd.DataFrame, file: TextIO) -> None:
    pq.write_table(pa.table({name: _typed(column) for name, column in lists.items()}), file.buffer)


def _typed(column: pd.Series) -> pa.Array:
    """A column has one type, so IDs of several, or of one that Parquet lacks, become text."""
    if column.dtype != object or infer_dtype(column) in ("bytes", "date", "datetime", "decimal"):
        return pa.array(column)
    return pa.array(map(spelling, column), pa.string())


def _write_csv(lists: pd.DataFrame, file: TextIO) -> None:
    for role in ("user", "item"):
        if lists[role].dtype.kind not in "iuf":
            lists[role] = shield(pa.array(lists[role].astype(str))).to_pandas()
    lists["score"] = lists["score"].astype(str).astype(float)  # no more digits than float32 has
    file.write(",".join(lists.columns) + "\n")
    # With all text in quotes, no spreadsheet's choice of delimiter can start a cell inside an ID.
    lists.to_csv(file, header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
