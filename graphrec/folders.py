"""Replacing one file, or the files of a folder, all at once.

New files are written to a hidden draft inside the folder. One rename makes the draft the current
version; only then are its files put in their places and the draft removed. So a kill at any point
leaves one whole version, and the folder itself never moves: it can be a mount point or a link,
and whatever else is in it stays.
"""

import errno
import os
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

_DRAFT = ".graphrec-draft"
_READY = ".graphrec-ready"


def stamp(file: Path) -> tuple[int, ...]:
    """What changes with any write to ``file``."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def current(path: str | os.PathLike[str]) -> Path:
    """The folder that holds the latest whole version of ``path``."""
    path = Path(path).expanduser()
    return path / _READY if (path / _READY).is_dir() else path


def check_replaceable(path: str | os.PathLike[str], marker: str) -> None:
    """Raise unless ``path`` is missing, empty, or a folder that holds the file ``marker``."""
    path = Path(path).expanduser()
    if not path.exists():
        return
    if not path.is_dir():
        raise FileExistsError(f"{path} is a file: name a new or empty folder")
    # In this order, a write that is under way elsewhere cannot make the folder look foreign.
    is_empty = all(file.name == _DRAFT for file in path.iterdir())
    if not (is_empty or (path / _READY / marker).is_file() or (path / marker).is_file()):
        raise FileExistsError(
            f"{path} holds other files and no {marker}, so it is left alone: "
            "name a new or empty folder"
        )


@contextmanager
def replacing(path: str | os.PathLike[str], marker: str) -> Iterator[Path]:
    """Give an empty folder, whose files replace those of the same names in ``path`` on success.

    Args:
        marker: One of the files written. A folder that has other files but not this one is refused.
    """
    path = Path(path).expanduser()
    draft, is_new = path / _DRAFT, not path.exists()
    if not path.is_dir():
        check_replaceable(path, marker)
        path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        check_replaceable(path, marker)
        _settle(path)
        try:
            draft.mkdir()
            yield draft
            for written in (*draft.iterdir(), draft):
                _flush(written)
            draft.rename(path / _READY)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    path.rmdir()
            raise
        # The new version is whole and current, so what is left can wait for the next write.
        with suppress(OSError):
            _settle(path)
        if left := [name for name in (_READY, _DRAFT) if (path / name).exists()]:
            warnings.warn(
                f"{path} is saved, but {left[0]} in it could not be cleared away, so files of an "
                "earlier version may remain: save it again",
                stacklevel=5,
            )


@contextmanager
def replacing_file(path: Path) -> Iterator[TextIO]:
    """Give a UTF-8 draft, which on success replaces the file that ``path`` is or links to."""
    path = Path(os.path.realpath(path))
    if path.exists():
        path.open("r+b").close()  # A rename alone would ignore that the file is read-only.
    draft = path.with_name(f"{_DRAFT}-{uuid.uuid4().hex}")
    try:
        file = draft.open("x", encoding="utf-8", newline="")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path.parent)) from None
    try:
        with file:
            if path.exists():
                _copy_access(path, draft)
            yield file
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, target: Path) -> None:
    """Copy permissions and ownership, as far as this user and the file system allow."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, owner, group)
    with suppress(OSError):
        shutil.copystat(source, target)


def _settle(path: Path) -> None:
    """Put the files of a finished draft in their places, and clear away an unfinished one."""
    draft, ready = path / _DRAFT, path / _READY
    if ready.is_dir():
        _flush(path)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        for file in ready.iterdir():
            try:
                os.link(file, draft / file.name)
            except OSError:  # FAT and some network drives have no hard links.
                _flush(Path(shutil.copyfile(file, draft / file.name)))
            (draft / file.name).replace(path / file.name)
        _flush(path)
        ready.rename(draft / _READY)
    shutil.rmtree(draft, ignore_errors=True)


def _flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if path.is_dir() and sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network drives cannot.
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make writers take turns, where the system can lock a folder. A kill frees the lock."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
