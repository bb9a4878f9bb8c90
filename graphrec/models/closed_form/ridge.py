r"""Products with :math:`P = (R^\top R + \lambda I)^{-1}`, from a dense inverse or without one."""

import torch
from torch import Tensor, nn

from graphrec import ops
from graphrec.models.sparse import Sparse, StoredSparse

#: Rows that :func:`ridge_inverse` eliminates at a time.
PANEL = 512
#: :class:`IterativeRidge` takes the steps that bring the residual down to this share.
TOLERANCE = 1e-3
MAX_STEPS = 100
#: Random vectors from which :meth:`IterativeRidge.diagonal` is estimated.
PROBES = 256


def inverse_bytes(size: int) -> int:
    """The peak memory of :func:`ridge_inverse` for a matrix of ``size`` rows."""
    return 4 * size * (size + 6 * PANEL)


def ridge_inverse(matrix: Sparse, l2: float) -> Tensor:
    """``(matrix @ matrix.T + l2 I)⁻¹``, in the memory of that one array.

    This is block Gauss-Jordan elimination on the lower triangle. It takes the arithmetic of a
    Cholesky inverse, but works in place on any device, and nearly all of it is large products.
    """
    a = matrix.gram()
    a.diagonal().add_(l2)
    panels = [slice(start, min(start + PANEL, len(a))) for start in range(0, len(a), PANEL)]
    for pivot in panels:
        factor, failed = torch.linalg.cholesky_ex(ops.double(a[pivot, pivot]))
        if failed:
            raise ValueError(f"l2={l2:g} is too small to invert this log in float32: raise it")
        inverse = torch.cholesky_inverse(factor).float().to(a.device).contiguous()
        column = torch.cat([a[pivot, : pivot.start].T, a[pivot.start :, pivot]]).contiguous()
        ratio = ops.linear(column, inverse)
        for rows in panels:
            if rows != pivot:
                a[rows, : rows.stop].sub_(ops.linear(ratio[rows], column[: rows.stop]))
        a[:, pivot], a[pivot] = ratio, ratio.T
        a[pivot, pivot] = -inverse
    for rows in panels:
        a[: rows.start, rows] = a[rows, : rows.start].T
    return a.neg_()


class IterativeRidge(nn.Module):
    """Conjugate gradients with a diagonal preconditioner. Only the log itself is stored.

    The number of steps is fixed when fitting, so that no column depends on those beside it.
    """

    l2: Tensor
    scale: Tensor
    steps: Tensor

    def __init__(self, num_items: int) -> None:
        super().__init__()
        self.log = StoredSparse(num_items)
        self.register_buffer("l2", torch.zeros(()))
        self.register_buffer("scale", torch.empty(0, 1))
        self.register_buffer("steps", torch.tensor(0))

    def start(self, log: Sparse, l2: float) -> None:
        """Take the users × items matrix ``log``, and find the steps that it needs."""
        self.log.store(log)
        self.l2 = log.weight.new_tensor(l2)
        self.scale = 1 / (Sparse(log.graph, log.weight.square()).column_sums().unsqueeze(1) + l2)
        # Histories lean on the largest eigenvalues, and random signs on all alike.
        trials = torch.cat([log.columns(0, 8), self._signs(8)], 1)
        self.steps = self.steps.new_tensor(self._solve(trials, MAX_STEPS, TOLERANCE)[1])

    def forward(self, x: Tensor) -> Tensor:
        """``P @ x``, for ``x [items, columns]``."""
        return self._solve(x, int(self.steps))[0]

    def diagonal(self) -> Tensor:
        """Hutchinson's estimate of the diagonal of ``P``. It is close, as the rest is small."""
        probes = (self._signs(PROBES // 4) for _ in range(4))
        estimate = torch.stack([(signs * self(signs)).mean(1) for signs in probes]).mean(0)
        return estimate.clamp(self.scale[:, 0], 1 / self.l2)  # The true values lie between these.

    def _signs(self, columns: int) -> Tensor:
        return self.scale.new_empty(len(self.scale), columns).bernoulli_().mul_(2).sub_(1)

    def _solve(self, x: Tensor, steps: int, tolerance: float = 0.0) -> tuple[Tensor, int]:
        """``P @ x``, and how many ``steps`` were taken before ``tolerance``, if any, was met."""
        log, tiny = self.log.matrix, torch.finfo(x.dtype).tiny
        solution, residual, direction = torch.zeros_like(x), x.clone(), x * self.scale
        first = size = (residual * direction).sum(0)
        for step in range(1, steps + 1):
            image = (log.T @ (log @ direction)).addcmul_(direction, self.l2)
            curvature = (direction * image).sum(0)
            # A column that has converged to rounding noise stays where it is.
            length = (size / curvature.clamp(min=tiny)) * (size > 1e-14 * first)
            solution.addcmul_(direction, length)
            if step == steps:
                break
            scaled = residual.addcmul_(image, length, value=-1) * self.scale
            before, size = size, (residual * scaled).sum(0)
            if tolerance and (size <= tolerance**2 * first).all():
                break
            direction = scaled.addcmul_(direction, size / before.clamp(min=tiny))
        return solution, step
