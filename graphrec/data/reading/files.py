"""From a path to its bytes: unpacking archives, and decoding text."""

import bz2
import gzip
import lzma
import mmap
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

Bytes = bytes | mmap.mmap

MIB = 2**20
#: An archive may unpack to this many times its size, within these bounds. Logs reach about 30.
MAX_RATIO, ALWAYS_ALLOWED, NEVER_ALLOWED = 100, 256 * MIB, 32 * 1024 * MIB

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# zipfile raises RuntimeError for a password, and for a compression method that it lacks.
_DAMAGE = (EOFError, RuntimeError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)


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
            raise ValueError(f"it holds the files {names}: set member= to the name of the log")
        check_unpacked_size(path, chosen[0].file_size)
        return archive.open(chosen[0])


def utf8(path: Path, encoding: str | None) -> Bytes:
    """The text of a file in UTF-8, without byte-order marks: joined exports have several."""
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        text = str(data, encoding) if encoding else _decode(data)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{error}: check encoding={encoding!r}") from error
    if re.search(r"[\x00\x02-\x08]", text[:4096]):
        raise ValueError(
            "it is a binary file, not text: give a Parquet, Excel, gzip or zip file its usual "
            "suffix, or set encoding= for UTF-16 with no byte-order mark"
        )
    if text.isascii() and len(text) == len(data):
        return data  # encoding it would only copy these bytes
    data.close()
    return text.replace("\ufeff", "").encode()


def _decode(data: Any) -> str:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
