"""Batches and losses of graph models: over edges, or over users against the catalogue."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Generator, Tensor

from graphrec import ops
from graphrec.data.feedback import FAINT, Feedback
from graphrec.models.graph.views import View, sampled_view, whole_view
from graphrec.models.objective import Objective, Recipe
from graphrec.models.vectors import STORED
from graphrec.nn import Block
from graphrec.sampling import CandidateSampler, sample_neighbours, seeded

if TYPE_CHECKING:
    from graphrec.models.graph.model import GraphModel

#: In large-log mode: neighbours a node at the first hop and at later ones, items a user, and items
#: that stand in for the catalogue.
FANOUTS = 5, 2
MAX_POSITIVES = 32
NUM_CANDIDATES = 8192


class GraphObjective(Objective):
    """Shuffles the examples, runs the layers, and joins the losses of the tasks."""

    published = STORED

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe, examples: int) -> None:
        self.model, self.data, self.recipe, self.examples = model, data, recipe, examples
        columns = data.histories.strengths, model.edge_attr(data)
        whole = Block.bipartite(data.seen.rows, data.seen.values, data.sizes[:2], *columns)
        self.graph = model.neighbourhoods(whole)
        self.typed = model.typed_edges(data)
        self.strengths = data.strengths(model.half_life, FAINT)
        self.steps_per_epoch = math.ceil(examples / recipe.batch_size)
        self.replayable = model.replayable and not recipe.large
        # Cutting out rows saves a CPU most of a layer, but would make a GPU wait for their sizes.
        self.trim = data.device.type == "cpu"

    def parameter_groups(self) -> list[dict[str, Any]]:
        tables, lr = self.model.tables(), self.recipe.lr
        layers = [x for x in self.model.parameters() if not any(x is table for table in tables)]
        return [
            {"params": tables, "lr": lr},
            {"params": layers, "lr": lr * self.model.layer_lr},
        ]

    def inputs(self) -> list[Tensor]:
        edges = [self.graph.edge_attr, *(self.typed or {}).values()]
        return [self.strengths, *(x for x in edges if x is not None)]

    def batches(self, seed: int, shard: slice = slice(None)) -> Iterator[Any]:
        generator = seeded(seed, self.data.device)
        order = torch.randperm(self.examples, generator=generator, device=self.data.device)
        # Equal batches: Adam would give a few leftover examples a step as long as any other.
        for examples in order.tensor_split(self.steps_per_epoch):
            yield self.draw(examples, shard, generator)

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Any:
        """The batch of ``examples[shard]``, with ``nodes``, ``weights`` and ``view``."""
        raise NotImplementedError

    def task_loss(self, x: Tensor, batch: Any) -> Tensor:
        """The loss of one task, from its vectors of ``batch.nodes``."""
        raise NotImplementedError

    def sample(self, nodes: Tensor, generator: Generator) -> View | None:
        """The sampled neighbours of ``nodes``, in large-log mode."""
        fanouts = [FANOUTS[hop > 0] for hop in range(len(self.model.convs))]
        return sampled_view(self.graph, fanouts, nodes, generator) if self.recipe.large else None

    def levels(self, batch: Any) -> list[Tensor]:
        """Each level's vectors of ``batch.nodes``."""
        trim = self.trim and self.model.fused
        view = batch.view or whole_view(self.graph, len(self.model.convs), batch.nodes, trim)
        return self.model(view._replace(typed=self.typed), sparse=self.recipe.large)

    def loss(self, batch: Any) -> Tensor:
        return self.joint_loss(self.levels(batch), batch)

    def joint_loss(self, levels: list[Tensor], batch: Any) -> Tensor:
        """The weighted sum of the tasks' losses."""
        tasks = map(self.recipe.loss.embed, self.model.task_vectors(levels))
        losses = torch.stack([self.task_loss(x, batch) for x in tasks])
        return self.model.joint_loss(losses, batch.weights.sum())

    def publish(self) -> None:
        model, loss, count = self.model, self.recipe.loss, self.data.num_users
        everything = View([self.graph] * len(model.convs), typed=self.typed)
        tasks = [loss.embed(x) for x in model.served(model.task_vectors(model(everything)))]
        scales = len(tasks) * model.weighting.weights
        model.store([x[:count] for x in tasks], [x[count:] for x in tasks], loss, scales)


class Users(NamedTuple):
    """``nodes`` is the users, then items: all, or the candidates and then the users' own.

    In the second case, ``own`` leads from the items to their users.
    """

    nodes: Tensor
    weights: Tensor
    view: View | None = None
    own: Block | None = None
    log_q: Tensor | None = None


class CatalogueObjective(GraphObjective):
    """A softmax over batches of users, each with all their items and weighted by their number."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        super().__init__(model, data, recipe, data.num_users)
        own = ops.Adjacency(data.seen.ptr, data.seen.values, data.num_items)
        self.own = Block(own, data.popularity, self.strengths)
        self.totals = self.strengths.new_zeros(data.num_users)
        self.totals.index_add_(0, data.seen.rows, self.strengths)
        self.items = torch.arange(data.num_items, device=data.device) + data.num_users

    def weights(self, users: Tensor, shard: slice) -> Tensor:
        """Each user's share of the batch's edges."""
        counts = self.totals[users]
        return counts[shard] / counts.sum().clamp(min=FAINT)

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Users:
        return Users(torch.cat([examples[shard], self.items]), self.weights(examples, shard))

    def task_loss(self, x: Tensor, batch: Users) -> Tensor:
        users = batch.nodes[: len(batch.weights)]
        queries, items = x.split([len(users), len(self.items)])
        own = self.own.select(users) if self.trim else self.own
        means = ops.weighted_sum(own.adjacency, own.mean_weights.to(x.dtype), items)
        positives = means if self.trim else means.index_select(0, users)
        return self.recipe.loss(queries, positives, items, batch.weights)


class SampledObjective(CatalogueObjective):
    """The same, estimated from some of each user's items and some of the catalogue."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        super().__init__(model, data, recipe)
        self.candidates = CandidateSampler(data.popularity)

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Users:
        users, seen = examples[shard], self.own.adjacency
        count = min(NUM_CANDIDATES, 4 * self.data.num_items)
        candidates, log_q = self.candidates(count, generator)
        ptr, edges, _ = sample_neighbours(seen, users, MAX_POSITIVES, generator)
        items, places = seen.col[edges].unique(return_inverse=True)
        adjacency = ops.Adjacency(ptr, places, len(items))
        own = Block(adjacency, self.own.degree[items], self.strengths[edges])
        nodes = torch.cat([users, self.items[candidates], self.items[items]])
        weights = self.weights(examples, shard)
        return Users(nodes, weights, self.sample(nodes, generator), own, log_q)

    def task_loss(self, x: Tensor, batch: Users) -> Tensor:
        own, log_q = batch.own, batch.log_q
        assert own is not None and log_q is not None
        queries, candidates, items = x.split([len(batch.weights), len(log_q), len(own.degree)])
        positives = ops.weighted_sum(own.adjacency, own.mean_weights.to(x.dtype), items)
        return self.recipe.loss(queries, positives, candidates, batch.weights, log_q)
