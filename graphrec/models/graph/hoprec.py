"""HOP-Rec."""

import torch
from torch import Generator, Tensor

from graphrec import checks
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback
from graphrec.losses import PairwiseLoss
from graphrec.models.graph.mf import MF
from graphrec.models.graph.pairs import PairObjective, Pairs
from graphrec.models.objective import Objective, Recipe
from graphrec.sampling import random_walks


class HOPRec(MF):
    r"""HOP-Rec (Yang et al., RecSys 2018): factorisation with positives from random walks.

    .. math:: \sum_{k=1}^{K} \frac1k\, \mathbb 1[x_k \le 1/k]\, \ln(1 + e^{-x_k}), \qquad
        x_k = s_{u i_k} - s_{uj}

    :math:`i_k` is the k-th item of a walk from :math:`u`. The gate and the uniform walk follow the
    authors' code, since the paper's gate would skip every pair at the start. Unlike that code, it
    trains with Adam, starts one walk from each edge, and draws negatives that the user has not had.

    Args:
        hops: :math:`K`.
        negatives: How many each positive meets.
    """

    default_loss = "bpr"

    def __init__(
        self,
        dim: int = 256,
        hops: int = 3,
        negatives: int = 5,
        dropout: float = 0.0,
        half_life: Duration | None = None,
    ) -> None:
        super().__init__(dim, dropout, half_life=half_life)
        self.hops = checks.whole("hops", hops)
        self.negatives = checks.whole("negatives", negatives)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [WalkObjective(self, data, recipe)]


class WalkObjective(PairObjective):
    """The gated pairwise loss over walks that begin with the edges of a batch."""

    model: HOPRec

    def items(self, users: Tensor, own: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        model, first_item = self.model, self.data.num_users
        steps = 2 * (model.hops - 1)
        walks = random_walks(self.graph.adjacency, own + first_item, steps, generator)
        negatives, exists = self.unseen(users.expand(model.negatives, -1).contiguous(), generator)
        return torch.cat([walks[::2] - first_item, negatives]), exists[0]

    def task_loss(self, x: Tensor, batch: Pairs) -> Tensor:
        hops, negatives, loss = self.model.hops, self.model.negatives, self.recipe.loss
        assert isinstance(loss, PairwiseLoss)
        positive, negative = self.scores(x, batch, hops + negatives).split([hops, negatives])
        positive = positive.unsqueeze(1)
        per_hop = 1 / torch.arange(1, hops + 1, device=x.device).view(-1, 1, 1)
        gate = positive - negative <= per_hop
        return (
            batch.weights * per_hop * gate * loss.of_scores(positive, negative)
        ).sum() / negatives
