"""Pairwise training of graph models: batches of edges, each with a negative."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Generator, Tensor

from graphrec.data.feedback import Feedback
from graphrec.models.graph.objectives import GraphObjective
from graphrec.models.graph.views import View
from graphrec.models.objective import Recipe
from graphrec.sampling import UnseenSampler

if TYPE_CHECKING:
    from graphrec.models.graph.model import GraphModel


class Pairs(NamedTuple):
    """``nodes`` is the users, then their positives, then their negatives."""

    nodes: Tensor
    weights: Tensor
    view: View | None


class PairObjective(GraphObjective):
    """A pairwise loss over batches of edges, with a fresh unseen negative for each."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        if not recipe.loss.pairwise:
            raise ValueError(f"{type(model).__name__} trains on pairs: use loss='bpr' or 'bce'")
        super().__init__(model, data, recipe, len(data.seen.values))
        self.unseen = UnseenSampler(data.seen, data.num_items)

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Pairs:
        users, positives = self.data.seen.rows[examples], self.data.seen.values[examples]
        negatives, exists = self.unseen(users, generator)
        items = torch.stack([positives, negatives])[:, shard] + self.data.num_users
        nodes = torch.cat([users[shard], items.flatten()])
        return Pairs(
            nodes, exists[shard] * self.weights(examples, shard), self.sample(nodes, generator)
        )

    def weights(self, edges: Tensor, shard: slice) -> Tensor:
        """Each edge's share of the batch."""
        strengths = self.strengths[edges]
        return strengths[shard] / strengths.sum()

    def task_loss(self, x: Tensor, batch: Pairs) -> Tensor:
        users, positives, negatives = x.split([len(batch.weights)] * 3)
        return self.recipe.loss(users, positives, negatives, batch.weights)
