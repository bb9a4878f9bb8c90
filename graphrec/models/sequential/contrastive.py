"""Next-item training with a contrastive term, shared by CL4SRec and DuoRec."""

from abc import abstractmethod

import torch
from torch import Generator, Tensor

from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.models.objective import Recipe
from graphrec.models.sequential.network import SequenceNetwork
from graphrec.models.sequential.objectives import Batch, Columns, NextItem
from graphrec.models.sequential.packing import Steps
from graphrec.models.sequential.sequences import Windows

#: A logit that the softmax ignores. It is finite, so that a weight of 0 cancels it.
IGNORED = -1e9


class Contrastive(NextItem):
    r"""Adds ``weight`` times a loss under which each view must pick out its partner.

    .. math:: -\frac{1}{2N} \sum_a \ln \frac{\exp(h_a \cdot h_{a'} / \sqrt d)}
        {\sum_{b \ne a} \exp(h_a \cdot h_b / \sqrt d)}

    Each window has two views, :math:`a` and :math:`a'`, and :math:`h` is a view's last state.
    :math:`N` counts the batch's predictions, not its windows: a last state, which is the one that
    serves, makes one prediction a window, and ``weight`` is the contrast's against that one.

    The authors' products are unscaled, and their models shrink all states until those are small
    enough. Here only the last states would shrink, and then no longer suit the item table.

    Windows and views go through the encoder in one pass. Every worker encodes all views, because
    each is a negative for all others.
    """

    def __init__(
        self, model: SequenceNetwork, data: Feedback, recipe: Recipe, weight: float
    ) -> None:
        super().__init__(model, data, recipe)
        self.weight = weight

    @abstractmethod
    def views(
        self, windows: Windows, inputs: Ragged, generator: Generator
    ) -> tuple[Ragged, Ragged]:
        """Two sequences for each window, neither of them empty."""

    def draw(self, windows: Windows, steps: Steps, generator: Generator) -> Columns:
        inputs, targets = self.shifted(windows, generator)
        views = self.views(windows, inputs, generator)
        items, age, (slots, *view_slots) = steps.pack([inputs], shared=views)
        last = [at[view.ptr[1:] - 1] for at, view in zip(view_slots, views, strict=True)]
        examples = torch.arange(len(inputs), device=slots.device)
        weights = steps.shares(inputs.rows)[inputs.ptr[:-1]] * steps.mine * (self.weight / 2)
        real = torch.ones_like(steps.mine)
        pairs = steps.deal(examples, torch.stack(last, 1), weights, real, shared=True)
        asked = self.predictions(windows, steps, generator, inputs.rows, slots, targets)
        return [items, age, *pairs, *asked]

    def loss(self, batch: Batch) -> Tensor:
        items, age, pairs, weights, real, at, *asked = batch
        states = self.model(items, age, torch.cat([at, pairs.flatten()]))
        states, views = states.split([len(at), pairs.numel()])
        views = views * views.shape[1] ** -0.25
        return self.prediction_loss(states, *asked) + contrast(views, weights, real)


def contrast(views: Tensor, weights: Tensor, real: Tensor) -> Tensor:
    """The weighted loss of ``views [2 * pairs, dim]``, in which partners are adjacent.

    ``weights`` and ``real`` have one entry a pair. A pair that is not real is padding.
    """
    itself = torch.eye(len(views), dtype=torch.bool, device=views.device)
    ignored = itself | ~real[:, None].expand(-1, 2).flatten()
    normalisers = (views @ views.T).masked_fill(ignored, IGNORED).logsumexp(1).view(-1, 2)
    first, second = views.unflatten(0, (-1, 2)).unbind(1)
    return (weights * (normalisers.sum(1) - 2 * (first * second).sum(1))).sum()
