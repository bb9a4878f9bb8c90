"""Adam for dense gradients and for gradients of a few rows."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

#: A CPU updates rows in pieces of this many numbers, which stay in its cache.
NUMBERS_AT_ONCE = 2**18


class Adam:
    """Torch's fused Adam. Given a sparse gradient, it reads and writes those rows alone.

    Args:
        groups: Dictionaries of ``params`` and their ``lr``.
    """

    def __init__(
        self,
        groups: list[dict[str, Any]],
        weight_decay: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        trained = [(p, group["lr"]) for group in groups for p in group["params"] if p.requires_grad]
        self.parameters: list[Tensor] = [parameter for parameter, _ in trained]
        self.rates: list[float] = [rate for _, rate in trained]
        self.weight_decay, self.betas = weight_decay, betas
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.steps = [torch.zeros((), device=p.device) for p in self.parameters]

    @torch.no_grad()
    def step(self, gradients: list[Tensor], factor: float) -> None:
        """Move the parameters, at ``factor`` times their learning rates."""
        by_rate: dict[float, list[tuple[Tensor, ...]]] = {}
        state = zip(self.parameters, self.means, self.squares, strict=True)
        for wholes, gradient, steps, rate in zip(
            state, gradients, self.steps, self.rates, strict=True
        ):
            if not gradient.is_sparse:
                by_rate.setdefault(rate, []).append((*wholes, gradient.contiguous(), steps))
                continue
            rows, values = _distinct_rows(gradient)
            size = max(NUMBERS_AT_ONCE // values.shape[1] if rows.is_cpu else len(rows), 1)
            for some, slopes in zip(rows.split(size), values.split(size), strict=True):
                parts = [whole.index_select(0, some) for whole in wholes]
                self._update([(*parts, slopes.contiguous(), steps.clone())], rate * factor)
                for whole, part in zip(wholes, parts, strict=True):
                    whole.index_copy_(0, some, part)
            steps += 1
        for rate, members in by_rate.items():
            self._update(members, rate * factor)

    def _update(self, members: list[tuple[Tensor, ...]], lr: float) -> None:
        parameters, means, squares, gradients, steps = map(list, zip(*members, strict=True))
        adam(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=parameters[0].device.type in ("cpu", "cuda"),
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )


def _distinct_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of a sparse gradient and their values, without a copy if none repeats."""
    if not (gradient._indices()[0].diff() > 0).all():
        gradient = gradient.coalesce()
    return gradient._indices()[0], gradient._values()
