"""Sparse matrices whose products run on the graph kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphrec import ops
from graphrec.data.ragged import Ragged, offsets, spans

#: Columns of a dense operand that are worked on at a time, so that they stay in the cache.
CPU_COLUMNS, GPU_COLUMNS = 64, 256


@dataclass(frozen=True, eq=False)
class Sparse:
    """The matrix with ``weight[e]`` at edge ``e`` of ``graph``. Repeated edges add up."""

    graph: ops.Adjacency
    weight: Tensor

    @classmethod
    def of(cls, rows: Ragged, num_columns: int, weight: Tensor | None = None) -> "Sparse":
        """The matrix with ``weight`` (by default, ones) in the columns that ``rows`` list."""
        if weight is None:
            weight = torch.ones_like(rows.values, dtype=torch.float32)
        return cls(ops.Adjacency(rows.ptr, rows.values, num_columns), weight)

    @classmethod
    def from_scipy(cls, matrix: Any, device: torch.device) -> "Sparse":
        """A CSR ``matrix``, in float32 on ``device``."""
        ptr, col = (torch.from_numpy(x.astype(np.int64)) for x in (matrix.indptr, matrix.indices))
        weight = torch.from_numpy(matrix.data).to(device, torch.float32)
        return cls.of(Ragged(ptr, col).to(device), matrix.shape[1], weight)

    @property
    def shape(self) -> tuple[int, int]:
        return self.graph.num_rows, self.graph.num_sources

    @cached_property
    def T(self) -> "Sparse":
        """The transpose."""
        graph, order = self.graph.transposed
        return Sparse(graph, self.weight[order])

    @property
    def block(self) -> int:
        """How many columns to take at a time through a long chain of products."""
        return CPU_COLUMNS if self.weight.is_cpu else GPU_COLUMNS

    def __matmul__(self, dense: Tensor) -> Tensor:
        return ops.weighted_sum(self.graph, self.weight, dense.contiguous())

    def times_sparse(self, other: "Sparse") -> Tensor:
        """``self @ other``, dense, at a cost that follows the entries that meet."""
        product = self.weight.new_zeros(self.shape[0], other.shape[1])
        if product.is_cpu and ops.is_fused(product):
            from graphrec.ops.cpu.sparse import add_product

            return add_product(self.graph, self.weight, other.graph, other.weight, product)
        return self.times(other).add_to(product)

    def times(self, other: "Sparse") -> "Sparse":
        """``self @ other``, with an edge for each two entries that meet."""
        met, edges = other.graph.select(self.graph.col)
        graph = ops.Adjacency(met.ptr[self.graph.ptr], met.col, other.shape[1])
        return Sparse(graph, self.weight[met.row] * other.weight[edges])

    def at(self, entries: Ragged) -> Tensor:
        """The values in the columns that ``entries`` lists for each row, flat."""
        graph, width = self.graph, self.shape[1]
        keys, places = (entries.rows * width + entries.values).unique(return_inverse=True)
        own = graph.row * width + graph.col
        found = torch.searchsorted(keys, own)
        keys = F.pad(keys, (0, 1), value=-1)
        sums = self.weight.new_zeros(len(keys))
        return sums.index_add_(0, found, self.weight * (keys[found] == own))[places]

    def times_at(self, dense: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """``(self @ dense)[rows, columns]`` on the CPU, at a cost that follows those entries."""
        from graphrec.ops.cpu.pairs import sparse_dots

        return sparse_dots(self.graph, self.weight, dense, rows, columns)

    def across(
        self, bridge: "Sparse", entries: Ragged, middle: Callable[[Tensor], Tensor] = lambda x: x
    ) -> Tensor:
        """``self @ bridge @ M @ bridge.T`` at ``entries``, where ``middle(x)`` is ``M @ x``."""
        parts = []
        for start in range(0, self.shape[0], self.block):
            own = entries.between(start, start + self.block)
            reached = self.select(torch.arange(start, start + len(own))).times_sparse(bridge)
            parts.append(bridge.times_at(middle(reached.T), own.values, own.rows))
        return torch.cat(parts)

    def select(self, rows: Tensor) -> "Sparse":
        """The matrix of these ``rows``; -1 is an empty one."""
        graph = self.graph
        ptr, edges = spans(graph.ptr[rows], graph.lengths[rows] * (rows >= 0))
        return Sparse(ops.Adjacency(ptr, graph.col[edges], self.shape[1]), self.weight[edges])

    def add_to(self, dense: Tensor) -> Tensor:
        """``dense + self``, in place."""
        return dense.index_put_((self.graph.row, self.graph.col), self.weight, accumulate=True)

    def scaled(self, rows: Tensor, columns: Tensor) -> "Sparse":
        """``diag(rows) @ self @ diag(columns)``."""
        graph = self.graph
        return Sparse(graph, self.weight * rows[graph.row] * columns[graph.col])

    def renumbered(self, places: Tensor, width: int) -> "Sparse":
        """The matrix with each column moved to its place, and without those whose place is -1."""
        col = places[self.graph.col]
        kept = col >= 0
        graph = ops.Adjacency(offsets(kept.long())[self.graph.ptr], col[kept], width)
        return Sparse(graph, self.weight[kept])

    def normalised(self) -> "Sparse":
        """Each entry divided by the root of the sums of its row and of its column."""
        rows = self.weight.new_zeros(self.shape[0]).index_add_(0, self.graph.row, self.weight)
        return self.scaled(rows.rsqrt(), self.column_sums().rsqrt())

    def column_sums(self) -> Tensor:
        """``[columns]``."""
        return self.weight.new_zeros(self.shape[1]).index_add_(0, self.graph.col, self.weight)

    def columns(self, start: int, stop: int) -> Tensor:
        """Rows ``start`` to ``stop`` as the columns of a dense matrix."""
        graph = self.graph
        stop = min(stop, graph.num_rows)
        edges = slice(int(graph.ptr[start]), int(graph.ptr[stop]))
        dense = self.weight.new_zeros(graph.num_sources, stop - start)
        places = graph.col[edges] * (stop - start) + (graph.row[edges] - start)
        dense.view(-1).index_add_(0, places, self.weight[edges])
        return dense

    def through(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """``function(self.T).T``, for a ``function`` that maps each column to one of its size."""
        result = self.weight.new_empty(self.shape)
        for start in range(0, self.shape[0], self.block):
            x = self.columns(start, start + self.block)
            count = x.shape[1]
            # Kernels are fastest at powers of two, and a GPU compiles one for each width.
            if spare := 2 ** (count - 1).bit_length() - count:
                x = F.pad(x, (0, spare))
            result[start : start + count] = function(x)[:, :count].T
        return result

    def gram(self) -> Tensor:
        """``self @ self.T``, dense."""
        size = self.shape[0]
        gram = self.weight.new_empty(size, size)
        for start in range(0, size, self.block):
            gram[:, start : start + self.block] = self @ self.columns(start, start + self.block)
        return gram


class StoredSparse(nn.Module):
    """A sparse matrix in buffers, so that it is saved and moved with its model."""

    ptr: Tensor
    col: Tensor
    weight: Tensor

    def __init__(self, num_columns: int) -> None:
        super().__init__()
        self.num_columns = num_columns
        self.register_buffer("ptr", torch.zeros(1, dtype=torch.long))
        self.register_buffer("col", torch.empty(0, dtype=torch.long))
        self.register_buffer("weight", torch.empty(0))
        self._matrix: Sparse | None = None

    def store(self, matrix: Sparse) -> None:
        """Keep a copy of ``matrix``: a saved model's tensors may not share memory."""
        self.ptr, self.col = matrix.graph.ptr.clone(), matrix.graph.col.clone()
        self.weight = matrix.weight.clone()

    @property
    def matrix(self) -> Sparse:
        """The same object until the buffers are replaced, so that its transpose is kept."""
        if self._matrix is None or self._matrix.weight is not self.weight:
            self._matrix = Sparse(ops.Adjacency(self.ptr, self.col, self.num_columns), self.weight)
        return self._matrix
