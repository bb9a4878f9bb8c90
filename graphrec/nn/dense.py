"""The linear map that layers are made of."""

from torch import Tensor, nn

from graphrec import ops


class Dense(nn.Linear):
    """A linear map with Xavier's initialisation, a zero bias, and the fastest product at hand."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight, self.bias)
