"""The small layers that sequence models are made of."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphrec import ops
from graphrec.models.added import Added
from graphrec.models.features import Describer

#: The standard deviation of initial weights, as in BERT.
INITIAL_SCALE = 0.02
#: Products of fewer numbers than this are quick anyway, and stay in float32.
MIN_COARSE = 2**15


def initial(*shape: int) -> nn.Parameter:
    """Freshly drawn weights."""
    return nn.Parameter(torch.empty(shape).normal_(std=INITIAL_SCALE))


def layer_norm(dim: int) -> nn.LayerNorm:
    """Layer normalisation with BERT's ε."""
    return nn.LayerNorm(dim, eps=1e-12)


def coarse(x: Tensor) -> Tensor:
    """``x`` in bfloat16, if it trains on a CPU whose products are then several times faster."""
    large = x.requires_grad and x.numel() >= MIN_COARSE
    return (
        x.bfloat16() if large and x.is_cpu and ops.is_fused(x) and ops.has_bfloat16(x.device) else x
    )


class Linear(nn.Linear):
    """A linear layer in the precision of its input, on the fastest product of the device."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=INITIAL_SCALE)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return ops.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class ItemTable(nn.Module):
    """A row for each item. With ``sparse`` set, a gradient holds only the rows that were read.

    Attributes:
        describer: Adds the vector of an item's attributes to its row.
    """

    def __init__(self, num_items: int, dim: int) -> None:
        super().__init__()
        self.weight = initial(num_items, dim)
        self.sparse = False
        self.describer: Describer | None = None

    def forward(self, items: Tensor | None = None) -> Tensor:
        """The rows ``items``, a flat tensor; or all rows."""
        rows = self._rows(items)
        return rows if self.describer is None else rows + self.describer(items)

    @torch.no_grad()
    def extended(self, added: Added) -> "ItemTable":
        """A fitted table with rows for ``added`` items, and the attributes worked into all rows."""
        rows, table = self(), copy.copy(self)
        describer = self.describer
        said = None if describer is None else ops.unit(added.features.times(describer.vectors))
        table._modules, table.describer = {}, None
        table._parameters = {"weight": nn.Parameter(torch.cat([rows, added.vectors(rows, said)]))}
        return table

    def keeping(self, items: Tensor) -> "ItemTable":
        """A fitted table with the rows of these ``items`` alone."""
        table = copy.copy(self)
        table._modules, table._parameters = {}, {"weight": nn.Parameter(self.weight.data[items])}
        table.describer = self.describer and self.describer.keeping(items)
        return table

    def _rows(self, items: Tensor | None) -> Tensor:
        if items is None:
            return self.weight
        if self.sparse:
            return F.embedding(items, self.weight, sparse=True)
        # Its backward pass is one scatter, several times faster than that of `embedding`.
        return self.weight.index_select(0, items)
