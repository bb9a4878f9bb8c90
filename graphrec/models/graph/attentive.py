"""The attentive multi-task GCN."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphrec import checks
from graphrec.data.clock import Duration
from graphrec.models.graph.model import GraphModel
from graphrec.nn import AttentiveConv, Block


class AttentiveGCN(GraphModel):
    """The attentive multi-task GCN of `Shao, Fu and Cheng <https://arxiv.org/abs/2401.10316>`__.

    Each :class:`~graphrec.nn.AttentiveConv` pulls a node towards its neighbours, which models a
    stronger preference, and every level must rank well by itself. For the paper's own model, pass
    ``residual=False`` here and ``loss="bpr"`` to ``fit``.

    Args:
        tasks: The number of levels, K. With 1 this is matrix factorisation.
        attention_dim: The width of the attention's hidden layer.
        task_weights: ``"equal"``, ``"learned"``, or one number for each task.
        dropout: On the table.
        edge_dropout: The share of edges left out of each training step.
        residual: Whether each layer adds its input to its output, which is more accurate.
        half_life: As in :class:`GraphModel`.
    """

    l2 = 0.25

    def __init__(
        self,
        dim: int = 256,
        tasks: int = 2,
        attention_dim: int = 64,
        task_weights: str | Sequence[float] = "equal",
        dropout: float = 0.1,
        edge_dropout: float = 0.0,
        residual: bool = True,
        half_life: Duration | None = None,
    ) -> None:
        dim, tasks = checks.whole("dim", dim), checks.whole("tasks", tasks)
        attention_dim = checks.whole("attention_dim", attention_dim)
        layer = dim, dim, attention_dim, edge_dropout, residual
        convs = (AttentiveConv(*layer) for _ in range(tasks - 1))
        super().__init__(convs, dim, True, task_weights, dropout, half_life=half_life)
        self.tasks, self.attention_dim = tasks, attention_dim
        self.edge_dropout, self.residual = (
            checks.within("edge_dropout", edge_dropout, 0, 1),
            residual,
        )

    def shares(self, user: int, own: Tensor) -> Tensor:
        """Above level 0, an item counts as much as the first layer attends to it."""
        shares = super().shares(user, own)
        if self.tasks > 1:
            items = self.table[own + self.num_users]
            row = int(self.trained_as[user]) if user >= 0 else -1
            x = torch.cat([items, (self.table[row] if row >= 0 else items.mean(0)).unsqueeze(0)])
            sources = torch.arange(len(own), device=own.device)
            star = Block.from_edges(sources, torch.full_like(sources, len(own)), len(x))
            block = star.select(own.new_tensor([len(own)]))
            conv = self.convs[0]
            assert isinstance(conv, AttentiveConv)
            shares[1:] = conv.attention(x, block, x.new_zeros(len(own)))
        return shares
