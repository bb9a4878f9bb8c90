"""The layer of the attentive multi-task GCN."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import softmax

from graphrec import checks, ops
from graphrec.nn.block import Block
from graphrec.nn.conv import SLOPE, Channels, Conv
from graphrec.nn.dense import Dense


class AttentiveConv(Conv):
    r"""The attentive convolution of `Shao, Fu and Cheng <https://arxiv.org/abs/2401.10316>`__.

    .. math::
        x'_i = \sigma\Big(W \sum_{j \in N(i) \cup \{i\}} a_{ij} x_j\Big), \qquad
        a_{ij} = \operatorname{softmax}_j \Big(
            \sigma\big(W_2\, \sigma(W_1 (x_i \Vert x_j) + b_1) + b_2\big) + c \cdot e_{ij} \Big)

    The paper leaves :math:`\sigma` open; here it is LeakyReLU with slope 0.2. The fused path splits
    :math:`W_1 (x_i \Vert x_j)` into :math:`P_i + Q_j`, which are computed per node. The
    term in an edge's features :math:`e_{ij}` is not in the paper.

    Args:
        attention_channels: The width of the attention's hidden layer.
        edge_dropout: The share of edges left out of each training pass. Self-loops always stay.
        residual: Whether to add :math:`x_i` to the output, which the paper does not.
        edge_dim: The width of ``edge_attr``; 0 to read none.
    """

    self_loops = True

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        attention_channels: int = 64,
        edge_dropout: float = 0.0,
        residual: bool = False,
        edge_dim: int = 0,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.edge_dropout = checks.within("edge_dropout", edge_dropout, 0, 1)
        width = self.takes(in_channels)
        if residual and width not in (-1, out_channels):
            raise ValueError("a residual path needs in_channels equal to out_channels")
        self.residual = residual
        self.hidden = Dense.of(2 * width, attention_channels)
        self.logit = Dense(attention_channels, 1)
        self.transform = Dense.of(width, out_channels, bias=False)
        self.read_edges(edge_dim)

    def read_edges(self, edge_dim: int) -> None:
        """Give the layer :math:`c`, which starts at 0."""
        self.edge = nn.Parameter(torch.zeros(edge_dim)) if edge_dim else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.edge is not None:
            nn.init.zeros_(self.edge)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        out = F.leaky_relu_(self.transform(self.gather(x, block, self.log_counts(block))), SLOPE)
        return out + self.own(x, block) if self.residual else out

    def log_counts(self, block: Block) -> Tensor:
        """The part of each logit that is the edge's own: -inf for one that is dropped."""
        graph = block.adjacency
        if block.weight is None:
            counts = torch.zeros(len(graph.col), device=graph.col.device)
        else:
            absent = block.weight == 0  # The logarithm would give these a gradient of NaN.
            counts = block.weight.masked_fill(absent, 1).log().masked_fill(absent, -torch.inf)
        if self.edge is not None and block.edge_attr is not None:
            counts = counts + block.edge_attr.to(self.edge.dtype) @ self.edge
        if self.training and self.edge_dropout:
            dropped = torch.rand_like(counts) < self.edge_dropout
            counts = counts.masked_fill(dropped.index_fill(0, graph.ptr[1:] - 1, False), -torch.inf)
        return counts

    def message(  # type: ignore[override]  # PyG passes whichever arguments are named here.
        self, x_i: Tensor, x_j: Tensor, weight: Tensor, index: Tensor, size_i: int
    ) -> Tensor:
        hidden = F.leaky_relu(self.hidden(torch.cat([x_i, x_j], dim=-1)), SLOPE)
        logits = F.leaky_relu(self.logit(hidden), SLOPE) + weight.unsqueeze(-1)
        return softmax(logits, index, num_nodes=size_i) * x_j

    def message_and_aggregate(
        self, edge_index: Tensor, x: tuple[Tensor, Tensor], weight: Tensor, block: Block
    ) -> Tensor:
        return ops.weighted_sum(block.adjacency, self.attention(x[0], block, weight), x[0])

    def attention(self, x: Tensor, block: Block, log_counts: Tensor) -> Tensor:
        """:math:`a_{ij}` for each edge of ``block``, which has its self-loops."""
        scores = ops.edge_score(block.adjacency, *self._ends(x, block), self.logit.weight[0], SLOPE)
        logits = F.leaky_relu(scores + self.logit.bias, SLOPE)
        return ops.row_softmax(block.adjacency, logits + log_counts)

    def _ends(self, x: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        """:math:`P` of the targets and :math:`Q` of the sources."""
        of_target, of_source = self.hidden.sized(2 * x.shape[1]).weight.chunk(2, dim=1)
        if 2 * block.adjacency.num_rows < len(x):
            p = ops.linear(self.own(x, block), of_target, self.hidden.bias)
            return p, ops.linear(x, of_source)
        # One product reads `x` once, and gives it one gradient.
        p, q = ops.linear(x, torch.cat([of_target, of_source])).chunk(2, dim=1)
        return block.at_targets(p) + self.hidden.bias, q
