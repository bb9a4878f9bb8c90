"""The neighbourhoods that one layer reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from graphrec.data.ragged import offsets
from graphrec.ops.adjacency import Adjacency, derived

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
        origin: ``[edges]``, each one's place in the list that it was sorted from, if that is known.
    """

    adjacency: Adjacency
    degree: Tensor
    weight: Tensor | None = None
    targets: Tensor | None = None
    fused: bool = True
    edge_attr: Tensor | None = None
    origin: Tensor | None = None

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
        order, counts = targets.argsort(stable=True), _degrees(targets, num_nodes)
        adjacency = Adjacency(offsets(counts), sources[order].long(), num_nodes)
        degree = counts if weight is None else _degrees(targets, num_nodes, weight)
        unsorted = cls(adjacency, degree, weight, edge_attr=edge_attr)
        return replace(unsorted.along(adjacency, order), origin=order)

    @classmethod
    def between(
        cls,
        sources: Tensor,
        targets: Tensor,
        sizes: Sequence[int],
        weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> "Block":
        """Edges from one set of nodes to another, which is numbered after it."""
        first, count = sizes[0], sum(sizes)
        whole = cls.from_edges(sources, targets + first, count, weight, edge_attr)
        return replace(
            whole,
            adjacency=Adjacency(whole.adjacency.ptr[first:], whole.adjacency.col, count),
            degree=whole.degree + _degrees(sources, count, weight),
            targets=torch.arange(first, count, device=targets.device),
        )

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
        ends = torch.cat([items, users]), torch.cat([users, items])
        return replace(cls.from_edges(*ends, sum(sizes), *both), origin=None)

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
        return replace(self, adjacency=adjacency, weight=weight, edge_attr=attr, origin=None)

    def select(self, nodes: Tensor) -> "Block":
        """The part of a whole graph that leads to ``nodes``."""
        return replace(self.along(*self.adjacency.select(nodes)), targets=nodes)

    def at_targets(self, x: Tensor) -> Tensor:
        """The targets' rows of ``x``, which has a row for each source."""
        return x if self.targets is None else x.index_select(0, self.targets)

    def as_given(self, x: Tensor) -> Tensor:
        """``x [..., edges]`` in the order in which the edges were given, then any self-loops."""
        if self.origin is None:
            raise ValueError(
                "an explainer's mask cannot be matched to this Block's edges: "
                "pass the layer an edge_index, or Block.from_edges of one"
            )
        return x.index_select(-1, self.origin.argsort())

    @derived
    def edge_index(self) -> Tensor:
        """``[2, edges]``: sources and targets, both by their numbers among the sources."""
        row = self.adjacency.row
        return torch.stack([self.adjacency.col, row if self.targets is None else self.targets[row]])

    @derived
    def local_index(self) -> Tensor:
        """``[2, edges]``: sources, and the rows of their targets."""
        graph = self.adjacency
        return self.edge_index if self.targets is None else torch.stack([graph.col, graph.row])

    @derived
    def sorted_index(self) -> "EdgeIndex":
        """:attr:`local_index` in the form for which PyG takes the fused path."""
        from torch_geometric import EdgeIndex

        size = self.adjacency.num_sources, self.adjacency.num_rows
        return EdgeIndex(self.local_index, sparse_size=size, sort_order="col")

    @derived
    def looped(self) -> "Block":
        """The same with an edge from each target to itself, as the last of its row."""
        graph = self.adjacency
        ptr = offsets(graph.lengths + 1)
        moved = torch.arange(len(graph.col), device=ptr.device) + graph.row
        col = ptr.new_empty(len(graph.col) + graph.num_rows)
        col[moved] = graph.col
        col[ptr[1:] - 1] = self.at_targets(torch.arange(graph.num_sources, device=ptr.device))
        weight, attr, origin = self.weight, self.edge_attr, self.origin
        if weight is not None:
            weight = weight.new_ones(len(col)).index_copy(0, moved, weight)
        if attr is not None:
            attr = attr.new_zeros(len(col), attr.shape[1]).index_copy_(0, moved, attr)
        if origin is not None:
            loops = torch.arange(len(graph.col), len(col), device=ptr.device)
            origin = col.index_copy(0, torch.cat([moved, ptr[1:] - 1]), torch.cat([origin, loops]))
        adjacency = Adjacency(ptr, col, graph.num_sources)
        return Block(adjacency, self.degree + 1, weight, self.targets, self.fused, attr, origin)

    @derived
    def mean_weights(self) -> Tensor:
        r"""Edge weights that sum to 1 in each row: :math:`D^{-1} A`."""
        graph = self.adjacency
        if self.weight is None:
            return graph.lengths.reciprocal()[graph.row]
        totals = _degrees(graph.row, graph.num_rows, self.weight)
        return self.weight / totals.masked_fill(totals == 0, 1)[graph.row]

    @derived
    def symmetric_weights(self) -> Tensor:
        r"""Edge weights :math:`D^{-1/2} A D^{-1/2}`, with 0 for a degree of 0."""
        scale = self.degree.masked_fill(self.degree == 0, 1).rsqrt() * (self.degree != 0)
        weights = self.at_targets(scale)[self.adjacency.row] * scale[self.adjacency.col]
        return weights if self.weight is None else weights * self.weight


def _degrees(ends: Tensor, num_nodes: int, weight: Tensor | None = None) -> Tensor:
    weight = ends.new_ones(()).expand(len(ends)) if weight is None else weight
    return weight.new_zeros(num_nodes).index_add(0, ends, weight)
