"""The layer of NGCF."""

import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.nn.block import Block
from graphrec.nn.conv import SLOPE, Channels, Conv
from graphrec.nn.dense import Dense


class NGCFConv(Conv):
    r"""The convolution of `NGCF <https://arxiv.org/abs/1905.08108>`__, as its code computes it.

    .. math::
        s_i = \operatorname*{mean}_{j \in N(i) \cup \{i\}} x_j, \qquad
        x'_i = \operatorname{dropout}\big(\phi(W_1 s_i + b_1) + \phi(W_2 (s_i \odot x_i) + b_2)\big)

    :math:`\phi` is LeakyReLU with slope 0.2. The paper's formula differs: it normalises
    symmetrically, has no biases, and has one activation around the sum.
    """

    self_loops = True

    def __init__(self, in_channels: Channels, out_channels: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.dropout = checks.within("dropout", dropout, 0, 1)
        width = self.takes(in_channels)
        self.transform = Dense.of(width, out_channels)
        self.interact = Dense.of(width, out_channels)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        mean, own = self.gather(x, block, block.mean_weights), self.own(x, block)
        maps = [dense.sized(x.shape[1]) for dense in (self.transform, self.interact)]
        weights, biases = torch.stack([m.weight for m in maps]), torch.stack([m.bias for m in maps])
        dropout = self.dropout if self.training else 0.0
        return ops.interaction(mean, own, weights, biases, SLOPE, dropout)
