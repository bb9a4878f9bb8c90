"""The layer of GC-MC."""

import torch.nn.functional as F
from torch import Tensor

from graphrec import checks, ops
from graphrec.nn.block import Block
from graphrec.nn.conv import SLOPE, Channels, Conv
from graphrec.nn.dense import Dense


class GCMCConv(Conv):
    r"""The encoder of `GC-MC <https://arxiv.org/abs/1706.02263>`__, as NGCF's code has it.

    .. math::
        x'_i = \operatorname{dropout}\Big(
            W_2\, \phi\big(W_1 \operatorname*{mean}_{j \in N(i)} x_j + b_1\big) + b_2\Big)

    :math:`\phi` is LeakyReLU with slope 0.2. The original has a weight matrix for each rating
    level, which one-class data lacks.

    Args:
        symmetric: Whether to weigh by :math:`1 / \sqrt{d_i d_j}` in place of the mean, which is the
            original's other form. It keeps an item's popularity, and ranks far better under BPR.
    """

    reads_targets = False

    def __init__(
        self,
        in_channels: Channels,
        out_channels: int,
        dropout: float = 0.1,
        symmetric: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.dropout = checks.within("dropout", dropout, 0, 1)
        self.symmetric = symmetric
        self.transform = Dense.of(self.takes(in_channels), out_channels)
        self.output = Dense(out_channels, out_channels)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        weights = block.symmetric_weights if self.symmetric else block.mean_weights
        hidden = F.leaky_relu_(self.transform(self.gather(x, block, weights)), SLOPE)
        return ops.dropout(self.output(hidden), self.dropout, self.training)
