"""The neighbourhoods that one layer reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from graphrec.data.ragged import offsets
from graphrec.ops import Adjacency

if TYPE_CHECKING:
    from torch_geometric import EdgeIndex
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False)
class Block:
    """A whole graph, or the part of one that leads to some target nodes.

    What layers derive from it (self-loops, normalisation) is computed once and kept.

    Attributes:
        adjacency: One row for each target.
        degree: ``[sources]``, each node's degree in the whole graph.
        weight: ``[edges]``, how many edges each one stands for; ``None`` for one each.
        targets: Each target's number among the sources; ``None`` if every source is a target.
        fused: Whether layers take their fused path, where it has kernels.
        edge_attr: ``[edges, features]``, for layers that read them. A self-loop's are 0.
    """

    adjacency: Adjacency
    degree: Tensor
    weight: Tensor | None = None
    targets: Tensor | None = None
    fused: bool = True
    edge_attr: Tensor | None = None

    @classmethod
    def from_edges(
        cls,
        sources: Tensor,
        targets: Tensor,
        num_nodes: int,
        weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> "Block":
        """The graph with an edge from each of ``sources`` to each of ``targets``, pairwise."""
        order, degree = targets.argsort(stable=True), torch.bincount(targets, minlength=num_nodes)
        adjacency = Adjacency(offsets(degree), sources[order].long(), num_nodes)
        if weight is not None:
            degree = weight.new_zeros(num_nodes).index_add_(0, targets, weight)
        return cls(adjacency, degree, weight, edge_attr=edge_attr).along(adjacency, order)

    @classmethod
    def bipartite(
        cls, users: Tensor, items: Tensor, sizes: Sequence[int], *columns: Any
    ) -> "Block":
        """The undirected graph of these pairs, with the users numbered first.

        Args:
            sizes: The numbers of users and of items.
            columns: The pairs' ``weight`` and ``edge_attr``.
        """
        items, both = items + sizes[0], (x if x is None else torch.cat([x, x]) for x in columns)
        return cls.from_edges(
            torch.cat([items, users]), torch.cat([users, items]), sum(sizes), *both
        )

    @classmethod
    def from_hetero(cls, graph: "HeteroData") -> "Block":
        """:meth:`bipartite` with the edges of all types from users to items."""
        own = [graph[k].edge_index for k in graph.edge_types if (k[0], k[2]) == ("user", "item")]
        users, items = torch.cat(own, 1)
        return cls.bipartite(users, items, (graph["user"].num_nodes, graph["item"].num_nodes))

    def along(self, adjacency: Adjacency, edges: Tensor) -> "Block":
        """The block of ``adjacency``, whose edges are these ``edges`` here."""
        weight, attr = (
            x if x is None else x.index_select(0, edges) for x in (self.weight, self.edge_attr)
        )
        return replace(self, adjacency=adjacency, weight=weight, edge_attr=attr)

    def select(self, nodes: Tensor) -> "Block":
        """The part of a whole graph that leads to ``nodes``."""
        return replace(self.along(*self.adjacency.select(nodes)), targets=nodes)

    def at_targets(self, x: Tensor) -> Tensor:
        """The targets' rows of ``x``, which has a row for each source."""
        return x if self.targets is None else x.index_select(0, self.targets)

    @cached_property
    def edge_index(self) -> Tensor:
        """``[2, edges]``: sources and targets, both by their numbers among the sources."""
        row = self.adjacency.row
        return torch.stack([self.adjacency.col, row if self.targets is None else self.targets[row]])

    @cached_property
    def sorted_index(self) -> "EdgeIndex":
        """The edges from sources to rows, in the form for which PyG takes the fused path."""
        from torch_geometric import EdgeIndex

        graph = self.adjacency
        edges = self.edge_index if self.targets is None else torch.stack([graph.col, graph.row])
        return EdgeIndex(edges, sparse_size=(graph.num_sources, graph.num_rows), sort_order="col")

    @cached_property
    def looped(self) -> "Block":
        """The same with an edge from each target to itself, as the last of its row."""
        graph = self.adjacency
        ptr = offsets(graph.lengths + 1)
        moved = torch.arange(len(graph.col), device=ptr.device) + graph.row
        col = ptr.new_empty(len(graph.col) + graph.num_rows)
        col[moved] = graph.col
        col[ptr[1:] - 1] = self.at_targets(torch.arange(graph.num_sources, device=ptr.device))
        weight, attr = self.weight, self.edge_attr
        if weight is not None:
            weight = weight.new_ones(len(col)).index_copy(0, moved, weight)
        if attr is not None:
            attr = attr.new_zeros(len(col), attr.shape[1]).index_copy_(0, moved, attr)
        adjacency = Adjacency(ptr, col, graph.num_sources)
        return replace(
            self, adjacency=adjacency, degree=self.degree + 1, weight=weight, edge_attr=attr
        )

    @cached_property
    def mean_weights(self) -> Tensor:
        r"""Edge weights that sum to 1 in each row: :math:`D^{-1} A`."""
        graph = self.adjacency
        if self.weight is None:
            return graph.lengths.reciprocal()[graph.row]
        totals = self.weight.new_zeros(graph.num_rows).index_add(0, graph.row, self.weight)
        return self.weight / totals[graph.row]

    @cached_property
    def symmetric_weights(self) -> Tensor:
        r"""Edge weights :math:`D^{-1/2} A D^{-1/2}`, with 0 for a degree of 0."""
        scale = self.degree.rsqrt().nan_to_num(posinf=0.0)
        weights = self.at_targets(scale)[self.adjacency.row] * scale[self.adjacency.col]
        return weights if self.weight is None else weights * self.weight
