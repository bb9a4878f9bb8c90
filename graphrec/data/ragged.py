"""Rows of numbers that differ in length."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


def offsets(lengths: Tensor) -> Tensor:
    """Where each of the rows with these ``lengths`` starts, and where the last one ends."""
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


def spans(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The offsets of the ranges ``[start, start + length)`` laid end to end, and their members."""
    ptr = offsets(lengths)
    shift = (starts - ptr[:-1]).repeat_interleave(lengths)
    return ptr, shift + torch.arange(len(shift), device=shift.device)


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row ``r`` is ``values[ptr[r]:ptr[r + 1]]``. Both tensors are ``int64``."""

    ptr: Tensor
    values: Tensor

    @classmethod
    def from_pairs(cls, rows: Tensor, values: Tensor, num_rows: int) -> "Ragged":
        """Group ``values`` by ``rows``, keeping their order within a row."""
        order = rows.argsort(stable=True)
        return cls(offsets(torch.bincount(rows, minlength=num_rows)), values[order].long())

    @classmethod
    def from_lists(cls, lists: list[list[int]]) -> "Ragged":
        """One row for each list."""
        lengths = torch.tensor([len(row) for row in lists], dtype=torch.long)
        values = torch.tensor([value for row in lists for value in row], dtype=torch.long)
        return cls(offsets(lengths), values)

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def lengths(self) -> Tensor:
        """The length of each row."""
        return self.ptr.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each value."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.values))

    def select(self, index: Tensor) -> "Ragged":
        """The rows ``index``, in that order."""
        ptr, positions = spans(self.ptr[index], self.lengths[index])
        return Ragged(ptr, self.values[positions])

    def between(self, start: int, stop: int) -> "Ragged":
        """Rows ``start`` to ``stop``, without a copy of the values."""
        ptr = self.ptr[start : stop + 1]
        first, last = int(ptr[0]), int(ptr[-1])
        return Ragged(ptr - first, self.values[first:last])

    def where(self, kept: Tensor) -> "Ragged":
        """The same rows, with the values in the mask ``kept``."""
        return Ragged(offsets(kept.long())[self.ptr], self.values[kept])

    def tail(self, length: int) -> "Ragged":
        """The last ``length`` values of each row."""
        lengths = self.lengths.clamp(max=length)
        ptr, positions = spans(self.ptr[1:] - lengths, lengths)
        return Ragged(ptr, self.values[positions])

    def distinct(self) -> "Ragged":
        """Each row sorted, without repeats."""
        width = int(self.values.max()) + 1 if len(self.values) else 1
        keys = (self.rows * width + self.values).unique()
        return Ragged(offsets(torch.bincount(keys // width, minlength=len(self))), keys % width)

    def beside(self, other: "Ragged | None") -> "Ragged":
        """The values of both, row by row."""
        if other is None:
            return self
        order = torch.cat([self.rows, other.rows]).argsort(stable=True)
        return Ragged(self.ptr + other.ptr, torch.cat([self.values, other.values])[order])

    def to(self, device: torch.device | str) -> "Ragged":
        """The same rows on ``device``."""
        ptr = self.ptr.to(device)
        return self if ptr is self.ptr else Ragged(ptr, self.values.to(device))
