"""Next items from the graph of what followed what."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.clock import Duration
from graphrec.data.events import product
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.base import Space
from graphrec.models.closed_form import successors
from graphrec.models.closed_form.linear import RIDGES, LinearModel, are_few, typical_degree
from graphrec.models.closed_form.ridge import IterativeRidge, inverse_bytes, ridge_inverse
from graphrec.models.cost import SOLVER_STEPS, Cost, Speed
from graphrec.models.objective import Recipe
from graphrec.models.sequential.sequences import ages
from graphrec.models.sparse import Sparse, StoredSparse

#: The largest catalogue for which ``solver="auto"`` is dense: 256 MiB.
DENSE_ITEMS = 8192
#: The longest log for which it is iterative, where each person costs passes over the log.
ITERATIVE_ROWS = 1_000_000
#: Successors that each item keeps under the sparse solver.
NEIGHBOURS = 256
#: Items of a history whose weight has fallen below this are left out.
NEGLIGIBLE = 1e-6
#: Counting one transition, which the processor does whatever the device.
PAIR_SECONDS = 2e-8


class TransitionGraph(LinearModel):
    r"""A ridge regression from the latest items to the next one.

    .. math::
        T_{ab} = \sum \gamma^{\text{gap} - 1}, \quad
        W = (R^\top R + \lambda I)^{-1} (T + \mu T^\top), \quad
        s = \sum_{a \in \text{history}} \rho^{\text{age}(a)} W_a

    The first sum is over each time that a user had :math:`a` and then, ``gap`` places later,
    :math:`b`. The latest item has age 0.

    Args:
        l2: :math:`\lambda`. By default, :math:`30 \cdot \text{pairs} / \sqrt{\text{users} \cdot
            \text{items}}`.
        window: The largest gap.
        decay: :math:`\gamma`.
        backward: :math:`\mu`.
        recency: :math:`\rho`.
        solver: ``"dense"`` stores :math:`W`, in :math:`4 \cdot \text{items}^2` bytes.
            ``"iterative"`` gives the same scores without it, but solves for each person.
            ``"sparse"`` keeps the diagonal of :math:`R^\top R` and each item's 256 strongest
            successors, which is fastest and a little less accurate. ``"auto"`` is dense up to
            8,192 items, then iterative up to a million rows, then sparse.
        half_life: As in :class:`EASE`. A transition is as old as its later row.
    """

    needs_time = True
    scoring_settings = frozenset({"recency"})

    dense: Tensor

    def __init__(
        self,
        l2: float | None = None,
        window: int = 14,
        decay: float = 0.85,
        backward: float = 0.5,
        recency: float = 0.6,
        solver: str = "auto",
        half_life: Duration | None = None,
    ) -> None:
        super().__init__(half_life)
        self.l2 = None if l2 is None else checks.positive("l2", l2)
        self.window = checks.whole("window", window)
        self.decay = checks.within("decay", decay, 0, 1)
        self.backward = checks.within("backward", backward)
        self.recency = checks.within("recency", checks.positive("recency", recency), 0, 1)
        self.solver = checks.one_of("solver", solver, "auto", "dense", "iterative", "sparse")

    def solver_for(self, data: Feedback) -> str:
        """``solver``, or what ``"auto"`` stands for on ``data``."""
        if self.solver != "auto":
            return self.solver
        if data.num_items <= DENSE_ITEMS:
            return "dense"
        return "iterative" if len(data.histories.values) <= ITERATIVE_ROWS else "sparse"

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        pairs = int((data.histories.lengths * data.histories.lengths.clamp(max=self.window)).sum())
        width = NEIGHBOURS if self.solver_for(data) == "sparse" else data.num_items
        sparse = 40 * min(pairs, data.num_items * width) + 100 * len(data.histories.values)
        if self.solver_for(data) == "dense":
            return sparse + inverse_bytes(data.num_items), "use solver='iterative' or 'sparse'"
        return sparse, "lower window"

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        count, items = PAIR_SECONDS * self.window * len(data.histories.values), data.num_items
        solver, listing = self.solver_for(data), speed.listing(data)
        if solver == "dense":
            return Cost(count + 1.3 * items**3 * speed.flop + 6 * items * speed.hop, 10 * listing)
        solving = (SOLVER_STEPS + 4) * speed.hop if solver == "iterative" else listing
        return Cost(count, solving + listing)

    def space(self) -> Space:
        return {
            "recency": (0.2, 0.4, 0.6, 0.8, 0.9, 0.999, 0.9999),
            "backward": (0.0, 0.5, 1.0),
            "decay": (0.3, 0.6, 0.85, 0.95, 0.99),
            "l2": RIDGES,
        }

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.register_buffer("dense", torch.empty(0, 0))
        self.transitions = StoredSparse(sizes.num_items)
        self.iterative = IterativeRidge(sizes.num_items)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        log = Sparse.of(data.seen, data.num_items, data.strengths(self.half_life).sqrt())
        l2 = self.l2 or 30 * typical_degree(data, self.half_life)
        solver = self.solver_for(data)
        counts = self._count(data, NEIGHBOURS if solver == "sparse" else data.num_items)
        if solver == "dense":
            self.dense, transposed = (
                ridge_inverse(log.T, l2),
                Sparse.from_scipy(counts.T.tocsr(), data.device),
            )
            for rows in self.dense.split(log.block):
                rows.copy_((transposed @ rows.T).T)
        elif solver == "iterative":
            self.transitions.store(Sparse.from_scipy(counts, data.device))
            self.iterative.start(log, l2)
        else:
            scale = 1 / (data.lately(self.half_life) + l2)
            strongest = Sparse.from_scipy(counts, data.device)
            self.transitions.store(strongest.scaled(scale, torch.ones_like(scale)))

    def history(self, query: Query) -> Sparse:
        events, length = query.histories, math.ceil(math.log(NEGLIGIBLE, self.recency))
        latest = events.tail(length)
        weights = self.recency ** ages(latest).float()
        if (own := product(events.fading(self.half_life), events.row_strengths())) is not None:
            weights *= own[ages(events) < length]
        return Sparse.of(latest, self.num_items, weights)

    def spread(self, history: Sparse) -> Tensor:
        transitions = self.transitions.matrix
        if self.dense.numel():
            return history @ self.dense
        if self.iterative.steps:
            return history.through(lambda x: transitions.T @ self.iterative(x))
        return history.times_sparse(transitions)

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        if self.dense.numel():
            return history.times_at(self.dense, candidates.rows, candidates.values)
        reached = NEIGHBOURS * len(history.weight)
        if self.iterative.steps or not are_few(reached, history.shape):
            return super().spread_at(history, candidates)
        return history.times(self.transitions.matrix).at(candidates)

    def column(self, item: Sparse) -> Tensor:
        if self.dense.numel():
            return self.dense[:, item.graph.col[0]]
        column = self.transitions.matrix @ item.columns(0, 1)
        return (self.iterative(column) if self.iterative.steps else column)[:, 0]

    def _count(self, data: Feedback, keep: int) -> Any:
        """``T + μ Tᵀ``, with the ``keep`` largest of each row."""
        histories = data.histories.to("cpu")
        fresh = np.ones(len(histories.values), np.float32)
        if self.half_life is not None:
            fresh = histories.decay(histories.span("half_life", self.half_life)).numpy()
        if (strengths := histories.row_strengths()) is not None:
            fresh = fresh * strengths.numpy()
        gaps = self.decay ** np.arange(min(self.window, int(histories.lengths.max())))
        return successors.count(histories, fresh, gaps, self.backward, data.num_items, keep)
