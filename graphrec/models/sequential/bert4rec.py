"""BERT4Rec."""

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from graphrec import checks
from graphrec.data.feedback import Feedback, Sizes
from graphrec.data.ragged import Ragged, offsets
from graphrec.models.base import Space
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential import sequences
from graphrec.models.sequential.layers import ItemTable, Linear, layer_norm
from graphrec.models.sequential.objectives import Columns, SequenceObjective
from graphrec.models.sequential.packing import Steps
from graphrec.models.sequential.transformer_model import TransformerModel

#: The share of windows with only the last item hidden, which is the task met when scoring.
LAST_ONLY = 0.1


class BERT4Rec(TransformerModel):
    r"""Fills in hidden items from both sides (`Sun et al. <https://arxiv.org/abs/1904.06690>`__).

    .. math:: s_{ti} = \mathrm{LN}(\mathrm{GELU}(W h_t + b)) \cdot e_i + b_i

    To predict the next item, it reads a history with one hidden item appended. The defaults are
    the authors' for Amazon Beauty, with a higher learning rate for a far shorter run.

    Args:
        dim, layers, heads, max_len: As in :class:`SASRec`.
        dropout: The rate on inputs and the output of each sub-layer.
        attention_dropout: The rate on attention weights.
        mask_share: The share of a window's items that training hides, one at least.
    """

    effort = 5.0
    masks = True

    def __init__(
        self,
        dim: int = 64,
        layers: int = 2,
        heads: int = 2,
        max_len: int = 50,
        dropout: float = 0.5,
        attention_dropout: float = 0.2,
        mask_share: float = 0.6,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.attention_dropout = checks.within("attention_dropout", attention_dropout, 0, 1)
        self.mask_share = checks.within("mask_share", mask_share, 0, 1)

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.head = nn.Sequential(Linear(self.dim, self.dim), nn.GELU(), layer_norm(self.dim))
        self.biases = ItemTable(sizes.num_items, 1)
        nn.init.zeros_(self.biases.weight)

    def forward(self, items: Tensor, age: Tensor, at: Tensor) -> Tensor:
        return self.encoder(self.embed(items), age, at, causal=False)

    def queries(self, states: Tensor) -> Tensor:
        # A last coordinate of 1 meets the item's bias, so that the score stays a dot product.
        return F.pad(self.head(states), (0, 1), value=1.0)

    def keys(self, items: Tensor | None = None) -> Tensor:
        return torch.cat([self.items(items), self.biases(items)], dim=1)

    def prompts(self, histories: Ragged) -> Ragged:
        latest = histories.tail(self.max_len - 1)
        count = len(latest.values)
        values = latest.values.new_full((count + len(latest),), sequences.MASK)
        values[torch.arange(count, device=values.device) + latest.rows] = latest.values
        return Ragged(offsets(latest.lengths + 1), values)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [Cloze(self, data, recipe, self.max_len)]

    def space(self) -> Space:
        return {"mask_share": (0.15, 0.3, 0.45, 0.6)} | super().space()


class Cloze(SequenceObjective):
    """Hides some items of each window and asks for them."""

    model: BERT4Rec

    def draw(self, windows: sequences.Windows, steps: Steps, generator: Generator) -> Columns:
        whole = sequences.cut(self.data.histories.values, windows.starts, windows.lengths)
        counts = (self.model.mask_share * whole.lengths).round().clamp(min=1)
        hidden = torch.where(
            (sequences.uniform(counts, generator) < LAST_ONLY)[whole.rows],
            sequences.ages(whole) == 0,
            sequences.random_places(whole, counts, generator),
        )
        items, age, (slots,) = steps.pack([sequences.masked(whole, hidden)])
        asked = whole.rows[hidden], slots[hidden], whole.values[hidden]
        return [items, age, *self.predictions(windows, steps, generator, *asked)]
