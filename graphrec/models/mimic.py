"""Vectors whose dot products give another model's lists."""

import torch
from torch import Tensor

from graphrec.data.ragged import Ragged, offsets
from graphrec.models.sparse import Sparse
from graphrec.ops.pairs import dots
from graphrec.sampling import seeded

#: The length of the lists to learn from.
DEPTH = 100
#: How much more the first item of a list counts than one that is not listed.
EMPHASIS = 200.0
#: Turns of the two sides, and the steps of conjugate gradients in each.
TURNS, STEPS = 10, 3


@torch.no_grad()
def mimic(lists: Tensor, num_items: int, dim: int) -> tuple[Tensor, Tensor]:
    r"""User and item vectors for ``lists [users, depth]``, in which -1 is an empty place.

    This is weighted alternating least squares (Hu, Koren and Volinsky, 2008), whose time follows
    the length of the lists and not the number of all pairs.

    .. math:: \sum_{u, i} (1 + 200\, t_{ui}) (t_{ui} - x_u \cdot y_i)^2 + \|X\|^2 + \|Y\|^2

    :math:`t` falls with the log of the rank from 1 for the first item, and is 0 outside the list.
    """
    listed, depth = lists >= 0, lists.shape[1]
    by_place = ((depth + 3) / (torch.arange(depth, device=lists.device) + 3)).log()
    targets = (by_place / by_place[0]).expand_as(lists)[listed]
    extra = Sparse.of(Ragged(offsets(listed.sum(1)), lists[listed]), num_items, EMPHASIS * targets)
    pull = Sparse(extra.graph, (1 + extra.weight) * targets)
    users = targets.new_zeros(len(lists), dim)
    items = 0.1 * torch.randn(num_items, dim, generator=seeded(0)).to(lists.device)
    for _ in range(TURNS):
        users = _improved(users, items, extra, pull)
        items = _improved(items, users, extra.T, pull.T)
    return users, items


def _improved(x: Tensor, fixed: Tensor, extra: Sparse, pull: Sparse) -> Tensor:
    """Each row of ``x``, nearer to the solution of its own normal equations."""
    gram, edges = fixed.T @ fixed, Ragged(extra.graph.ptr, extra.graph.col)
    gram.diagonal().add_(1)

    def image(rows: Tensor) -> Tensor:
        listed = Sparse(extra.graph, extra.weight * dots(rows, fixed, edges))
        return (listed @ fixed).addmm_(rows, gram)

    direction = residual = pull @ fixed - image(x)
    size = residual.square().sum(1, keepdim=True)
    for _ in range(STEPS):
        turned = image(direction)
        length = size / (direction * turned).sum(1, keepdim=True).clamp(min=1e-30)
        x, residual = x.addcmul(direction, length), residual.addcmul(turned, length, value=-1)
        before, size = size, residual.square().sum(1, keepdim=True)
        direction = residual.addcmul(direction, size / before.clamp(min=1e-30))
    return x
