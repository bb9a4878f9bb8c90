"""Matrix factorisation."""

from torch import Tensor

from graphrec.data.clock import Duration
from graphrec.models.graph.model import GraphModel


class MF(GraphModel):
    r"""A table and no layers. With ``loss="bpr"``, `MF-BPR <https://arxiv.org/abs/1205.2618>`__.

    .. math:: s_{ui} = x_u \cdot x_i
    """

    def __init__(
        self, dim: int = 256, dropout: float | None = None, half_life: Duration | None = None
    ) -> None:
        super().__init__([], dim, dropout=dropout, half_life=half_life)

    def readout(self, levels: list[Tensor]) -> Tensor:
        return levels[0]
