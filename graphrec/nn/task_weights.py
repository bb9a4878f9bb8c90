"""The weights of the levels in multi-task learning."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphrec import checks


class TaskWeights(nn.Module):
    r"""Joins the losses of :math:`K` tasks into :math:`\sum_k w_k L_k`, with :math:`\sum w_k = 1`.

    Learned weights would all go to the easiest task, so they pay
    :math:`\mathrm{KL}(\text{uniform} \Vert w)`, which is infinite where a weight is 0.

    Args:
        weights: ``"equal"``, ``"learned"``, or one positive number for each task.
    """

    logits: Tensor

    def __init__(self, num_tasks: int, weights: str | Sequence[float] = "equal") -> None:
        super().__init__()
        self.learned = isinstance(weights, str) and weights == "learned"
        if isinstance(weights, str) and weights in ("equal", "learned"):
            weights = [1.0] * num_tasks
        if isinstance(weights, str) or len(weights) != num_tasks:
            raise ValueError(
                f"task_weights must be 'equal', 'learned' or {num_tasks} numbers, one for each "
                f"task, not {weights!r}"
            )
        logits = torch.tensor([checks.positive("a task weight", w) for w in weights]).log()
        if self.learned:
            self.logits = nn.Parameter(logits)
        else:
            self.register_buffer("logits", logits)

    @property
    def weights(self) -> Tensor:
        """``[tasks]``."""
        return self.logits.softmax(0)

    def forward(self, losses: Tensor, share: Tensor | float = 1.0) -> Tensor:
        """The joint loss from ``losses`` ``[tasks]``, which cover this ``share`` of a batch."""
        weights = self.weights
        loss = (weights * losses).sum()
        return loss - share * (len(weights) * weights).log().mean() if self.learned else loss
