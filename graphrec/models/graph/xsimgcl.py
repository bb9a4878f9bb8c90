"""XSimGCL."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graphrec import checks, ops
from graphrec import nn as gnn
from graphrec.data.clock import Duration
from graphrec.data.feedback import Feedback
from graphrec.losses import Softmax
from graphrec.models.graph.layered import LayeredModel
from graphrec.models.graph.pairs import PairObjective, Pairs
from graphrec.models.objective import Objective, Recipe


class XSimGCL(LayeredModel):
    r"""`XSimGCL <https://arxiv.org/abs/2209.02544>`__ as in SELFRec, by default with 3 layers.

    .. math:: z = \operatorname{mean}(x^1, \dots, x^L), \qquad L = L_{BPR} + w\, C(z, x^1)

    Every layer adds noise in training. :math:`C` is the cosine softmax in which a node's :math:`z`
    must pick its own :math:`x^1`, among the batch's distinct users and among its distinct positive
    items. L2 is weight decay, where the code penalises the norm of a batch's outputs.

    Args:
        noise: The length of the noise, ε.
        contrast: :math:`w`.
        temperature: That of :math:`C`.
    """

    paper_layers = 3
    default_loss = "bpr"
    l2 = 0.0

    def __init__(
        self,
        dim: int = 64,
        layers: int | None = None,
        multi_task: bool = False,
        task_weights: str | Sequence[float] = "equal",
        noise: float = 0.2,
        contrast: float = 0.2,
        temperature: float = 0.15,
        half_life: Duration | None = None,
    ) -> None:
        self.noise = noise
        super().__init__(dim, layers, multi_task, task_weights, half_life=half_life)
        self.contrast = checks.within("contrast", contrast)
        self.temperature = checks.positive("temperature", temperature)

    def conv(self, dim: int) -> nn.Module:
        return gnn.LightConv(self.noise)

    def readout(self, levels: list[Tensor]) -> Tensor:
        return torch.stack(levels[1:]).mean(0)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [ContrastObjective(self, data, recipe)]


class ContrastObjective(PairObjective):
    """A pairwise loss plus the contrast between the output and the first layer."""

    model: XSimGCL

    def loss(self, batch: Pairs) -> Tensor:
        levels, size = self.levels(batch), len(batch.weights)
        output, first = ops.unit(self.model.readout(levels)), ops.unit(levels[1])
        sides = slice(0, size), slice(size, 2 * size)
        contrast = sum(self.contrast(batch.nodes[s], output[s], first[s]) for s in sides)
        return self.joint_loss(levels, batch) + self.model.contrast * batch.weights.sum() * contrast

    def contrast(self, nodes: Tensor, anchors: Tensor, partners: Tensor) -> Tensor:
        """The mean over the distinct ``nodes`` of the loss of picking one's own partner."""
        # Repeats are masked rather than removed, which keeps the shapes fixed.
        ordered, order = nodes.sort(stable=True)
        is_first = ordered.diff(prepend=ordered[:1] - 1) > 0
        distinct = anchors.new_empty(len(nodes)).scatter(0, order, is_first.to(anchors.dtype))
        softmax, weights = Softmax(self.model.temperature), distinct / distinct.sum()
        return softmax(anchors, partners, partners, weights, log_q=1e4 * (1 - distinct))
