"""How the CPU kernels are compiled.

Numba renews a kernel's cache only when the kernel's own file changes. After a change to this file
or to ``simd.py``, delete ``__pycache__`` beside them.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending
from numba.core.compiler_lock import global_compiler_lock

from graphrec import forking

# A child could neither finish nor undo the compiling that another thread had begun.
forking.at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)

_OPTIONS: dict[str, Any] = {
    # Sums may be reordered, which lets them vectorise. Infinities and NaNs keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, so they need no reference counts, which threads would contend for.
    "_nrt": False,
}


def cached(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, to code that releases the GIL and is cached between runs."""
    try:
        return numba.njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # Numba can write neither beside the code nor in the user's cache folder.
        return numba.njit(function, nogil=True, **options)


def kernel(function: Callable[..., Any]) -> Any:
    """:func:`cached`, for arithmetic that allocates nothing."""
    return cached(function, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel, which becomes part of each kernel that calls it."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(function, **options, **_OPTIONS)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Numba's ``intrinsic``. Callers leave out the first argument, which its own type hides."""
    return extending.intrinsic(definition)
