"""The sparse structure that the graph kernels work on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from graphrec.data.ragged import spans

T = TypeVar("T")


class derived(cached_property[T]):
    """A cached property without Python 3.11's lock, which ``torch.compile`` cannot trace."""

    def __get__(self, instance: Any, owner: type | None = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value = self.func(instance)
        object.__setattr__(instance, self.func.__name__, value)
        return value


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

    def __post_init__(self) -> None:
        # Kernels read wherever the structure points. On other devices, a check would have to wait.
        if not self.col.is_cpu or torch.compiler.is_compiling():
            return
        ptr, col = self.ptr.numpy(), self.col.numpy()
        if ptr[0] != 0 or ptr[-1] != len(col) or (ptr[1:] < ptr[:-1]).any():
            raise ValueError(f"ptr must rise from 0 to the number of edges, {len(col)}")
        if len(col) and not 0 <= col.min() <= col.max() < self.num_sources:
            raise ValueError(f"col must hold numbers of sources, from 0 to {self.num_sources - 1}")

    @property
    def num_rows(self) -> int:
        return len(self.ptr) - 1

    @derived
    def lengths(self) -> Tensor:
        """The number of edges in each row."""
        return self.ptr.diff()

    @derived
    def row(self) -> Tensor:
        """The row of each edge."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.col))

    @derived
    def transposed(self) -> tuple["Adjacency", Tensor]:
        """The same edges grouped by source, and the position here of each edge there."""
        if self.col.is_cpu:
            from graphrec.ops.cpu.sorting import transpose

            ptr, col, order = transpose(self.ptr, self.col, self.num_sources)
        else:
            sources, order = self.col.sort(stable=True)
            # Unlike counting the edges of each source, a search does not wait for the device.
            every = torch.arange(self.num_sources + 1, device=sources.device)
            ptr, col = torch.searchsorted(sources, every), self.row[order]
        return Adjacency(ptr, col, self.num_rows), order

    def select(self, rows: Tensor) -> tuple["Adjacency", Tensor]:
        """Only ``rows``, in that order, and the position here of each edge there."""
        ptr, edges = spans(self.ptr[rows], self.lengths[rows])
        return Adjacency(ptr, self.col.index_select(0, edges), self.num_sources), edges
