"""The layer of PinSage."""

import torch
from torch import Tensor

from graphrec import ops
from graphrec.nn.block import Block
from graphrec.nn.conv import Channels, Conv
from graphrec.nn.dense import Dense


class PinSageConv(Conv):
    r"""The convolution of `PinSage <https://arxiv.org/abs/1806.01973>`__, as in its paper.

    .. math::
        n_i = \sum_{j \in N(i)} \alpha_{ij} \operatorname{ReLU}(Q x_j + q), \qquad
        x'_i = \operatorname{unit}\big(\operatorname{ReLU}(W (x_i \Vert n_i) + w)\big)

    :math:`\alpha_{ij}` is the share of :math:`i`'s edges that come from :math:`j`, so an edge that
    is repeated, or weighted, for each visit of a walk gives importance pooling.
    """

    def __init__(self, in_channels: Channels, out_channels: int) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        width = self.takes(in_channels)
        self.neighbour = Dense.of(width, out_channels)
        self.combine = Dense.of(width if width < 0 else width + out_channels, out_channels)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        pooled = self.gather(self.neighbour(x).relu_(), block, block.mean_weights)
        return ops.unit(self.combine(torch.cat([block.at_targets(x), pooled], dim=-1)).relu_())
