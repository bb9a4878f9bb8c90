"""How the CPU kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, which lets them vectorise. Infinities and NaNs keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}

# Kernels allocate nothing, so they need no reference counts, which threads would contend for.
_OPTIONS["_nrt"] = False


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, to code that releases the GIL and is cached between runs."""
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # Numba can write neither beside the code nor in the user's cache folder.
        return numba.njit(function, nogil=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel, which becomes part of each kernel that calls it."""
    return numba.njit(
        function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
