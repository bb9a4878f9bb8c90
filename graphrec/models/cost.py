"""What a model's work costs on this machine. Estimates count operations, to a factor of two."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.models.sparse import Sparse

#: Conjugate-gradient steps that an iterative solver typically takes.
SOLVER_STEPS = 12


class Cost(NamedTuple):
    """Seconds for a model on a log.

    Attributes:
        solve: The part of a fit that no time limit shortens.
        person: Listing the best of all items for one person.
        train: The whole of the training that the recipe plans.
    """

    solve: float
    person: float
    train: float = 0.0


class Speed(NamedTuple):
    """Seconds for one dense floating-point operation, and for one history times ``RᵀR``."""

    flop: float
    hop: float

    @classmethod
    def measure(cls, data: Feedback) -> "Speed":
        """Time both on the device of ``data``. A long log is timed on its first users."""
        seen = data.seen
        users = int(torch.searchsorted(seen.ptr, 500_000).clamp(1, len(seen)))
        log = Sparse.of(seen.between(0, users), data.num_items)
        size, columns = (768, 64) if data.device.type == "cpu" else (4096, 256)
        square, x = log.weight.new_ones(size, size), log.weight.new_ones(data.num_items, columns)
        flop = _seconds(lambda: ops.linear(square, square)) / (2 * size**3)
        hop = _seconds(lambda: (log.T @ (log @ x)).add_(x).add_(x)) / columns
        return cls(flop, hop * len(seen.values) / len(log.weight))

    @property
    def touch(self) -> float:
        """A pass over a number in memory goes at about a hundredth of a dense product's speed."""
        return 100 * self.flop

    def listing(self, data: Feedback) -> float:
        """Writing one person's scores, and finding the best."""
        return 4 * data.num_items * self.touch

    def svd(self, data: Feedback, rank: int, iterations: int) -> float:
        """The top singular vectors of the log."""
        width, side = 1.25 * rank + 16, min(data.num_users, data.num_items)
        return (iterations + 2) * width * (self.hop + 4 * width * side * self.flop)

    def softmax(self, data: Feedback, queries: int, dim: int, draws: int) -> float:
        """A softmax over the catalogue or over each group's ``draws``, with its gradients."""
        # Drawing costs about half as much again.
        items = 1.5 * draws if draws else data.num_items
        return queries * items * (6 * dim * self.flop + self.touch)


def _seconds(work: Callable[[], Tensor]) -> float:
    times = []
    for _ in range(3):  # The first may compile.
        start = time.perf_counter()
        work()[0, 0].item()  # Reading a number waits for the device.
        times.append(time.perf_counter() - start)
    return sum(times[1:]) / 2
