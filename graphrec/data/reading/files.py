"""From a path to its bytes: unpacking archives, and decoding text."""

import bz2
import gzip
import lzma
import mmap
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from graphrec.checks import option

Bytes = bytes | mmap.mmap

MIB = 2**20
#: An archive may unpack to this many times its size, within these bounds. Logs reach about 30.
MAX_RATIO, ALWAYS_ALLOWED, NEVER_ALLOWED = 100, 256 * MIB, 32 * 1024 * MIB

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ARCHIVES = (".zip", *_OPENERS)
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
_DAMAGE = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
# IDs are too little text for a guess among more code pages, which reads café as cafй.
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]


class Unsettled(ValueError):
    """A fault in a file that an option of ``read`` settles, as the ``advice`` says."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause}: {advice}")
        self.cause = cause


class Empty(ValueError):
    """A file has nothing in it, which is no fault in one of several."""

    def __init__(self, message: str = "it is empty: no row has both a user and an item") -> None:
        super().__init__(message)


def check_unpacked_size(archive: Path, size: int) -> None:
    """Raise if ``size`` bytes are more than ``archive`` may unpack to."""
    limit = min(max(MAX_RATIO * archive.stat().st_size, ALWAYS_ALLOWED), NEVER_ALLOWED)
    if size > limit:
        raise ValueError(
            f"it unpacks to more than {limit // MIB:,} MiB, the limit for an archive of its size: "
            "if you trust it, unpack it yourself and read the result"
        )


@contextmanager
def unpacked(path: Path, member: str | None) -> Iterator[Path]:
    """``path`` itself or, for an archive, a temporary copy of the file in it."""
    suffix = path.suffix.lower()
    if suffix not in ARCHIVES:
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            with _open_zip(path, member) if suffix == ".zip" else _OPENERS[suffix](path) as source:
                name = source.name if suffix == ".zip" else path.stem
                copy = Path(folder, "log" + PurePosixPath(name).suffix)
                with copy.open("wb") as target:
                    while block := source.read(MIB):
                        check_unpacked_size(path, target.tell() + len(block))
                        target.write(block)
        except _DAMAGE as error:
            raise ValueError(f"it cannot be unpacked ({error}): get a whole {suffix}") from error
        yield copy


def _open_zip(path: Path, member: str | None) -> Any:
    with zipfile.ZipFile(path) as archive:
        # Folders end in a slash, and macOS adds a hidden twin of each file.
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in "."]
        chosen = [name for name in names if member in (None, name, name.rpartition("/")[2])]
        if len(chosen) != 1:
            raise Unsettled(
                f"it holds the files {names[:20]}", f"set {option('member')} to the log"
            )
        check_unpacked_size(path, archive.getinfo(chosen[0]).file_size)
        return archive.open(chosen[0])


def utf8(path: Path, encoding: str | None) -> tuple[Bytes, bool]:
    """A file's text in UTF-8 without any byte-order marks, and whether 1252 was assumed."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if not encoding and np.frombuffer(data, np.int8).min() > 8:
        return data, False  # plain ASCII text needs no decoding, and so no copy
    try:
        with data:
            text, found = (str(data, encoding), None) if encoding else _decode(data)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{error}: check {option('encoding')}") from error
    if re.search(r"[\x00\x02-\x08]", text[: 2**13]):
        raise Unsettled(
            "it is a binary file, not text",
            "give a Parquet, Excel, gzip or zip file its usual suffix, or set "
            f"{option('encoding')} for UTF-16 with no byte-order mark",
        )
    return text.replace("\ufeff", "").encode(), found in _ENCODINGS[1:]


def _decode(data: Any) -> tuple[str, str | None]:
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    return decoded.unicode_markup or "", decoded.original_encoding
