"""Grouping the edges of a graph by source, on the CPU."""

import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec.ops.cpu.compiler import kernel
from graphrec.ops.cpu.threads import run


@kernel
def _counting_sort(ptr: Array, col: Array, ends: Array, rows: Array, order: Array) -> None:
    for edge in range(len(col)):
        ends[col[edge] + 2] += 1
    for source in range(2, len(ends)):
        ends[source] += ends[source - 1]
    # Each source's cursor moves from its start to its end, which is the next one's start.
    for row in range(len(ptr) - 1):
        for edge in range(ptr[row], ptr[row + 1]):
            place = ends[col[edge] + 1]
            ends[col[edge] + 1] = place + 1
            rows[place], order[place] = row, edge


def transpose(ptr: Tensor, col: Tensor, num_sources: int) -> tuple[Tensor, Tensor, Tensor]:
    """The ``ptr`` and ``col`` of the transposed graph, and the position of each of its edges."""
    ends = torch.zeros(num_sources + 2, dtype=torch.long)
    rows, order = ends.new_empty(len(col)), ends.new_empty(len(col))
    run(_counting_sort, [()], ptr, col, ends, rows, order)
    return ends[:-1], rows, order
