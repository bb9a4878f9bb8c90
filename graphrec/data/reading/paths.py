"""From a path, a folder, a glob or several of those to the files that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from graphrec.data.reading.files import ARCHIVES

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

#: What jobs, editors and file managers leave beside the data, as ``_SUCCESS`` or ``~$day.xlsx``.
_LITTER = re.compile(
    r"(?i)([._]|~\$).*|.*\.(crc|tmp|bak|part|crdownload)"
    r"|.*(~|_\$folder\$|:Zone\.Identifier)|thumbs\.db|desktop\.ini"
)
_WILD = re.compile(r"[*?[]")


def _is_one(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def expand(given: Any) -> dict[Path, dict[str, str]]:
    """Each file once, with the columns that the folders below what was ``given`` add to it.

    A list keeps its order, and all else comes in natural order: 9 before 10.
    """
    is_table = hasattr(given, "columns") or hasattr(given, "nnz")
    listed = [given] if _is_one(given) or is_table or not isinstance(given, Iterable) else [*given]
    for one in listed:
        if not _is_one(one):
            raise TypeError(
                f"read takes a path or a list of paths, not {type(one).__name__}: "
                "see graphrec.Interactions"
            )
    if not listed:
        raise ValueError("the list of files to read is empty")
    paths = [Path(one).expanduser() for one in listed]
    found: dict[Path, Path] = {}
    for path in paths if isinstance(given, Sequence) else sorted(paths, key=_natural):
        for file in sorted(_files(path), key=_natural):
            found.setdefault(file.resolve(), file)
    for real, file in found.items():
        if real.suffix.lower() in ARCHIVES and (twin := found.get(real.with_suffix(""))):
            raise ValueError(f"{file} may hold the same rows as {twin}: leave one of them out")
    roots = (path if path.is_dir() else _root(path) for path in paths)
    depth = len(Path(os.path.commonpath([root.absolute() for root in roots])).parts)
    return {file: _partition(file.absolute().parent.parts[depth:]) for file in found.values()}


def _partition(folders: Sequence[str]) -> dict[str, str]:
    """The columns that ``folders`` such as ``day=2024-03-01`` stand for."""
    pairs = (name.split("=", 1) for name in folders if "=" in name[1:])
    return {unquote(n): "" if x == "__HIVE_DEFAULT_PARTITION__" else unquote(x) for n, x in pairs}


def _root(path: Path) -> Path:
    """The nearest folder above a file, or above the wildcards of a pattern."""
    return next((folder for folder in path.parents if folder.is_dir()), Path())


def _files(path: Path) -> list[Path]:
    """What exists under a name is never taken for a pattern."""
    if path.is_dir():
        found = list(_walk(path))
    elif path.exists() or not _WILD.search(str(path)):
        path.stat()  # raises if there is none
        return [path]
    else:
        matches = _matches(path)
        found = [file for one in matches for file in (_walk(one) if one.is_dir() else [one])]
    if not found:
        raise FileNotFoundError(f"there is no file to read in {path}")
    return found


def _matches(pattern: Path) -> Iterator[Path]:
    rest = pattern.relative_to(root := _root(pattern))
    asked = any(map(_LITTER.fullmatch, rest.parts))
    for name in glob.iglob(str(rest), root_dir=root, recursive=True):  # noqa: PTH207
        if asked or not any(map(_LITTER.fullmatch, Path(name).parts)):
            yield root / name


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name == "_delta_log":
            raise ValueError(
                f"{folder} is a Delta table, whose files hold deleted rows too: load it with "
                "Polars or deltalake, and give that to graphrec.Interactions"
            )
        if not _LITTER.fullmatch(path.name):
            yield from _walk(path) if path.is_dir() else [path]


def _natural(path: Path) -> tuple[list[list[Any]], Path]:
    names = [*path.parent.parts, *path.name.split(".")]  # day.csv comes before day-2.csv
    pieces = (re.split(r"(\d+)", name.casefold()) for name in names)
    return [[int(x) if n % 2 else x for n, x in enumerate(own)] for own in pieces], path
