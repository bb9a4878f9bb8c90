"""When glibc's allocator returns freed memory to the system. With any other, nothing changes."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
#: The numbers of ``mallopt``'s settings.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4


def trim() -> None:
    """Return all that is free."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def reusing() -> Iterator[None]:
    """Keep freed memory until the block ends.

    Each large tensor otherwise gets new pages, whose faults take a quarter of a step over a table.
    """
    _set({_MMAP_MAX: 0, _TRIM_THRESHOLD: -1})
    try:
        yield
    finally:
        # glibc stops adapting its thresholds once one is set, so they are left where it would end.
        _set({_MMAP_MAX: 1 << 16, _MMAP_THRESHOLD: 1 << 25, _TRIM_THRESHOLD: 1 << 26})
        trim()


def _set(settings: dict[int, int]) -> None:
    if _GLIBC:
        for setting in settings.items():
            _GLIBC.mallopt(*setting)
