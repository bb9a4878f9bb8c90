"""The neighbourhoods that one layer reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData

from graphrec.data.ragged import Ragged, offsets
from graphrec.ops import Adjacency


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
    """

    adjacency: Adjacency
    degree: Tensor
    weight: Tensor | None = None
    targets: Tensor | None = None
    fused: bool = True

    @classmethod
    def from_edges(cls, sources: Tensor, targets: Tensor, num_nodes: int) -> "Block":
        """The graph with an edge from each of ``sources`` to each of ``targets``, pairwise."""
        rows = Ragged.from_pairs(targets.long(), sources, num_nodes)
        return cls(Adjacency(rows.ptr, rows.values, num_nodes), rows.lengths)

    @classmethod
    def from_hetero(cls, graph: HeteroData) -> "Block":
        """The undirected user–item graph, with the users numbered first."""
        users, items = graph["user", "interacts", "item"].edge_index
        items = items + graph["user"].num_nodes
        num_nodes = graph["user"].num_nodes + graph["item"].num_nodes
        return cls.from_edges(torch.cat([items, users]), torch.cat([users, items]), num_nodes)

    def select(self, nodes: Tensor) -> "Block":
        """The part of a whole graph that leads to ``nodes``."""
        adjacency, edges = self.adjacency.select(nodes)
        weight = None if self.weight is None else self.weight[edges]
        return replace(self, adjacency=adjacency, weight=weight, targets=nodes)

    def at_targets(self, x: Tensor) -> Tensor:
        """The targets' rows of ``x``, which has a row for each source."""
        return x if self.targets is None else x.index_select(0, self.targets)

    @cached_property
    def edge_index(self) -> Tensor:
        """``[2, edges]``: sources and targets, both by their numbers among the sources."""
        row = self.adjacency.row
        return torch.stack([self.adjacency.col, row if self.targets is None else self.targets[row]])

    @cached_property
    def sorted_index(self) -> EdgeIndex:
        """The edges from sources to rows, in the form for which PyG takes the fused path."""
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
        weight = self.weight
        if weight is not None:
            weight = weight.new_ones(len(col)).index_copy(0, moved, weight)
        adjacency = Adjacency(ptr, col, graph.num_sources)
        return replace(self, adjacency=adjacency, degree=self.degree + 1, weight=weight)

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
