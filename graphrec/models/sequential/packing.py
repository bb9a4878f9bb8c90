"""Laying sequences end to end, so that next to no work is spent on padding.

A packed batch is two tensors ``[rows, width]``: ``items``, and each slot's ``age``, the number of
later items in its sequence. A sequence ends where the age is 0 and never crosses a row. A spare
slot is a sequence of one item that nothing reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphrec.data.ragged import Ragged, offsets
from graphrec.models.sequential.sequences import ages, places
from graphrec.ops.cpu.compiler import cached

#: oneDNN compiles code for each new shape of product, so training keeps to a few.
GRAIN = 64


def visible(age: Tensor, causal: bool) -> Tensor:
    """``bool [rows, width, width]``: the slots of its row that each slot may read."""
    ends = age + torch.arange(age.shape[1], device=age.device)
    same_sequence = ends[:, :, None] == ends[:, None, :]
    return same_sequence.tril() if causal else same_sequence


@dataclass(frozen=True, eq=False)
class Steps:
    """Examples dealt into batches. Many batches are packed at once, which is nearly free.

    Attributes:
        step: The batch of each example, ascending.
        count: The number of batches.
        mine: Whether each example is in this worker's shard.
        padded: Whether all batches get the same round shapes, which CUDA graphs need.
        grain: Otherwise, long columns are padded to a multiple of this.
    """

    step: Tensor
    count: int
    mine: Tensor
    padded: bool = False
    grain: int = 1

    @classmethod
    def of(cls, sizes: Tensor, shard: slice, device: torch.device, padded: bool) -> "Steps":
        """Batches of ``sizes`` examples, of which this worker keeps the part ``shard``."""
        counts = sizes.tolist()
        kept = {size: np.zeros(size, bool) for size in set(counts)}
        for mask in kept.values():
            mask[shard] = True
        mine = torch.from_numpy(np.concatenate([kept[size] for size in counts]))
        step = torch.from_numpy(np.arange(len(counts)).repeat(counts))
        return cls(step.to(device), len(counts), mine.to(device), padded, GRAIN)

    def pack(
        self, own: Sequence[Ragged], shared: Sequence[Ragged] = ()
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Pack groups of sequences, each group with one row an example.

        Args:
            own: Groups of which a worker needs the sequences of its shard.
            shared: Groups of which every worker needs all sequences.

        Returns:
            ``items`` and ``age`` for each batch; and for each group, the slot of each of its
            values in the flattened batch.
        """
        groups = [*own, *shared]
        lengths = torch.stack([g.lengths * self.mine for g in own] + [g.lengths for g in shared])
        width = max(int(lengths.max()), 1)
        if self.padded:
            width += -width % 8
        layout, rows = _lay_out(lengths.cpu().numpy(), self.step.cpu().numpy(), self.count, width)
        starts = torch.from_numpy(layout).to(lengths.device)
        height = _round_up(int(rows.max())) if self.padded else int(rows.max())

        # The last cell takes the values of other workers' sequences.
        size, shape = self.count * height * width, (self.count, height, width)
        tokens = lengths.new_zeros(size + 1, *groups[0].values.shape[1:])
        later = lengths.new_zeros(size + 1)
        slots = []
        for group, start, length in zip(groups, starts, lengths, strict=True):
            slots.append(start[group.rows] + places(group))
            cell = self.step[group.rows] * (height * width) + slots[-1]
            cell = cell.masked_fill(length[group.rows] == 0, size)
            tokens[cell], later[cell] = group.values, ages(group)
        items, age = (list(cells[:-1].unflatten(0, shape)) for cells in (tokens, later))
        if not self.padded:
            items = [grid[:used] for grid, used in zip(items, rows, strict=True)]
            age = [grid[:used] for grid, used in zip(age, rows, strict=True)]
        return items, age, slots

    def deal(
        self, examples: Tensor, *columns: Tensor, shared: bool = False
    ) -> list[Sequence[Tensor]]:
        """Cut each column into batches, padded with zeros if at all.

        Args:
            examples: The example that each row of the columns belongs to, ascending.
            shared: Whether to keep the rows of other workers' examples too.
        """
        if not shared:
            kept = self.mine[examples].nonzero()[:, 0]
            examples, columns = examples[kept], tuple(column[kept] for column in columns)
        step = self.step[examples]
        counts = self._counts(step)
        if self.padded:
            sizes = torch.full_like(counts, _round_up(int(counts.max())))
        else:
            sizes = counts + (-counts % self.grain) * (counts > 8 * self.grain)
        shifts, lengths = offsets(sizes - counts), sizes.tolist()
        place = torch.arange(len(step), device=step.device) + shifts[step]
        return [
            column.new_zeros(sum(lengths), *column.shape[1:])
            .index_copy_(0, place, column)
            .split(lengths)
            for column in columns
        ]

    def shares(self, examples: Tensor) -> Tensor:
        """Equal weights for rows that belong to ``examples``, which sum to 1 in each batch."""
        step = self.step[examples]
        return 1 / self._counts(step)[step]

    def _counts(self, step: Tensor) -> Tensor:
        return torch.searchsorted(step, torch.arange(self.count + 1, device=step.device)).diff()


def _round_up(size: int) -> int:
    """The next of 1, ... 8, 10, 12, 14, 16, 20, 24, ...: few sizes, at most a quarter too large."""
    grain = 1 << max(size.bit_length() - 3, 0)
    return max(size + -size % grain, 1)


@cached
def _lay_out(
    lengths: np.ndarray, step: np.ndarray, count: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fill row after row with the longest sequence that still fits, in time linear in the slots.

    Returns the first slot of each sequence, shaped like ``lengths``, and each batch's rows.
    """
    # A stack of the sequences of each batch and length, as linked lists.
    top = np.full((count, width + 1), -1)
    beneath = np.empty(lengths.size, np.int64)
    for sequence, length in enumerate(lengths.ravel()):
        batch = step[sequence % len(step)]
        beneath[sequence], top[batch, length] = top[batch, length], sequence

    starts, rows = np.zeros(lengths.size, np.int64), np.zeros(count, np.int64)
    for batch in range(count):
        while True:
            free = length = width
            while length > 0:
                sequence = top[batch, length]
                if sequence < 0:
                    length -= 1
                    continue
                top[batch, length] = beneath[sequence]
                starts[sequence] = (rows[batch] + 1) * width - free
                free -= length
                length = min(length, free)
            if free == width:
                break
            rows[batch] += 1
    return starts.reshape(lengths.shape), np.maximum(rows, 1)
