"""PinSage."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphrec import checks
from graphrec import nn as gnn
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback, Sizes
from graphrec.models.graph.layered import LayeredModel
from graphrec.models.objective import Recipe
from graphrec.nn import Block, Dense
from graphrec.sampling import most_visited, seeded

WALK_LENGTH = 2


class PinSage(LayeredModel):
    r"""`PinSage <https://arxiv.org/abs/1806.01973>`__, by default with 2 layers.

    .. math:: z = G_2 \operatorname{ReLU}(G_1 x^L + g)

    The layers, the head and the random-walk neighbourhoods with importance pooling are the paper's.
    The user–item graph, the table and the loss are those of NGCF's comparison. The head matters:
    without it scores would lie in [0, 1], so with ``multi_task`` it serves every level above 0.
    NGCF's paper starts it from trained factors; here the start is the singular vectors of the log.
    Under a pairwise loss it has the L2 of NGCF's code on a batch's outputs: weight decay on the
    table does not reach through levels of length 1.

    Args:
        neighbours: How many of the most visited nodes make a neighbourhood.
        walks: How many walks of two steps start from each node.
    """

    paper_layers = 2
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
        neighbours: int = 32,
        walks: int = 100,
        half_life: Duration | None = None,
    ) -> None:
        super().__init__(dim, layers, multi_task, task_weights, dropout, half_life=half_life)
        self.neighbours = checks.whole("neighbours", neighbours)
        self.walks = checks.whole("walks", walks)

    def conv(self, dim: int) -> nn.Module:
        return gnn.PinSageConv(dim, dim)

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        dim = self.dim
        self.head = nn.Sequential(Dense(dim, dim), nn.ReLU(), Dense(dim, dim, bias=False))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        super().start(data, recipe)
        # Levels have no negative entries, so they are all alike until the head centres them.
        identity = torch.eye(self.dim)
        self.head.get_parameter("0.weight").data.copy_(2 * identity)
        self.head.get_parameter("2.weight").data.copy_(2 * (identity - 1 / self.dim))

    def neighbourhoods(self, graph: Block) -> Block:
        # A fixed seed: whoever evaluates the fitted layers again must find the same neighbours.
        generator = seeded(0, graph.degree.device)
        adjacency, visits = most_visited(
            graph.adjacency, self.neighbours, self.walks, WALK_LENGTH, generator
        )
        return Block(adjacency, graph.degree, visits)

    def task_vectors(self, levels: list[Tensor]) -> list[Tensor]:
        if self.multi_task:
            return [levels[0], *map(self.head, levels[1:])]
        return [self.head(levels[-1])]
