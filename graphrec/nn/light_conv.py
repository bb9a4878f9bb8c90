"""The layers of LightGCN and XSimGCL."""

import torch
from torch import Tensor

from graphrec import checks, ops
from graphrec.nn.block import Block
from graphrec.nn.conv import Conv


class LightConv(Conv):
    r"""The convolution of `LightGCN <https://arxiv.org/abs/2002.02126>`__.

    .. math:: x'_i = \sum_{j \in N(i)} \frac{x_j}{\sqrt{d_i d_j}}

    Args:
        noise: :math:`\varepsilon` of `XSimGCL <https://arxiv.org/abs/2209.02544>`__. In training,
            each output moves this far in a random direction within its own orthant.
    """

    reads_targets = False

    def __init__(self, noise: float = 0.0) -> None:
        super().__init__()
        self.noise = checks.within("noise", noise)

    def convolve(self, x: Tensor, block: Block) -> Tensor:
        x = self.gather(x, block, block.symmetric_weights)
        if self.training and self.noise:
            x = torch.addcmul(x, x.detach().sign(), ops.unit(torch.rand_like(x)), value=self.noise)
        return x
