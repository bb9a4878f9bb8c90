"""EASE: a linear autoencoder with a closed-form solution."""

import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.base import Space
from graphrec.models.closed_form.linear import RIDGES, LinearModel, typical_degree
from graphrec.models.closed_form.ridge import IterativeRidge, inverse_bytes, ridge_inverse
from graphrec.models.cost import SOLVER_STEPS, Cost, Speed
from graphrec.models.objective import Recipe
from graphrec.models.sparse import Sparse, StoredSparse


class EASE(LinearModel):
    r"""Each item regressed on all the others (`Steck <https://arxiv.org/abs/1905.03375>`__).

    .. math::
        P = (R^\top R + \lambda I)^{-1}, \quad W_{ij} = -P_{ij} / P_{jj}, \quad W_{jj} = 0,
        \quad s = r W

    With fewer users than items, the inverse is the smaller :math:`K = (R R^\top + \lambda I)^{-1}`,
    and :math:`\lambda P = I - R^\top K R`. So the exact solver takes :math:`4 n^2` bytes and
    :math:`n^3` operations, where :math:`n` is the smaller of the two numbers.

    Args:
        l2: :math:`\lambda`. By default, :math:`8 \cdot \text{pairs} / \sqrt{\text{users} \cdot
            \text{items}}`, and less where ``half_life`` makes the pairs lighter.
        solver: ``"exact"``, or ``"iterative"``, which stores only the log and fits at once, but
            solves for each person as it scores, and estimates :math:`P_{jj}`.
        half_life: The age at which a pair counts half: in :math:`R^\top R` as of now, and in a
            history as of its latest row.
        max_items: Keep only this many of the most popular items (lately, with ``half_life``), whose
            number is then :math:`n`. The others score 0 and add nothing.
    """

    inverse: Tensor
    diagonal: Tensor
    #: With ``max_items``: the items that are kept, and each item's place among them, or -1.
    head: Tensor
    places: Tensor

    def __init__(
        self,
        l2: float | None = None,
        solver: str = "exact",
        half_life: Duration | None = None,
        max_items: int | None = None,
    ) -> None:
        super().__init__(half_life)
        self.l2 = None if l2 is None else checks.positive("l2", l2)
        self.solver = checks.one_of("solver", solver, "exact", "iterative")
        self.max_items = None if max_items is None else checks.whole("max_items", max_items)

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        sparse = 80 * len(data.seen.values) + 2048 * (data.num_users + data.num_items)
        if self.solver == "iterative":
            return sparse, "keep fewer users and items, with log.k_core"
        advice = "set max_items, use EASE(solver='iterative') or ChebyCF, or use log.k_core"
        return sparse + inverse_bytes(self._side(data)), advice

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        if self.solver == "iterative":
            return Cost(
                300 * SOLVER_STEPS * speed.hop, SOLVER_STEPS * speed.hop + speed.listing(data)
            )
        side, width = self._side(data), self._width(data.num_items)
        person = len(data.histories.values) / data.num_users * width * speed.touch / 2
        if side < width:
            person = 2 * speed.hop + 2 * side**2 * speed.flop
        return Cost(1.3 * side**3 * speed.flop + side * speed.hop, person + speed.listing(data))

    def space(self) -> Space:
        return {"l2": RIDGES}

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.register_buffer("inverse", torch.empty(0, 0))
        self.register_buffer("diagonal", torch.empty(0))
        self.width = self._width(sizes.num_items)
        self.log, self.iterative = StoredSparse(self.width), IterativeRidge(self.width)
        if self.width < self.num_items:
            self.register_buffer("head", torch.empty(0, dtype=torch.long))
            self.register_buffer("places", torch.empty(0, dtype=torch.long))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        strengths = data.strengths(self.half_life)
        l2 = self.l2 or 8 * typical_degree(data, self.half_life)
        log = Sparse.of(data.seen, data.num_items, strengths.sqrt())
        if self.width < self.num_items:
            order = data.lately(self.half_life).argsort(descending=True, stable=True)
            self.head = order[: self.width].sort().values
            self.places = torch.full_like(order, -1)
            self.places[self.head] = torch.arange(self.width, device=order.device)
            log = self._narrowed(log)
        if self.solver == "iterative":
            self.iterative.start(log, l2)
            self.diagonal = self.iterative.diagonal()
        elif self._side(data) == self.width:
            self.inverse = ridge_inverse(log.T, l2)
            self.diagonal = self.inverse.diagonal().clone()
        else:
            # This form works with λP for P, as W is the same for any multiple.
            self.log.store(log)
            self.inverse = ridge_inverse(log, l2)
            self.diagonal = log.weight.new_ones(self.width)
            for start in range(0, data.num_users, log.block):
                part = log.T @ self.inverse[:, start : start + log.block]
                self.diagonal -= part.mul_(log.columns(start, start + log.block)).sum(1)

    def spread(self, history: Sparse) -> Tensor:
        history = self._narrowed(history)
        return self._widened(history.add_to(self._times_p(history).div_(-self.diagonal)))

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        if self.solver == "iterative":
            return super().spread_at(history, candidates)
        places = candidates.values
        places = places if self.width == self.num_items else self.places[places]
        history, wanted = self._narrowed(history), Ragged(candidates.ptr, places).where(places >= 0)
        own = history.at(wanted)
        if len(self.inverse) == self.width:
            product = history.times_at(self.inverse, wanted.rows, wanted.values)
        else:
            product = own - history.across(self.log.matrix.T, wanted, self._times_k)
        scores = own - product / self.diagonal[wanted.values]
        return own.new_zeros(len(places)).masked_scatter_(places >= 0, scores)

    def column(self, item: Sparse) -> Tensor:
        item = self._narrowed(item)
        scale = -self.diagonal[item.graph.col] if len(item.weight) else 1
        return self._widened(item.add_to(self._times_p(item).div_(scale)))[0]

    def _width(self, num_items: int) -> int:
        return min(self.max_items or num_items, num_items)

    def _side(self, data: Feedback) -> int:
        """The size of the inverse. That over items serves faster, so ``max_items`` asks for it."""
        return (
            self._width(data.num_items) if self.max_items else min(data.num_users, data.num_items)
        )

    def _narrowed(self, rows: Sparse) -> Sparse:
        return rows if self.width == self.num_items else rows.renumbered(self.places, self.width)

    def _widened(self, scores: Tensor) -> Tensor:
        if self.width == self.num_items:
            return scores
        return scores.new_zeros(len(scores), self.num_items).index_copy_(1, self.head, scores)

    def _times_p(self, rows: Sparse) -> Tensor:
        if self.solver == "iterative":
            return rows.through(self.iterative)
        if len(self.inverse) == self.width:
            return rows @ self.inverse
        log = self.log.matrix
        return rows.through(lambda x: x - log.T @ self._times_k(log @ x))

    def _times_k(self, overlaps: Tensor) -> Tensor:
        """``K @ overlaps``. One person overlaps with few users, and reads only their rows."""
        if overlaps.shape[1] > 1:
            return ops.linear(self.inverse, overlaps.T.contiguous())
        users = overlaps[:, 0].nonzero()[:, 0]
        row = Ragged(users.new_tensor([0, len(users)]), users)
        return (Sparse.of(row, len(overlaps), overlaps[users, 0]) @ self.inverse).T
