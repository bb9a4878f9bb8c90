"""Graph convolutional matrix completion."""

from torch import Tensor

from graphrec.models.graph.layered import LayeredModel
from graphrec.nn import GCMCConv


class GCMC(LayeredModel):
    """`GC-MC <https://arxiv.org/abs/1706.02263>`__ as in NGCF's code, by default with 1 layer.

    The last level alone is scored, by a dot product in place of the original's rating decoder.
    NGCF's paper starts it from trained factors; here the start is the singular vectors of the log.
    """

    paper_layers = 1
    pairwise_start = 2.0
    layer_lr = 0.03
    l2 = 0.01

    def conv(self, dim: int) -> GCMCConv:
        return GCMCConv(dim, dim)

    def readout(self, levels: list[Tensor]) -> Tensor:
        return levels[-1]
