"""Graph filters: a history is a signal on the items, and its smooth part is the scores."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.data.clock import Duration
from graphrec.data.feedback import FAINT, Feedback, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.base import Space
from graphrec.models.closed_form.linear import LinearModel
from graphrec.models.cost import Cost, Speed
from graphrec.models.objective import Recipe
from graphrec.models.sparse import Sparse, StoredSparse
from graphrec.models.spectral import chebyshev, singular_vectors
from graphrec.ops.pairs import dots

#: Products that the singular vectors get. The spectrum is flat, so fewer cost accuracy.
SVD_ITERATIONS = 12
#: The ranks that are worth trying.
RANKS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)


class GraphFilter(LinearModel):
    r"""A polynomial of :math:`\tilde R^\top \tilde R`, plus an ideal low-pass filter.

    :math:`\tilde R = D_U^{-1/2} R D_I^{-1/2}`, and the ideal filter is
    :math:`\alpha D_I^{-\beta} V V^\top D_I^{\beta}`, for its top right singular vectors
    :math:`V`. Both are applied as factors, so there is never an items × items array.
    """

    beta: float
    #: The degree of the polynomial.
    order: int = 1
    vectors: Tensor
    degrees: Tensor

    def __init__(self, rank: int | None, alpha: float, half_life: Duration | None) -> None:
        super().__init__(half_life)
        self.rank = None if rank is None else checks.whole("rank", rank, minimum=0)
        self.alpha = checks.within("alpha", alpha)

    def rank_for(self, data: Feedback) -> int:
        """``rank``, or by default a power of two near a 64th of the short side, up to 512."""
        side = min(data.num_users, data.num_items)
        default = 2 ** int(np.clip(np.rint(np.log2(side / 64)), 2, 9))
        return min(side, default if self.rank is None else self.rank)

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        side, nodes = min(data.num_users, data.num_items), data.num_users + data.num_items
        rank = self.rank_for(data)
        dense = rank * (4 * nodes + 16 * side) + 40 * min(side, 4 * rank) ** 2
        return 80 * len(data.seen.values) + 1024 * nodes + dense, "lower rank"

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        rank = self.rank_for(data)
        person = self.order * speed.hop + 2 * rank * data.num_items * speed.flop
        return Cost(rank and speed.svd(data, rank, SVD_ITERATIONS), person + speed.listing(data))

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.log = StoredSparse(sizes.num_items)
        self.register_buffer("vectors", torch.empty(sizes.num_items, 0))
        self.register_buffer("degrees", torch.empty(0))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        log = Sparse.of(data.seen, data.num_items, data.strengths(self.half_life, FAINT))
        self.log.store(log.normalised())
        self.degrees = log.column_sums().masked_fill_(data.popularity == 0, 1)  # disliked by all
        if rank := self.rank_for(data):
            vectors = singular_vectors(data, rank, SVD_ITERATIONS, log.weight)[2]
            # Every user who shares no item has a singular value of 1 too. Their vectors come out
            # mixed with the main one, and would give them lists of noise.
            shared = (data.popularity > 1).float().unsqueeze(1)
            self.vectors = vectors.mul_(log.T @ (log @ shared) > 0)

    def spread(self, history: Sparse) -> Tensor:
        return self._filter(history, self.degrees**self.beta)

    def column(self, item: Sparse) -> Tensor:
        # Only the scaling by degree is not symmetric, so its inverse gives the transpose.
        return self._filter(item, self.degrees**-self.beta)[0]

    def polynomial(self, x: Tensor, scale: Tensor) -> Tensor:
        """The polynomial part for ``x [items, people]``, given ``scale``, which is D^β."""
        raise NotImplementedError

    def _filter(self, rows: Sparse, scale: Tensor) -> Tensor:
        scores = rows.through(lambda x: self.polynomial(x, scale.unsqueeze(1)))
        if self.alpha and self.vectors.numel():
            scaled = Sparse(rows.graph, self.alpha * rows.weight / scale[rows.graph.col])
            scores.addcmul_(ops.linear(scaled @ self.vectors, self.vectors), scale)
        return scores


class GFCF(GraphFilter):
    r"""A linear and an ideal filter (`Shen et al. <https://arxiv.org/abs/2108.07567>`__).

    .. math:: s = r \, (\tilde R^\top \tilde R + \alpha D_I^{-1/2} V V^\top D_I^{1/2})

    Args:
        rank: The number of singular vectors in :math:`V`. By default it follows the log's size.
        alpha: :math:`\alpha`.
        half_life: As in :class:`EASE`.
    """

    beta = 0.5
    scoring_settings = frozenset({"alpha"})

    def __init__(
        self, rank: int | None = None, alpha: float = 0.3, half_life: Duration | None = None
    ) -> None:
        super().__init__(rank, alpha, half_life)

    def space(self) -> Space:
        return {"alpha": (0.0, 0.1, 0.25, 0.5, 1.0), "rank": RANKS}

    def polynomial(self, x: Tensor, scale: Tensor) -> Tensor:
        return self.log.matrix.T @ (self.log.matrix @ x)

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        scores = history.across(self.log.matrix.T, candidates)
        if self.alpha and self.vectors.numel():
            own, theirs = (self.degrees[x].sqrt() for x in (history.graph.col, candidates.values))
            smooth = Sparse(history.graph, self.alpha * history.weight / own) @ self.vectors
            scores.addcmul_(dots(smooth, self.vectors, candidates), theirs)
        return scores


class ChebyCF(GraphFilter):
    r"""A Chebyshev and an ideal filter (`Kim et al. <https://arxiv.org/abs/2505.00552>`__).

    .. math::
        s = r \, D_I^{-\beta} \Big( \sum_{k=0}^{K} c_k T_k(I - 2 \tilde R^\top \tilde R)
        + \alpha V V^\top \Big) D_I^{\beta}

    The polynomial follows :math:`h(x) = (1 - \operatorname{sign}(x) |x|^\phi) / 2`. Its
    coefficients are those of the authors' code, which differ a little from the textbook's.

    Args:
        order: :math:`K`. Scoring a person takes about :math:`2K` passes over the log.
        flatness: :math:`\phi`. The higher, the wider the plateau in the middle of the spectrum.
        rank: The number of singular vectors in :math:`V`. By default it follows the log's size.
        alpha: :math:`\alpha`.
        beta: :math:`\beta`. The higher, the more that popular items are favoured.
        half_life: As in :class:`EASE`.
    """

    scoring_settings = frozenset({"order", "flatness", "alpha", "beta"})

    def __init__(
        self,
        order: int = 8,
        flatness: float = 1.5,
        rank: int | None = None,
        alpha: float = 0.2,
        beta: float = 0.4,
        half_life: Duration | None = None,
    ) -> None:
        super().__init__(rank, alpha, half_life)
        self.order = checks.whole("order", order)
        self.flatness = checks.positive("flatness", flatness)
        self.beta = checks.within("beta", beta, -1, 2)

    def space(self) -> Space:
        ideal: Space = (
            {"alpha": (0.0, 0.1, 0.25, 0.5, 1.0), "rank": RANKS} if self.rank != 0 else {}
        )
        beta = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
        return {"flatness": (0.7, 1.0, 1.5, 4.0, 12.0), "beta": beta, **ideal}

    def polynomial(self, x: Tensor, scale: Tensor) -> Tensor:
        # `chebyshev` expands in 2G - I rather than I - 2G, which turns the odd terms' signs.
        series = [c * (-1) ** k for k, c in enumerate(coefficients(self.order, self.flatness))]
        return chebyshev(self.log.matrix.T, self.log.matrix, x / scale, series).mul_(scale)


@cache
def coefficients(order: int, flatness: float) -> tuple[float, ...]:
    """ChebyCF's :math:`c_k`, without the zeros at the end.

    As in the authors' code, the response is read at the extrema of a Chebyshev polynomial,
    rounded to three places, and interpolated as if it had been read at the roots.
    """
    steps = np.arange(order + 1)
    extrema = np.round(-np.cos(steps * np.pi / order), 3)
    response = np.round(0.5 - 0.5 * np.sign(extrema) * np.abs(extrema) ** flatness, 3)
    roots = -np.cos((steps + 0.5) * np.pi / (order + 1))
    series = np.polynomial.chebyshev.chebfit(roots, response, order)
    return tuple(np.trim_zeros(np.round(series, 10), "b").tolist())
