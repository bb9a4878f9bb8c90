"""Runs kernels on torch's own threads.

The idle threads of a pool spin for milliseconds. A second pool, such as Numba's, would so compete
with torch's for the cores after every operation. Kernels are therefore serial functions that
release the GIL, and torch's OpenMP team calls them on separate parts of the work.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: The least work, in numbers touched, that is worth a call from another thread.
GRAIN = 1 << 19

#: More parts than threads, so that a slow part or a busy core holds nobody up for long.
PARTS_PER_THREAD = 4

# The entry point of GNU OpenMP, which the LLVM and Intel runtimes also have, except on Windows.
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _on_threads(work: Callable[[Any], None], count: int) -> None:
    """Call ``work`` once on each of up to ``count`` threads."""
    if _openmp is not None:
        _openmp(_Callback(work), None, count, 0)
    else:
        with ThreadPoolExecutor(count) as pool:
            pool.map(work, range(count))


def each(task: Callable[..., Any], parts: Sequence[tuple[int, ...]]) -> None:
    """Call ``task(*part)`` for each part, in any order, on torch's number of threads."""
    threads, waiting = torch.get_num_threads(), iter(parts)
    errors: list[BaseException] = []

    def work(_: Any) -> None:
        try:
            for part in waiting:
                if errors:
                    break
                task(*part)
        except BaseException as error:  # Nothing, not even an interrupt, passes through C.
            errors.append(error)

    if threads > 1 and len(parts) > 1:
        # Always the whole team: OpenMP ends the threads that a smaller one leaves out.
        _on_threads(work, threads)
    if errors:
        raise errors[0]
    for part in waiting:
        task(*part)


def _num_parts(work: int) -> int:
    threads = torch.get_num_threads()
    return 1 if threads == 1 else max(1, min(work // GRAIN, PARTS_PER_THREAD * threads))


def evenly(count: int, cost: int = 1) -> list[tuple[int, int]]:
    """Ranges that cover ``count`` things, each of which touches ``cost`` numbers."""
    parts = min(count, _num_parts(count * cost))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def by_edges(ptr: np.ndarray, cost: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Ranges of rows with about equal numbers of edges, each of which touches ``cost`` numbers.

    Every range starts at a ``multiple``.
    """
    rows, edges = len(ptr) - 1, int(ptr[-1])
    parts = _num_parts((rows + edges) * cost)
    if parts == 1:
        return [(0, rows)]
    cuts = ptr.searchsorted(np.arange(1, parts) * edges // parts) // multiple * multiple
    return list(pairwise([0, *cuts.tolist(), rows]))


def array(tensor: Tensor) -> np.ndarray:
    """The C-ordered array of a tensor; it shares the memory of a contiguous one."""
    return tensor.contiguous().numpy(force=True)


def run(kernel: Callable[..., Any], parts: Sequence[tuple[int, ...]], *arguments: Any) -> None:
    """Call ``kernel(*part, *arguments)`` for each part, with tensors as arrays."""
    plain = [array(value) if isinstance(value, Tensor) else value for value in arguments]
    each(lambda *part: kernel(*part, *plain), parts)
