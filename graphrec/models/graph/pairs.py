"""Pairwise training of graph models: batches of edges, each with a negative."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Generator, Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.losses import PairwiseLoss
from graphrec.models.graph.objectives import GraphObjective
from graphrec.models.graph.views import View
from graphrec.models.objective import Recipe
from graphrec.sampling import UnseenSampler

if TYPE_CHECKING:
    from graphrec.models.graph.model import GraphModel


class Pairs(NamedTuple):
    """``nodes`` is the users in order, then their positives, then their negatives.

    Given ``edges`` from those items to their users, a task's vectors are those of all nodes.
    """

    nodes: Tensor
    weights: Tensor
    view: View | None
    edges: ops.Adjacency | None = None


class PairObjective(GraphObjective):
    """A pairwise loss over batches of edges, with a fresh unseen negative for each."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        if not recipe.loss.pairwise:
            raise ValueError(f"{type(model).__name__} trains on pairs: use loss='bpr' or 'bce'")
        super().__init__(model, data, recipe, len(data.seen.values))
        self.unseen = UnseenSampler(data.seen, data.num_items)
        # A batch that names most nodes several times is scored without copying their rows.
        crowded = 3 * min(recipe.batch_size, self.examples) > data.num_users + data.num_items
        by_scores = type(recipe.loss).__call__ is PairwiseLoss.__call__
        self.in_place = crowded and by_scores and not recipe.large

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Pairs:
        examples = examples.sort().values
        users = self.data.seen.rows[examples]
        items, exists = self.items(users, self.data.seen.values[examples], generator)
        nodes = torch.cat([users[shard], items[:, shard].flatten() + self.data.num_users])
        strengths = self.strengths[examples]
        weights = (exists * strengths / strengths.sum())[shard]
        return Pairs(nodes, weights, self.sample(nodes, generator))

    def items(self, users: Tensor, own: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
        """``[2, batch]`` positives and negatives, and whether each user has any negative."""
        negatives, exists = self.unseen(users, generator)
        return torch.stack([own, negatives]), exists

    def loss(self, batch: Pairs) -> Tensor:
        if not (self.in_place and len(batch.weights)):
            return super().loss(batch)
        first_item, nodes = self.data.num_users, batch.nodes.view(-1, len(batch.weights))
        starts = torch.searchsorted(nodes[0], torch.arange(first_item + 1, device=nodes.device))
        items = nodes[1:].T.flatten() - first_item
        edges = ops.Adjacency(starts * (len(nodes) - 1), items, self.data.num_items)
        levels = self.model(View([self.graph] * len(self.model.convs), typed=self.typed))
        return self.joint_loss(levels, batch._replace(edges=edges))

    def task_loss(self, x: Tensor, batch: Pairs) -> Tensor:
        loss, penalty = self.ranking_loss(x, batch), self.model.output_l2
        if not penalty:
            return loss
        squares = x.square().sum(1)
        squares = squares if batch.edges is None else squares.index_select(0, batch.nodes)
        return loss + penalty / 2 * (squares.view(3, len(batch.weights)) * batch.weights).sum()

    def ranking_loss(self, x: Tensor, batch: Pairs) -> Tensor:
        """:meth:`task_loss` without the penalty on the vectors."""
        loss = self.recipe.loss
        if batch.edges is None:
            users, positives, negatives = x.split([len(batch.weights)] * 3)
            return loss(users, positives, negatives, batch.weights)
        assert isinstance(loss, PairwiseLoss)
        return (batch.weights * loss.of_scores(*self.scores(x, batch, 2))).sum()

    def scores(self, x: Tensor, batch: Pairs, count: int) -> Tensor:
        """``[count, batch]``: each user's scores of their ``count`` items."""
        if batch.edges is None:
            users, items = x.view(1 + count, -1, x.shape[1]).split([1, count])
            return (users * items).sum(-1)
        sides = x.split([self.data.num_users, self.data.num_items])
        return ops.edge_dot(batch.edges, *sides).view(-1, count).T
