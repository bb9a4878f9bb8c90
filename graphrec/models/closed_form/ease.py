"""EASE: a linear autoencoder with a closed-form solution."""

from typing import Any

import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.closed_form.linear import LinearModel, typical_degree
from graphrec.models.closed_form.ridge import IterativeRidge, inverse_bytes, ridge_inverse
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
            \text{items}}`.
        solver: ``"exact"``, or ``"iterative"``, which stores only the log and fits at once, but
            solves for each person as it scores, and estimates :math:`P_{jj}`.
    """

    inverse: Tensor
    diagonal: Tensor

    def __init__(self, l2: float | None = None, solver: str = "exact") -> None:
        super().__init__()
        self.l2 = None if l2 is None else checks.positive("l2", l2)
        self.solver = checks.one_of("solver", solver, "exact", "iterative")

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        sparse = 80 * len(data.seen.values) + 2048 * (data.num_users + data.num_items)
        if self.solver == "iterative":
            return sparse, "keep fewer users and items, with log.k_core"
        advice = "use EASE(solver='iterative') or ChebyCF, or keep fewer items with log.k_core"
        return sparse + inverse_bytes(min(data.num_users, data.num_items)), advice

    def search_space(self, trial: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"l2": trial.suggest_float("l2", 3, 5000, log=True)}, {}

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.register_buffer("inverse", torch.empty(0, 0))
        self.register_buffer("diagonal", torch.empty(0))
        self.log = StoredSparse(sizes.num_items)
        self.iterative = IterativeRidge(sizes.num_items)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        log, l2 = Sparse.of(data.seen, data.num_items), self.l2 or 8 * typical_degree(data)
        if self.solver == "iterative":
            self.iterative.start(log, l2)
            self.diagonal = self.iterative.diagonal()
        elif data.num_items <= data.num_users:
            self.inverse = ridge_inverse(log.T, l2)
            self.diagonal = self.inverse.diagonal().clone()
        else:
            # This form works with λP for P, as W is the same for any multiple.
            self.log.store(log)
            self.inverse = ridge_inverse(log, l2)
            self.diagonal = log.weight.new_ones(data.num_items)
            for start in range(0, data.num_users, log.block):
                part = log.T @ self.inverse[:, start : start + log.block]
                self.diagonal -= part.mul_(log.columns(start, start + log.block)).sum(1)

    def scores(self, query: Query) -> Tensor:
        history = self.history(query)
        return history.add_to(self._times_p(history).div_(-self.diagonal))

    def column(self, item: Sparse) -> Tensor:
        return item.add_to(self._times_p(item).div_(-self.diagonal[item.graph.col]))[0]

    def _times_p(self, rows: Sparse) -> Tensor:
        if self.solver == "iterative":
            return rows.through(self.iterative)
        if len(self.inverse) == self.num_items:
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
