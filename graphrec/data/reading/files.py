"""From a path to its bytes: unpacking archives, and decoding text."""

import bz2
import gzip
import lzma
import mmap
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from graphrec.checks import option

Bytes = bytes | mmap.mmap

MIB = 2**20
#: An archive may unpack to this many times its size, within these bounds. Logs reach about 30.
MAX_RATIO, ALWAYS_ALLOWED, NEVER_ALLOWED = 100, 256 * MIB, 32 * 1024 * MIB

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
_DAMAGE = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
# IDs are too little text to choose among code pages: with more of them, café comes out as cafй.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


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
    if suffix != ".zip" and suffix not in _OPENERS:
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
            raise ValueError(
                f"it cannot be unpacked as {suffix} ({error}): get a whole copy, or rename it"
            ) from error
        yield copy


def _open_zip(path: Path, member: str | None) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        files = [
            info
            for info in archive.infolist()
            if not info.is_dir() and not PurePosixPath(info.filename).name.startswith(".")
        ]
        chosen = [f for f in files if member in (None, f.filename, PurePosixPath(f.filename).name)]
        if len(chosen) != 1:
            names = [info.filename for info in files[:20]]
            raise ValueError(
                f"it holds the files {names}: set {option('member')} to the log's name"
            )
        check_unpacked_size(path, chosen[0].file_size)
        return archive.open(chosen[0])


def utf8(path: Path, encoding: str | None) -> tuple[Bytes, bool]:
    """A file's text in UTF-8 without byte-order marks, and whether Windows-1252 was assumed."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if not encoding and np.frombuffer(data, np.int8).min() > 0:
        return data, False  # plain ASCII needs no decoding, and so no copy
    import chardet

    with data:
        found = (
            encoding
            or chardet.detect(
                data[:], max_bytes=len(data), include_encodings=_ENCODINGS, no_match_encoding=None
            )["encoding"]
        )
        if found is None:
            raise ValueError(
                "it is binary, or text that is neither Unicode nor Windows-1252: give a Parquet, "
                f"Excel, gzip or zip file its usual suffix, or set {option('encoding')}"
            )
        try:
            text = str(data, found).replace("\ufeff", "")  # joined exports have several
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{error}: check {option('encoding')}") from error
    return text.encode(), not encoding and found.endswith("1252")
