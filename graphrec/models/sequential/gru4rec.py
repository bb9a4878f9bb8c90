"""GRU4Rec."""

import torch
from torch import Tensor, nn

from graphrec import checks, ops
from graphrec.models.base import Space
from graphrec.models.sequential.base import SequenceModel
from graphrec.models.sequential.layers import Linear


class GRU4Rec(SequenceModel):
    r"""Recurrent next-item model (`Hidasi et al. <https://arxiv.org/abs/1511.06939>`__).

    .. math:: g_t = \mathrm{GRU}(\mathrm{drop}(e_{i_t}), g_{t-1}), \quad s_{ti} = (W g_t + b) e_i

    This follows RecBole's form: one layer without biases, one item table for inputs and scores,
    and cross-entropy over all items in place of the paper's in-batch ranking losses.

    Args:
        dim: The width of item vectors.
        hidden_dim: The width of the recurrent state.
        max_len: The most items that the encoder reads. Longer histories train in windows.
        dropout: The rate on inputs.
    """

    effort = 2.0

    def __init__(
        self, dim: int = 64, hidden_dim: int = 128, max_len: int = 50, dropout: float = 0.3
    ) -> None:
        super().__init__(dim, max_len)
        self.hidden_dim = checks.whole("hidden_dim", hidden_dim)
        self.dropout = checks.within("dropout", dropout, 0, 1)

    def make_encoder(self) -> nn.Module:
        return Recurrent(self.dim, self.hidden_dim, self.dropout)

    def floats_per_slot(self, width: int) -> int:
        return 6 * self.dim + 16 * self.hidden_dim

    def space(self) -> Space:
        return {"dropout": (0.0, 0.15, 0.3, 0.45, 0.6)} | super().space()


class Recurrent(nn.Module):
    """A GRU that runs along packed rows, and forgets its state where a sequence ends."""

    def __init__(self, dim: int, hidden_dim: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.cell, self.output = nn.GRUCell(dim, hidden_dim, bias=False), Linear(hidden_dim, dim)
        for weight in (self.cell.weight_ih, self.cell.weight_hh, self.output.weight):
            nn.init.xavier_uniform_(weight)

    def forward(self, x: Tensor, age: Tensor, at: Tensor) -> Tensor:
        x = ops.dropout(x, self.dropout, self.training).unflatten(0, age.shape)
        goes_on = (age.T > 0).to(x.dtype)[:, :, None]
        carried, states = x.new_zeros(len(x), self.cell.hidden_size), []
        for column, keep in zip(x.transpose(0, 1).contiguous(), goes_on, strict=True):
            states.append(self.cell(column, carried))
            carried = states[-1] * keep
        return self.output(torch.stack(states, 1).flatten(0, 1).index_select(0, at))
