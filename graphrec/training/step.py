"""One step of training."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from graphrec import distributed
from graphrec.models.objective import Objective
from graphrec.training.adam import Adam
from graphrec.training.replay import Replay
from graphrec.training.sam import Gradients, sharpness_aware


class Stepper:
    """Follows a batch's gradient, summed over the workers and perhaps sharpness-aware."""

    def __init__(self, objective: Objective) -> None:
        self.objective, recipe = objective, objective.recipe
        self.adam = Adam(objective.parameter_groups(), recipe.weight_decay, recipe.betas)
        self.parameters = self.adam.parameters
        self.device = self.parameters[0].device
        self.averages = [p.detach().clone() for p in self.parameters] if recipe.average else []
        self.count = 0
        # Not a method: a cycle through it would keep the recordings' memory until a collection.
        self._local: Gradients = partial(_differentiate, objective, self.parameters)
        if objective.replayable and self.device.type == "cuda":
            self._local = Replay(self._local, self.device)

    def __call__(self, batch: Any, factor: float = 1.0) -> Tensor:
        """Step at ``factor`` times the learning rate. The loss stays on the device."""
        recipe = self.objective.recipe
        gradients_of: Gradients = self._summed
        if recipe.sam:
            gradients_of = sharpness_aware(gradients_of, self.parameters, recipe.sam)
        loss, gradients = gradients_of(batch)
        self.adam.step(gradients, factor)
        self.count += 1
        if self.averages:
            # It looks back over at most an eighth of the steps, so a short run forgets its start.
            weight = max(1 - recipe.average, 8 / (self.count + 7))
            with torch.no_grad():
                torch._foreach_lerp_(self.averages, self.parameters, weight)
        return loss

    def state(self) -> list[Tensor]:
        """All that the next steps depend on, apart from the model and :attr:`count`."""
        return [*self.adam.means, *self.adam.squares, *self.adam.steps, *self.averages]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """A block in which the model has the averaged weights, if there are any."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for parameter, average in zip(self.parameters, self.averages, strict=False):
            parameter.data, average.data = average.data, parameter.data

    def _summed(self, batch: Any) -> tuple[Tensor, list[Tensor]]:
        loss, gradients = self._local(batch)
        loss, *gradients = distributed.summed([loss, *gradients])
        return loss, gradients


def _differentiate(
    objective: Objective, parameters: list[Tensor], batch: Any
) -> tuple[Tensor, list[Tensor]]:
    with torch.enable_grad(), _fast_products(parameters[0].device):
        loss = objective.loss(batch)
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return loss.detach(), list(gradients)


@contextmanager
def _fast_products(device: torch.device) -> Iterator[None]:
    """TF32 on a GPU: its error is far below the noise of a gradient."""
    if device.type != "cuda":
        yield
        return
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before
