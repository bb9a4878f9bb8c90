"""What graphrec's layers share: PyG's two paths, and the forms of input that lead to each."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, segment

from graphrec import ops
from graphrec.nn.block import Block
from graphrec.nn.dense import Alignment
from graphrec.nn.inputs import as_block

#: The negative slope of every LeakyReLU, as in NGCF's code.
SLOPE = 0.2

#: A width, or those of the sources and of the targets. The first input settles one of -1.
Channels = int | tuple[int, int]


class Conv(MessagePassing):
    r"""Base of the layers. A subclass writes :meth:`convolve` in terms of :meth:`gather`.

    As in PyG, the form of the graph picks the path. A plain ``edge_index`` takes ``message``,
    which works on any device. A column-sorted ``EdgeIndex``, a sparse matrix (transposed, with the
    weights as its values) or a :class:`Block` takes ``message_and_aggregate``, whose kernels hold
    no vector per edge. Explainers and ``torch.compile`` always get ``message``.

    In a bipartite graph, :math:`x_i` is the target's own vector, also in its self-loop, and a
    source's degree counts the edges that leave it. Targets of another width than the sources' are
    first taken to that width by a linear map.

    Shapes:
        - ``x``: ``[nodes, in_channels]``, or a pair of the sources' and the targets'. The latter
          may be ``None``, for zeros, if ``size`` gives the numbers of both
        - ``edge_weight``: ``[edges]``, how many edges each one stands for
        - ``edge_attr``: ``[edges, features]``, for layers that read them
        - output: ``[targets, out_channels]``
    """

    SUPPORTS_FUSED_EDGE_INDEX = True
    # PyG would otherwise look for these in the source, where it confuses classes of one name.
    propagate_type: ClassVar = {"x": tuple[Tensor, Tensor], "weight": Tensor, "block": Block}
    #: Whether each node is a neighbour of itself, once, whatever loops the graph has.
    self_loops: bool = False
    #: Whether the formula has :math:`x_i` in it, other than in a self-loop.
    reads_targets: bool = True

    def __init__(self) -> None:
        super().__init__(aggr="add")
        self.align: Alignment | None = None

    def takes(self, in_channels: Channels) -> int:
        """Prepare for ``in_channels``, and give the width that :meth:`convolve` gets, or -1."""
        source, target = in_channels if isinstance(in_channels, tuple | list) else [in_channels] * 2
        if (source < 0 or source != target) and self.reads_targets:
            self.align = Alignment(source, target)
        return source

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Linear | Alignment):
                layer.reset_parameters()

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor | None],
        edge_index: Tensor | Block,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
    ) -> Tensor:
        if isinstance(x, Tensor):
            sizes = [len(x)]
            if self.align is not None:
                self.align(x, x)  # Nothing is left lazy after the first call.
        else:
            sides = self._sides(*x, size)
            x, sizes = torch.cat(sides), [len(side) for side in sides]
        block = as_block(edge_index, x, sizes, edge_weight, edge_attr, not self.self_loops)
        return self.convolve(x, block.looped if self.self_loops else block)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        """The layer's formula: from the sources' ``x`` to the targets' output."""
        raise NotImplementedError

    def gather(self, x: Tensor, block: Block, weight: Tensor) -> Tensor:
        r""":math:`\sum_j w_{ij} x_j` for each target :math:`i`, given a weight for each edge."""
        fused = block.fused and ops.is_fused(x) and not self.explain
        edges, weight = block.sorted_index if fused else block.local_index, weight.to(x.dtype)
        if self.explain:  # An explainer knows edges by their places in the list that it gave.
            edges, weight = block.as_given(edges), block.as_given(weight)
        size = block.adjacency.num_sources, block.adjacency.num_rows
        pair = x, x if fused else block.at_targets(x)
        return self.propagate(edges, x=pair, weight=weight, block=block, size=size)

    def own(self, x: Tensor, block: Block) -> Tensor:
        """A quicker ``block.at_targets(x)``, for an ``x`` that also goes to :meth:`gather`."""
        return x if block.targets is None else ops.some_rows(x, block.targets)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        return weight.unsqueeze(-1) * x_j

    def explain_message(self, inputs: Tensor, dim_size: int) -> Tensor:
        """Mask the messages of the given edges, and not the self-loops that follow them."""
        given, loops = inputs.tensor_split([len(inputs) - dim_size * self.self_loops])
        return torch.cat([super().explain_message(given, dim_size), loops])

    def aggregate(self, inputs: Tensor, index: Tensor, block: Block) -> Tensor:
        # `segment` is what reaches torch-scatter, but it lacks second derivatives and some devices.
        if ops.is_fused(inputs) and not self.explain:
            return segment(inputs, block.adjacency.ptr)
        return scatter(inputs, index, dim_size=block.adjacency.num_rows)

    def message_and_aggregate(
        self, edge_index: Tensor, x: tuple[Tensor, Tensor], weight: Tensor, block: Block
    ) -> Tensor:
        return ops.weighted_sum(block.adjacency, weight, x[0])

    def _sides(
        self, sources: Tensor, targets: Tensor | None, size: tuple[int, int] | None
    ) -> list[Tensor]:
        """The vectors of a bipartite graph, at one width."""
        if targets is None and size is None:
            raise ValueError("x has no targets, so pass size=(sources, targets)")
        if targets is None or not (self.reads_targets or self.self_loops):
            count = size[1] if size else len(targets)  # type: ignore[arg-type]
            targets = sources.new_zeros(count, sources.shape[1])
        if self.align is not None:
            targets = self.align(sources, targets)
        if targets.shape[1] != sources.shape[1]:
            widths = sources.shape[1], targets.shape[1]
            raise ValueError(f"x has two widths, which needs a layer with in_channels={widths}")
        return [sources, targets]
