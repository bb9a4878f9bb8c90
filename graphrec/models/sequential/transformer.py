"""The Transformer encoder, on packed sequences."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphrec import ops
from graphrec.models.sequential.layers import Linear, coarse, initial, layer_norm
from graphrec.models.sequential.packing import visible


class Transformer(nn.Module):
    r"""The encoder of the `S3-Rec <https://arxiv.org/abs/2008.07873>`__ code base.

    .. math::
        X &= \mathrm{drop}(\mathrm{LN}(E_\text{item} + P_\text{age})) \\
        Y &= \mathrm{LN}(X + \mathrm{drop}(\mathrm{MHA}(X))) \\
        X' &= \mathrm{LN}(Y + \mathrm{drop}(W_2\,\mathrm{GELU}(W_1 Y + b_1) + b_2))

    The last two lines are one block. Positions count back from the latest item, as they do in a
    row that is padded on the left.
    """

    def __init__(
        self,
        dim: int,
        layers: int,
        heads: int,
        max_len: int,
        dropout: float,
        attention_dropout: float,
    ) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.positions = initial(max_len, dim)
        self.norm = layer_norm(dim)
        self.blocks = nn.ModuleList(
            Block(dim, heads, dropout, attention_dropout) for _ in range(layers)
        )

    def forward(self, x: Tensor, age: Tensor, at: Tensor, causal: bool = True) -> Tensor:
        """The outputs ``[len(at), dim]`` at the slots ``at``.

        Args:
            x: ``[rows * width, dim]``, the vector of the item in each slot.
            age: ``[rows, width]``, as in :mod:`~graphrec.models.sequential.packing`.
            causal: Whether a slot reads earlier items only, or its whole sequence.
        """
        rows, width = age.shape
        hidden = ~visible(age, causal)[:, None]
        bias = x.new_zeros(rows, self.heads, width, width).masked_fill_(hidden, -math.inf)
        x = self.norm(x + self.positions.index_select(0, age.flatten()))
        x = ops.dropout(x, self.dropout, self.training)
        *lower, top = self.blocks
        for block in lower:
            x = block(x, bias)
        return top(x, bias, at)


class Block(nn.Module):
    """Self-attention and a feed-forward layer, each followed by a residual sum and a norm."""

    def __init__(self, dim: int, heads: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.head_dim, self.dropout, self.attention_dropout = (
            dim // heads,
            dropout,
            attention_dropout,
        )
        self.project, self.merge = Linear(dim, 3 * dim), Linear(dim, dim)
        self.widen, self.narrow = Linear(dim, 4 * dim), Linear(4 * dim, dim)
        self.attention_norm, self.output_norm = layer_norm(dim), layer_norm(dim)

    def forward(self, x: Tensor, bias: Tensor, at: Tensor | None = None) -> Tensor:
        """The outputs at the slots ``at``, or at all. ``bias`` is added to the attention logits."""
        attended = self.attend(x, bias)
        if at is not None:
            x, attended = x.index_select(0, at), attended.index_select(0, at)
        change = self.merge(attended).to(x.dtype)
        x = self.attention_norm(x + ops.dropout(change, self.dropout, self.training))
        change = self.narrow(F.gelu(self.widen(coarse(x)))).to(x.dtype)
        return self.output_norm(x + ops.dropout(change, self.dropout, self.training))

    def attend(self, x: Tensor, bias: Tensor) -> Tensor:
        # Rows are short, so plain products do as well as fused attention, and unlike it they have
        # a second derivative.
        rows, heads, width, _ = bias.shape
        projected = self.project(coarse(x)).view(rows, width, 3, heads, self.head_dim)
        query, key, value = projected.permute(2, 0, 3, 1, 4).flatten(1, 2).unbind()
        logits = bias.flatten(0, 1).add(torch.bmm(query, key.mT), alpha=self.head_dim**-0.5)
        weights = ops.dropout(logits.softmax(-1), self.attention_dropout, self.training)
        mixed = torch.bmm(weights.to(value.dtype), value).view(rows, heads, width, self.head_dim)
        return mixed.transpose(1, 2).reshape(x.shape)
