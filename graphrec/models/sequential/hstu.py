"""HSTU."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from graphrec import losses, ops
from graphrec.data.events import Events
from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential import sequences
from graphrec.models.sequential.layers import Linear, coarse, initial
from graphrec.models.sequential.objectives import NextItem
from graphrec.models.sequential.packing import visible
from graphrec.models.sequential.transformer_model import TransformerModel

#: Gaps fall into this many classes, two for each doubling, which reach from a second to a century.
GAPS = 64
#: A logit at which SiLU and its slope are 0.
HIDDEN = -1e4
#: The share of windows that train without their times, as a visitor's items come without any.
UNDATED = 0.1
#: A bias is one number where a product sums many, so it learns at this many times their rate.
BIAS_RATE = 10


class HSTU(TransformerModel):
    r"""Gated attention that sees time gaps (`Zhai et al. <https://arxiv.org/abs/2402.17152>`__).

    .. math::
        U, V, Q, K &= \mathrm{SiLU}(W_1\,\mathrm{LN}(X)) \\
        A_{ij} &= \mathrm{SiLU}(Q_i \cdot K_j + p_{i - j} + g(t_i - t_j)) \quad (j \le i) \\
        X' &= X + W_2\,\mathrm{drop}(\mathrm{LN}(A V) \odot U)

    Each layer learns a bias :math:`p` for each distance in rows, and :math:`g` for each class of
    gap in time. The authors' code counts gaps from the time of the row that is predicted. Nobody
    knows that when a list is made, so here they count from the latest row that is read.

    Gaps come from dates or Unix times. With other times, the model reads the order alone. The
    dropout and the softmax's temperature, 0.05, are the authors' for MovieLens.

    Args:
        dim: The width of item vectors and states.
        layers: The number of layers.
        heads: The number of attention heads, which must divide ``dim``.
        max_len: The most items that the encoder reads. Longer histories train in windows.
        dropout: The rate on inputs and on each layer's gated values.
    """

    default_loss = "softmax"
    default_softmax = losses.Softmax(temperature=0.05)

    def __init__(
        self,
        dim: int = 128,
        layers: int = 4,
        heads: int = 2,
        max_len: int = 200,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)

    def make_encoder(self) -> nn.Module:
        return Transducer(self.dim, self.layers, self.heads, self.max_len, self.dropout)

    def tokens(self, histories: Events) -> Ragged:
        """Each row's item, and the whole seconds from it to the last row of its history."""
        seconds = torch.zeros_like(histories.values)
        if histories.clock is not None and histories.clock.real and len(seconds):
            ptr = histories.ptr.numpy(force=True)
            ages = histories.ages - histories.ages[ptr[1:] - 1].repeat(np.diff(ptr))
            seconds = torch.from_numpy(ages.round().astype(np.int64)).to(seconds.device)
        return Ragged(histories.ptr, torch.stack([histories.values, seconds], 1))

    def forward(self, items: Tensor, age: Tensor, at: Tensor) -> Tensor:
        items, seconds = items.unbind(-1)
        return self.encoder(self.embed(items), age, at, seconds)

    def floats_per_slot(self, width: int) -> int:
        return self.layers * (20 * self.dim + (3 * self.heads + 1) * width + GAPS) + 6 * width

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [Dated(self, data, recipe)]


class Dated(NextItem):
    """Next-item training in which some windows have all their rows at one time."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[bool, list[nn.Parameter]] = {False: [], True: []}
        for name, parameter in self.model.named_parameters():
            groups[name.endswith(("by_distance", "by_gap"))].append(parameter)
        lr = self.recipe.lr
        return [{"params": groups[False], "lr": lr}, {"params": groups[True], "lr": lr * BIAS_RATE}]

    def inputs(self) -> list[Tensor]:
        return [*super().inputs(), self.tokens]

    def shifted(self, windows: sequences.Windows, generator: Generator) -> tuple[Ragged, Tensor]:
        inputs, targets = super().shifted(windows, generator)
        inputs.values[:, 1] *= (sequences.uniform(windows.users, generator) >= UNDATED)[inputs.rows]
        return inputs, targets


class Transducer(nn.Module):
    """The layers of HSTU, on packed sequences."""

    def __init__(self, dim: int, layers: int, heads: int, max_len: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.max_len = dropout, max_len
        self.units = nn.ModuleList(Unit(dim, heads, max_len, dropout) for _ in range(layers))

    def forward(self, x: Tensor, age: Tensor, at: Tensor, seconds: Tensor) -> Tensor:
        """The outputs at the slots ``at``. ``seconds`` is the time since each slot's row."""
        gaps = gap_classes(seconds).masked_fill_(~visible(age, causal=True), GAPS)
        slots = torch.arange(age.shape[1], device=age.device)
        distances = (slots[:, None] - slots).clamp(0, self.max_len - 1)
        x = ops.dropout(x * x.shape[1] ** 0.5, self.dropout, self.training)
        for unit in self.units:
            x = unit(x, gaps, distances)
        return x.index_select(0, at)


def gap_classes(seconds: Tensor) -> Tensor:
    r"""``[rows, width, width]``: :math:`\lfloor 2 \log_2 (\text{gap} + 5/4) \rfloor`."""
    gaps = (seconds[:, None, :] - seconds[:, :, None]).float().clamp_(min=0)
    # The quarter keeps whole numbers off the borders, where devices might round differently.
    return gaps.add_(1.25).log2_().mul_(2).clamp_(max=GAPS - 1).long()


class Unit(nn.Module):
    """One layer: attention without a softmax, whose result is gated and added to the input."""

    def __init__(self, dim: int, heads: int, max_len: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.project, self.merge = Linear(dim, 4 * dim), Linear(dim, dim)
        self.by_distance, self.by_gap = initial(max_len), initial(GAPS)

    def forward(self, x: Tensor, gaps: Tensor, distances: Tensor) -> Tensor:
        rows, width, _ = gaps.shape
        parts = F.silu(self.project(coarse(_norm(x)))).view(rows, width, 4, self.heads, -1)
        gate, value, query, key = parts.permute(2, 0, 3, 1, 4).unbind()
        bias = _look_up(F.pad(self.by_gap, (0, 1), value=HIDDEN), gaps)
        bias = bias + _look_up(self.by_distance, distances)
        weights = F.silu(query @ key.mT + bias.to(query.dtype)[:, None])
        gate, mixed = (part.transpose(1, 2).reshape(x.shape) for part in (gate, weights @ value))
        gated = (_norm(mixed / len(self.by_distance)) * gate).to(x.dtype)
        return x + self.merge(coarse(ops.dropout(gated, self.dropout, self.training)))


def _norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[1:], eps=1e-6)


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """``table[index]``. The gradient is summed row by row, so threads do not queue for a cell."""
    return table.expand(*index.shape[:-1], -1).gather(-1, index)
