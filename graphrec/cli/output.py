"""Lists as CSV, on standard output or in a file."""

import csv
import io
import sys
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from graphrec import folders
from graphrec.data.reading.cells import shield

_HEADERS = b"user,item,score,rank", b"user,item,score,rank,fallback"


def check_replaceable(path: Path) -> None:
    """Raise if ``path`` is a file with anything but earlier lists in it."""
    if _is_stream(path) or not path.exists():
        return
    with path.open("rb") as file:
        header = file.readline(100)
    if header and (header.rstrip(b"\r\n") not in _HEADERS or _has_wider_row(path, header)):
        raise FileExistsError(
            f"{path} holds something other than recommendations, so it is left alone: "
            "name a new file"
        )


def write(lists: pd.DataFrame, path: Path | None) -> None:
    """Write to ``path`` or to standard output. A file has the old lists or the new, whole."""
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        _write(lists, sys.stdout)
    elif _is_stream(path):
        with path.open("a", encoding="utf-8", newline="") as file:
            _write(lists, file)
    else:
        with folders.replacing_file(path) as file:
            _write(lists, file)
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


def _has_wider_row(path: Path, header: bytes) -> bool:
    """Whether cells were added under no heading."""
    width = header.count(b",") + 1
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return any(len(row) > width for row in csv.reader(file))
        except csv.Error:
            return True


def _write(lists: pd.DataFrame, file: TextIO) -> None:
    for role in ("user", "item"):
        if lists[role].dtype.kind not in "iuf":
            lists[role] = shield(pa.array(lists[role].astype(str))).to_pandas()
    lists["score"] = lists["score"].astype(str).astype(float)  # no more digits than float32 has
    file.write(",".join(lists.columns) + "\n")
    # With all text in quotes, no spreadsheet's choice of delimiter can start a cell inside an ID.
    lists.to_csv(file, header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
