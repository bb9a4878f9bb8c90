"""The models that ``auto`` may try, with estimates of what they cost on this log and machine."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.models import EASE, MF, AttentiveGCN, ChebyCF, Model, TransitionGraph
from graphrec.models.closed_form.filters import SVD_ITERATIONS
from graphrec.models.closed_form.linear import typical_degree
from graphrec.models.objective import Recipe
from graphrec.models.sequential.sasrec import SASRec
from graphrec.models.sparse import Sparse

#: Conjugate-gradient steps that an iterative solver typically takes.
SOLVER_STEPS = 12
#: Counting one transition, which one core of the processor does whatever the device.
PAIR_SECONDS = 1.2e-7
#: Candidates that a sampled softmax scores, roughly.
SAMPLED_ITEMS = 8192

Grid = dict[str, Sequence[Any]]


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


def _seconds(work: Callable[[], Tensor]) -> float:
    times = []
    for _ in range(3):  # The first may compile.
        start = time.perf_counter()
        work()[0, 0].item()  # Reading a number waits for the device.
        times.append(time.perf_counter() - start)
    return sum(times[1:]) / 2


@dataclass(frozen=True)
class Candidate:
    """A model and its estimated costs in seconds.

    Attributes:
        grid: What to tune: the model's settings, and the ``temperature`` and ``kappa`` of its loss.
        solve: The part of a fit that no time limit shortens.
        person: Scoring all items for one person.
        recipe: The default training, or ``None`` for a closed-form model.
        train: All of that training.
        least: The least share of that training with which the model is worth trying.
    """

    model: Model
    grid: Grid
    solve: float
    person: float
    recipe: Recipe | None = None
    train: float = 0.0
    least: float = 1.0


class Family(NamedTuple):
    """Forms of one model, best first, and the share of the budget that one of them may take."""

    forms: list[Candidate]
    share: float


def families(data: Feedback, next_item: bool, speed: Speed) -> list[Family]:
    """What to try, in order: closed forms first, then trained models with the time that is left."""
    costs = _Costs(data, speed)
    if next_item:
        grid: Grid = {"recency": [0.2, 0.4, 0.6, 0.8, 0.9]}
        return [
            Family([*costs.transitions(grid | {"backward": [0.0, 0.5, 1.0]})], 0.2),
            Family([*costs.filters()], 0.08),
            Family([*costs.sequences()], 1),
        ]
    # For top-n lists, times still say which of a user's items belong together.
    grid = {"recency": [0.9, 0.999, 0.9999], "backward": [1.0]}
    return [
        Family([*costs.autoencoders()], 0.15),
        Family([*costs.filters()], 0.12),
        *([Family([*costs.transitions(grid)], 0.08)] if data.timed else []),
        Family([*costs.graphs(MF, 1, (256, 128, 64))], 0.8),
        Family([*costs.graphs(AttentiveGCN, 2, (256,))], 1),
    ]


class _Costs:
    """The forms of each model for ``data``. The estimates count operations, to a factor of two."""

    def __init__(self, data: Feedback, speed: Speed) -> None:
        self.data, self.flop, self.hop = data, speed.flop, speed.hop
        self.users, self.items = data.num_users, data.num_items
        self.side, self.rows = min(self.users, self.items), len(data.histories.values)
        # A pass over numbers in memory goes at about a hundredth of the speed of a dense product.
        self.touch = 100 * speed.flop
        self.listing = 4 * self.items * self.touch

    def autoencoders(self) -> Iterator[Candidate]:
        grid: Grid = {"l2": self._ridges(8)}
        solve = 1.3 * self.side**3 * self.flop + self.side * self.hop
        person = self.rows / self.users * self.items * self.touch / 2
        if self.users < self.items:
            person = 2 * self.hop + 2 * self.side**2 * self.flop
        yield Candidate(EASE(), grid, solve, person + self.listing)
        person = SOLVER_STEPS * self.hop
        yield Candidate(EASE(solver="iterative"), grid, 300 * person, person + self.listing)

    def filters(self) -> Iterator[Candidate]:
        grid: Grid = {
            "flatness": [0.7, 1.0, 1.5, 4.0, 12.0],
            "beta": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
            "alpha": [0.0, 0.1, 0.25, 0.5, 1.0],
        }
        usual = ChebyCF().rank_for(self.data)
        for order, rank in ((8, usual), (8, usual // 4), (4, usual // 4), (2, usual // 16)):
            ranks = {"rank": [max(int(rank * factor), 1) for factor in (0.25, 0.5, 1, 2, 4)]}
            person = order * self.hop + 2 * rank * self.items * self.flop + self.listing
            yield Candidate(ChebyCF(order), grid | ranks, self._svd(rank, SVD_ITERATIONS), person)
        yield Candidate(ChebyCF(2, rank=0), {"beta": grid["beta"]}, 0, self.hop + self.listing)

    def transitions(self, grid: Grid) -> Iterator[Candidate]:
        grid = grid | {"decay": [0.3, 0.6, 0.85, 0.95, 0.99], "l2": self._ridges(30)}
        count = PAIR_SECONDS * TransitionGraph().window * self.rows
        solve = count + 1.3 * self.items**3 * self.flop + 6 * self.items * self.hop
        person = 10 * self.listing
        yield Candidate(TransitionGraph(solver="dense"), grid, solve, person)
        person = (SOLVER_STEPS + 4) * self.hop + self.listing
        yield Candidate(TransitionGraph(solver="iterative"), grid, count, person)
        yield Candidate(TransitionGraph(solver="sparse"), grid, count, 2 * self.listing)
        near = TransitionGraph(window=3, solver="sparse")
        yield Candidate(near, grid, PAIR_SECONDS * near.window * self.rows, 2 * self.listing)

    def graphs(
        self, kind: Callable[..., Model], levels: int, dims: Sequence[int]
    ) -> Iterator[Candidate]:
        # Only the narrowest form, or its sampled one, is worth having with part of its training.
        forms: list[tuple[int, bool | None, float]] = [(dim, None, 1.0) for dim in dims]
        if levels == 1:
            forms += [(dims[-1], None, 0.3), (dims[-1], True, 0.05)]
        for dim, large, least in forms:
            model = kind(dim=dim)
            recipe = model.recipe(self.data, None, large)
            assert recipe is not None
            batch = min(recipe.batch_size, self.users)
            step = self._softmax(batch, dim, recipe.large)
            nodes = 40 * batch if recipe.large else self.users + self.items
            step = (
                levels * (step + 16 * nodes * dim * self.touch) + (levels - 1) * 6 * dim * self.hop
            )
            train = recipe.epochs * math.ceil(self.users / batch) * step
            loss: Any = recipe.loss
            grid: Grid = {
                "temperature": [round(loss.temperature * 1.35**n, 3) for n in range(-2, 3)],
                "kappa": [round(loss.kappa + 0.1 * n, 2) for n in range(-2, 3)],
            }
            person = 2 * levels * dim * self.items * self.flop + self.listing
            yield Candidate(model, grid, self._svd(dim, 4), person, recipe, train, least)

    def sequences(self) -> Iterator[Candidate]:
        grid: Grid = {"skip": [0.0, 0.3], "dropout": [0.1, 0.3, 0.5, 0.6, 0.7]}
        for dim, large, least in (
            (256, None, 1),
            (128, None, 0.7),
            (64, None, 0.2),
            (64, True, 0.03),
        ):
            model = SASRec(dim=dim)
            recipe = model.recipe(self.data, None, large)
            assert recipe is not None
            encode = 48 * dim**2 * self.flop + 40 * dim * self.touch
            train = recipe.epochs * (
                self._softmax(self.rows, dim, recipe.large) + 3 * self.rows * encode
            )
            person = min(self.rows / self.users, 50) * encode + 2 * dim * self.items * self.flop
            yield Candidate(model, grid, 0, person + self.listing, recipe, train, least)

    def _ridges(self, multiple: float) -> list[float]:
        return [float(f"{multiple * typical_degree(self.data) * 2**n:.2g}") for n in range(-4, 5)]

    def _svd(self, rank: int, iterations: int) -> float:
        width = 1.25 * rank + 16
        return (iterations + 2) * width * (self.hop + 4 * width * self.side * self.flop)

    def _softmax(self, queries: int, dim: int, sampled: bool) -> float:
        items = min(self.items, SAMPLED_ITEMS) if sampled else self.items
        return queries * items * (6 * dim * self.flop + self.touch)
