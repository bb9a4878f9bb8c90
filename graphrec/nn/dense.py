"""The linear maps that layers are made of."""

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from graphrec import ops


class Dense(nn.Linear):
    """A linear map with Xavier's initialisation, a zero bias, and the fastest product at hand."""

    @staticmethod
    def of(in_features: int, out_features: int, bias: bool = True) -> "Dense":
        """One whose first input settles ``in_features``, if that is negative."""
        if in_features < 0:
            return _LazyDense(out_features, bias)
        return Dense(in_features, out_features, bias)

    def sized(self, in_features: int) -> "Dense":
        """This map, for a layer that reads its weights without calling it."""
        return self

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)


class _LazyDense(nn.LazyLinear, Dense):  # type: ignore[misc]  # Its weights are lazy ones.
    cls_to_become = Dense

    def sized(self, in_features: int) -> Dense:
        self(torch.empty(0, in_features, dtype=self.weight.dtype, device=self.weight.device))
        return self


class Alignment(LazyModuleMixin, nn.Module):
    """Takes targets to the width of the sources. Between equal widths it has no weights."""

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        self.weight = nn.UninitializedParameter()
        if min(source, target) >= 0:
            self._make(source, target)

    def initialize_parameters(self, sources: Tensor, targets: Tensor) -> None:
        if is_lazy(self.weight):
            self._make(sources.shape[1], targets.shape[1])

    def reset_parameters(self) -> None:
        if not is_lazy(self.weight) and self.weight.numel():
            nn.init.xavier_uniform_(self.weight)

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        if targets.shape[1] == sources.shape[1] or not self.weight.numel():
            return targets
        return ops.linear(targets, self.weight)

    def _make(self, source: int, target: int) -> None:
        self.weight.materialize((0, 0) if source == target else (source, target))
        self.reset_parameters()
