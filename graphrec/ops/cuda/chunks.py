"""The units of work of the graph kernels, and how kernels are launched."""

from typing import Any

import torch
from torch import Tensor

from graphrec.data.ragged import offsets
from graphrec.ops.adjacency import Adjacency

#: The most edges that one program handles, so that a hub is shared by many.
CHUNK = 256


def chunks(graph: Adjacency) -> Tensor:
    """``int64 [chunks, 5]``: a row, a range of its edges, and the range of all of its chunks.

    Counting the chunks would wait for the device, so the table has room for the most that there
    can be. The spare ones, at its end, have no edges.
    """
    if "chunks" not in graph.cache:
        ptr, edges = graph.ptr.long(), len(graph.col)
        first = offsets((ptr.diff() + CHUNK - 1) // CHUNK)
        chunk = torch.arange(min(graph.num_rows, edges) + edges // CHUNK, device=ptr.device)
        row = (torch.searchsorted(first, chunk, right=True) - 1).clamp(max=graph.num_rows - 1)
        start = ptr[row] + (chunk - first[row]) * CHUNK
        stop = torch.minimum(start + CHUNK, ptr[row + 1])
        graph.cache["chunks"] = torch.stack([row, start, stop, first[row], first[row + 1]], dim=1)
    return graph.cache["chunks"]


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run ``kernel`` on the device of its first argument, with every tensor contiguous."""
    if all(grid):
        dense = [value.contiguous() if isinstance(value, Tensor) else value for value in arguments]
        with torch.cuda.device_of(dense[0]):
            kernel[grid](*dense, **constants)
