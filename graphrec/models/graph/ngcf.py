"""Neural graph collaborative filtering."""

import torch
from torch import Tensor, nn

from graphrec import nn as gnn
from graphrec import ops
from graphrec.models.graph.layered import LayeredModel


class NGCF(LayeredModel):
    r"""`NGCF <https://arxiv.org/abs/1905.08108>`__ as in its code, by default with 3 layers.

    .. math:: z = x^0 \Vert \operatorname{unit}(x^1) \Vert \dots \Vert \operatorname{unit}(x^L)

    The vectors that feed the next layer are not normalised. L2 is on all parameters, as in the
    paper; the code penalises a batch's outputs. The paper starts from trained factors and the code
    from noise; here the start is the singular vectors of the log.
    """

    paper_layers = 3
    pairwise_start = 2.0
    layer_lr = 0.03

    def conv(self, dim: int) -> nn.Module:
        return gnn.NGCFConv(dim, dim)

    def readout(self, levels: list[Tensor]) -> Tensor:
        return torch.cat([levels[0], *map(ops.unit, levels[1:])], dim=1)
