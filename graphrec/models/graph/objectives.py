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
from graphrec.sampling import sample_neighbours, seeded

if TYPE_CHECKING:
    from graphrec.models.graph.model import GraphModel

#: In large-log mode: neighbours a node at the first hop and at later ones, and items a user.
FANOUTS = 5, 2
MAX_POSITIVES = 32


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
    """``nodes`` is the users, then the items: all, or in large-log mode those that are needed.

    ``shares`` are the own items' shares of their users' positives, for ``groups``.
    """

    nodes: Tensor
    weights: Tensor
    view: View | None = None
    groups: ops.Groups | None = None
    shares: Tensor | None = None


class CatalogueObjective(GraphObjective):
    """A softmax over batches of users, each with all their items and weighted by their number."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        super().__init__(model, data, recipe, data.num_users)
        own = ops.Adjacency(data.seen.ptr, data.seen.values, data.num_items)
        self.own = Block(own, data.popularity, self.strengths)
        self.totals = self.strengths.new_zeros(data.num_users)
        self.totals.index_add_(0, data.seen.rows, self.strengths)
        self.items = torch.arange(data.num_items, device=data.device) + data.num_users

    def weights(self, users: Tensor, shard: slice | Tensor) -> Tensor:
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


class GroupedObjective(CatalogueObjective):
    """The same, where similar users share the items that they draw, and their own are exact."""

    def __init__(self, model: "GraphModel", data: Feedback, recipe: Recipe) -> None:
        super().__init__(model, data, recipe)
        self.replayable = False
        self.prior = (data.popularity + 1).sqrt()

    def draw(self, examples: Tensor, shard: slice, generator: Generator) -> Users:
        loss, table = self.recipe.loss, self.model.table.detach()
        queries = loss.embed(table[examples]) / loss.fold_in_softmax()[0]
        draws = self.prior, self.recipe.draws, bool(loss.cosine), generator
        mine, slots, drawn, log_q = ops.draw_groups(
            queries, table[self.data.num_users :], *draws, shard
        )
        users, items = examples[mine], self.items
        if self.recipe.large:
            seen = self.own.adjacency
            ptr, edges, _ = sample_neighbours(seen, users, MAX_POSITIVES, generator)
            needed = torch.cat([seen.col[edges], drawn.flatten()])
            needed, places = needed.unique(return_inverse=True)
            items, drawn = items[needed], places[len(edges) :].view_as(drawn)
            own = self.own.along(ops.Adjacency(ptr, places[: len(edges)], len(items)), edges)
        else:
            own = self.own.select(users)
        nodes, groups = torch.cat([users, items]), ops.Groups(slots, drawn, log_q, own.adjacency)
        view = self.sample(nodes, generator)
        return Users(nodes, self.weights(examples, mine), view, groups, own.mean_weights)

    def task_loss(self, x: Tensor, batch: Users) -> Tensor:
        assert batch.groups is not None and batch.shares is not None
        queries, items = x.split([len(batch.weights), batch.groups.own.num_sources])
        return self.recipe.loss.grouped(queries, items, batch.groups, batch.weights, batch.shares)
