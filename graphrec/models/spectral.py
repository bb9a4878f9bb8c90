r"""The top singular vectors of :math:`\tilde R = D_U^{-1/2} R D_I^{-1/2}`.

This is subspace iteration from a random start (`Halko et al. <https://arxiv.org/abs/0909.4061>`__).
The spectrum of a log is flat, so plain powers separate its directions slowly. A Chebyshev
polynomial that stays small on the unwanted part takes far fewer products.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.models.sparse import Sparse

#: How far the top direction may outgrow the weakest before float32 would lose the latter.
MAX_GROWTH = 1e5
#: The highest degree of one filter. The bound of the unwanted part improves between filters.
MAX_DEGREE = 4
#: Squared singular values below this are rounding noise. The largest is always 1.
NOISE = 1e-5


@torch.no_grad()
def singular_vectors(
    data: Feedback, rank: int, iterations: int = 12, weights: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """``U [users, r]``, ``s [r]`` and ``V [items, r]``, largest first, on the device of ``data``.

    ``r`` is ``rank``, or the number of users or items if that is smaller. Past the rank of the
    matrix, values and vectors are 0. The start comes from torch's global generator.

    Args:
        iterations: Products with the matrix and its transpose. Small logs are solved exactly.
        weights: The entries of :math:`R` at ``data.seen``; by default, ones.
    """
    matrix = Sparse.of(data.seen, data.num_items, weights).normalised()
    if data.num_users < data.num_items:
        return _decompose(matrix, matrix.T, rank, iterations)
    items, values, users = _decompose(matrix.T, matrix, rank, iterations)
    return users, values, items


def chebyshev(
    left: Sparse, right: Sparse, x: Tensor, coefficients: Sequence[float], bound: float = 1.0
) -> Tensor:
    r"""Filter the columns of ``x`` by a polynomial of the matrix ``G = left @ right``.

    .. math:: \sum_k c_k T_k(2 G / \text{bound} - I) \, x
    """
    left = Sparse(left.graph, left.weight * (4 / bound))
    before = now = x.contiguous()
    total = now * coefficients[0]
    for degree, coefficient in enumerate(coefficients[1:], 1):
        doubled = (left @ (right @ now)).sub_(now, alpha=2)
        before, now = now, doubled.div_(2) if degree == 1 else doubled.sub_(before)
        if coefficient:
            total.add_(now, alpha=coefficient)
    return total


def _decompose(
    wide: Sparse, tall: Sparse, rank: int, iterations: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of ``wide``, whose transpose is ``tall``. Dense work stays on the short side."""
    size, device = wide.shape[0], wide.weight.device
    spare = max(16, rank // 4)
    if size <= 3 * (rank + spare):
        squares, left = _eigenpairs(wide.gram(), rank, device)
    else:
        basis = torch.randn(size, rank + spare, device=device)
        basis = _iterate(wide, tall, basis, iterations)
        image = torch.cat([wide @ (tall @ part) for part in basis.split(wide.block, 1)], 1)
        squares, rotation = _eigenpairs(_inner(basis, image), rank, device)
        left = ops.linear(basis, rotation.T.contiguous())
    real = squares > NOISE
    values, left = squares.clamp(min=NOISE).sqrt(), left * real
    return left, values * real, (tall @ left).div_(values)


def _iterate(wide: Sparse, tall: Sparse, basis: Tensor, iterations: int) -> Tensor:
    """An orthonormal basis near the top eigenvectors of ``wide @ tall``."""
    while iterations > 0:
        # Orthonormalising leaves the weakest directions last. All below them is unwanted.
        weakest = basis[:, -8:]
        bound = float((tall @ weakest).square().sum() / weakest.square().sum())
        bound = min(max(bound, 1e-4), 0.99)
        safe = int(math.acosh(MAX_GROWTH) / math.acosh(2 / bound - 1))
        degree = min(iterations, safe, MAX_DEGREE)
        for part in basis.split(wide.block, 1):
            part.copy_(chebyshev(wide, tall, part, [0.0] * degree + [1.0], bound))
        basis = _orthonormal(basis)
        iterations -= degree
    return _orthonormal(basis)  # One pass leaves an error that grows with the condition number.


def _orthonormal(x: Tensor) -> Tensor:
    """The Q of ``x = QR``, by Cholesky, or by the slower Householder if the columns depend."""
    factor, failed = torch.linalg.cholesky_ex(_inner(x, x))
    if failed:
        return torch.linalg.qr(x).Q
    identity = torch.eye(len(factor), dtype=factor.dtype, device=factor.device)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    return ops.linear(x, inverse.float().to(x.device).contiguous())


def _inner(a: Tensor, b: Tensor) -> Tensor:
    """``a.T @ b`` in float64, without a float64 copy of either."""
    total = ops.double(a.new_zeros(a.shape[1], b.shape[1]))
    for rows_a, rows_b in zip(a.split(8192), b.split(8192), strict=True):
        total.addmm_(ops.double(rows_a).T, ops.double(rows_b))
    return total


def _eigenpairs(symmetric: Tensor, rank: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The ``rank`` largest eigenvalues and their vectors, in float32 on ``device``."""
    values, vectors = torch.linalg.eigh(ops.double(symmetric))
    values, vectors = values.flip(0)[:rank].float(), vectors.flip(1)[:, :rank].float()
    return values.to(device), vectors.to(device).contiguous()
