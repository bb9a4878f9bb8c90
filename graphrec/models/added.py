"""Items that have no training row, and the trained items that stand in for them."""

import copy

import torch
from torch import Tensor, nn

from graphrec import ops, ranking
from graphrec.data.features import Features
from graphrec.data.ragged import Ragged, offsets
from graphrec.models.features import FeatureMatrix
from graphrec.models.sparse import Sparse, StoredSparse

#: How many trained items stand in for an added one, and the power of the cosine that weighs them.
STAND_INS, SHARPNESS = 30, 2.5


class Added(nn.Module):
    r"""Items that are known by their attributes alone. They are numbered after the trained ones.

    .. math:: S_{ni} \propto \cos(X_n, X_i)^{2.5} \quad \text{for the 30 nearest } i

    Attributes:
        features: :math:`X_n`.
        stand_ins: :math:`S`, whose rows add up to 1. A row is empty if no item is at all alike.
        damping: The share of its lead over an average item that an added item's score keeps, so
            that it does not crowd out others.
    """

    damping: Tensor

    def __init__(self, width: int, num_trained: int) -> None:
        super().__init__()
        self.features, self.stand_ins = FeatureMatrix(width), StoredSparse(num_trained)
        self.register_buffer("damping", torch.tensor(1.0))

    @classmethod
    def of(cls, new: Features, trained: Features, device: torch.device) -> "Added":
        """The items with the features ``new``, beside the ``trained`` ones."""
        width, count = len(new.names), len(trained.dense)
        added, old = cls(width, count).to(device), FeatureMatrix(width).to(device).store(trained)
        own, step = added.features.store(new), old.terms.matrix.block
        nearest = (
            ranking.top_k(old.times(own.columns(at, at + step)).T.contiguous(), STAND_INS)
            for at in range(0, len(own), step)
        )
        items, cosines = map(torch.cat, zip(*nearest, strict=True))
        weights = nn.functional.normalize(cosines.clamp(min=0) ** SHARPNESS, p=1)
        rows = Ragged(offsets((weights > 0).sum(1)), items[weights > 0])
        added.stand_ins.store(Sparse.of(rows, count, weights[weights > 0]))
        return added

    def __len__(self) -> int:
        return len(self.features)

    def damped(self, damping: float) -> "Added":
        """The same items under another factor."""
        other = copy.copy(self)
        other._buffers = {"damping": self.damping.new_tensor(damping)}
        return other

    def vectors(self, trained: Tensor, towards: Tensor | None = None) -> Tensor:
        """The mean of the stand-ins' vectors, at their mean length, as a mean would be shorter.

        Args:
            towards: Added to its direction.
        """
        stand_ins = self.stand_ins.matrix
        direction = ops.unit(stand_ins @ trained)
        direction = direction if towards is None else ops.unit(direction + towards)
        vectors = direction * (stand_ins @ trained.norm(dim=1, keepdim=True))
        return vectors.where(stand_ins.graph.lengths[:, None] > 0, trained.mean(0))

    def listed(self, trained: Tensor, vectors: Tensor) -> Tensor:
        """The vectors that all items are scored by: the ``trained`` ones, then these, damped."""
        return torch.cat([trained, trained.mean(0).lerp(vectors, self.damping)])
