"""Trading score for variety within a list."""

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.models.spectral import singular_vectors
from graphrec.ops.cpu.compiler import cached
from graphrec.ops.cpu.simd import dot
from graphrec.ops.cpu.threads import evenly, run
from graphrec.randomness import CPU, seeding
from graphrec.scoring import Ranking

#: For a model without vectors, likeness is read from this many singular vectors of the log.
RANK = 32


def directions_in(data: Feedback) -> Tensor:
    """A vector of length 1 or 0 for each item, alike for items that the same sort of user has."""
    with seeding(0, CPU):
        _, values, items = singular_vectors(data, RANK, iterations=6)
    return ops.unit(items * values)


def varied(pool: Ranking, k: int, diversity: float, directions: Tensor) -> Ranking:
    r"""``k`` items of each ``pool``, by maximal marginal relevance (Carbonell and Goldstein, 1998).

    The best item comes first. Each next one has the largest

    .. math:: (1 - d)\, r_i - d \max_{j \text{ chosen}} \cos(v_i, v_j)

    where :math:`r` is the score, scaled from 0 for the pool's last item to 1 for its first.
    """
    people, width = pool.items.shape
    places = np.tile(np.arange(min(k, width)), (people, 1))
    parts = evenly(people, places.shape[1] * width * directions.shape[1])
    run(_choose, parts, *pool, directions, diversity, places)
    return Ranking(*(part.gather(1, torch.from_numpy(places)) for part in pool))


@cached
def _choose(
    start: int, stop: int, items: Array, scores: Array, vectors: Array, share: float, places: Array
) -> None:
    for person in range(start, stop):
        own, size = items[person], int((items[person] >= 0).sum())
        if size < 2:
            continue
        gains = scores[person, :size].astype(np.float64) - scores[person, size - 1]
        gains *= (1 - share) / max(gains[0], 1e-300)
        nearest, taken, latest = np.full(size, -1.0), np.zeros(size, np.bool_), 0
        for place in range(1, min(places.shape[1], size)):
            taken[latest], chosen = True, vectors[own[latest]]
            best, latest = 0.0, -1
            for at in range(size):
                if taken[at]:
                    continue
                nearest[at] = max(nearest[at], dot(chosen, vectors[own[at]]))
                if latest < 0 or gains[at] - share * nearest[at] > best:
                    best, latest = gains[at] - share * nearest[at], at
            places[person, place] = latest
