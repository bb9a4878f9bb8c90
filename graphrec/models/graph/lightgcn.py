"""LightGCN."""

import torch
from torch import Tensor, nn

from graphrec import nn as gnn
from graphrec.models.graph.layered import LayeredModel


class LightGCN(LayeredModel):
    r"""`LightGCN <https://arxiv.org/abs/2002.02126>`__, by default with 3 layers.

    .. math:: z = \operatorname{mean}(x^0, \dots, x^L)

    The table starts as in the paper (Xavier) under BPR. L2 is weight decay on the whole table, as
    in the paper's formula; its code penalises only a batch's rows.
    """

    paper_layers = 3
    l2 = 0.003

    def conv(self, dim: int) -> nn.Module:
        return gnn.LightConv()

    def readout(self, levels: list[Tensor]) -> Tensor:
        return torch.stack(levels).mean(0)
