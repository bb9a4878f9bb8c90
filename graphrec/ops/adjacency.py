"""The sparse structure that the graph kernels work on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from graphrec.data.ragged import offsets, spans


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Edges grouped by target (CSR): row ``r`` receives from ``col[ptr[r]:ptr[r + 1]]``.

    Whatever is derived from the structure is computed once and kept, so reuse the object.

    Attributes:
        ptr: ``int64 [rows + 1]``.
        col: ``int64 [edges]``, the source of each edge.
        num_sources: The number of source nodes.
        cache: Room for what layers and backends derive from the structure.
    """

    ptr: Tensor
    col: Tensor
    num_sources: int
    cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def num_rows(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def lengths(self) -> Tensor:
        """The number of edges in each row."""
        return self.ptr.diff()

    @cached_property
    def row(self) -> Tensor:
        """The row of each edge."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.col))

    @cached_property
    def transposed(self) -> tuple["Adjacency", Tensor]:
        """The same edges grouped by source, and the position here of each edge there."""
        order = self.col.argsort(stable=True)
        ptr = offsets(torch.bincount(self.col, minlength=self.num_sources))
        return Adjacency(ptr, self.row[order], self.num_rows), order

    def select(self, rows: Tensor) -> tuple["Adjacency", Tensor]:
        """Only ``rows``, in that order, and the position here of each edge there."""
        ptr, edges = spans(self.ptr[rows], self.lengths[rows])
        return Adjacency(ptr, self.col[edges], self.num_sources), edges
