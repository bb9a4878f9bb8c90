"""What graphrec's layers share: PyG's two paths, and the graph forms that lead to each."""

from dataclasses import replace
from typing import ClassVar

from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import is_torch_sparse_tensor, scatter, segment, to_edge_index

from graphrec import ops
from graphrec.nn.block import Block

#: The negative slope of every LeakyReLU, as in NGCF's code.
SLOPE = 0.2


class Conv(MessagePassing):
    r"""Base of the layers. A subclass writes :meth:`convolve` in terms of :meth:`gather`.

    As in PyG, the form of the graph picks the path. A plain ``edge_index`` takes ``message``,
    which works on any device. A column-sorted ``EdgeIndex``, a sparse CSR matrix (transposed, its
    values unread) or a :class:`Block` takes ``message_and_aggregate``, whose kernels hold no
    vector per edge.

    Shapes:
        - input: ``x`` is ``[nodes, in_channels]``
        - output: ``[nodes, out_channels]``, or one row for each target of a :class:`Block`
    """

    SUPPORTS_FUSED_EDGE_INDEX = True
    # PyG would otherwise look for these in the source, where it confuses classes of one name.
    propagate_type: ClassVar = {"x": tuple[Tensor, Tensor], "weight": Tensor, "block": Block}
    #: Whether each node is a neighbour of itself, once, whatever loops the graph has.
    self_loops: bool = False

    def __init__(self) -> None:
        super().__init__(aggr="add")

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()

    def forward(
        self, x: Tensor, edge_index: Tensor | Block, edge_attr: Tensor | None = None
    ) -> Tensor:
        block = (
            edge_index
            if isinstance(edge_index, Block)
            else self._block(edge_index, len(x), edge_attr)
        )
        return self.convolve(x, block.looped if self.self_loops else block)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        """The layer's formula: from the sources' ``x`` to the targets' output."""
        raise NotImplementedError

    def gather(self, x: Tensor, block: Block, weight: Tensor) -> Tensor:
        r""":math:`\sum_j w_{ij} x_j` for each target :math:`i`, given a weight for each edge."""
        fused = block.fused and ops.is_fused(x)
        edges = block.sorted_index if fused else block.sorted_index.as_tensor()
        size = block.adjacency.num_sources, block.adjacency.num_rows
        pair = x, x if fused else block.at_targets(x)
        return self.propagate(edges, x=pair, weight=weight.to(x.dtype), block=block, size=size)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(-1) * x_j

    def aggregate(self, inputs: Tensor, block: Block) -> Tensor:
        # `segment` is what reaches torch-scatter, but it lacks second derivatives and some devices.
        if ops.is_fused(inputs):
            return segment(inputs, block.adjacency.ptr)
        return scatter(inputs, block.adjacency.row, dim_size=block.adjacency.num_rows)

    def message_and_aggregate(
        self, edge_index: Tensor, x: tuple[Tensor, Tensor], weight: Tensor, block: Block
    ) -> Tensor:
        return ops.weighted_sum(block.adjacency, weight, x[0])

    def _block(self, graph: Tensor, num_nodes: int, edge_attr: Tensor | None) -> Block:
        fused = is_torch_sparse_tensor(graph)
        if fused:
            graph = to_edge_index(graph)[0].flip(0)
        elif isinstance(graph, EdgeIndex):
            fused, graph = graph.is_sorted_by_col, graph.as_tensor()
        # The kernels check no bounds.
        if ((graph < 0) | (graph >= num_nodes)).any():
            raise ValueError(f"edge_index must hold node numbers from 0 to {num_nodes - 1}")
        kept = graph[0] != graph[1] if self.self_loops else slice(None)
        sources, targets = graph[:, kept]
        attr = None if edge_attr is None else edge_attr[kept]
        return replace(Block.from_edges(sources, targets, num_nodes, None, attr), fused=fused)
