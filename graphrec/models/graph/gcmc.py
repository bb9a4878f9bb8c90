"""Graph convolutional matrix completion."""

from collections.abc import Sequence

from torch import Tensor, nn

from graphrec import nn as gnn
from graphrec.data.clock import Duration
from graphrec.models.graph.layered import LayeredModel


class GCMC(LayeredModel):
    """`GC-MC <https://arxiv.org/abs/1706.02263>`__ as in NGCF's code, by default with 1 layer.

    The last level alone is scored, by a dot product in place of the original's rating decoder.
    NGCF's paper starts it from trained factors; here the start is the singular vectors of the log.
    Under a pairwise loss it has that code's L2 on a batch's outputs, since the layer can undo what
    weight decay does to the table.

    Args:
        symmetric: As in :class:`~graphrec.nn.GCMCConv`.
    """

    paper_layers = 1
    pairwise_start = 2.0
    output_l2 = 0.01
    l2 = 0.01

    def __init__(
        self,
        dim: int = 64,
        layers: int | None = None,
        multi_task: bool = False,
        task_weights: str | Sequence[float] = "equal",
        dropout: float = 0.0,
        symmetric: bool = False,
        half_life: Duration | None = None,
    ) -> None:
        self.symmetric = symmetric
        super().__init__(dim, layers, multi_task, task_weights, dropout, half_life=half_life)

    def conv(self, dim: int) -> nn.Module:
        return gnn.GCMCConv(dim, dim, symmetric=self.symmetric)

    def readout(self, levels: list[Tensor]) -> Tensor:
        return levels[-1]
