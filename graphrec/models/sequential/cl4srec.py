"""CL4SRec."""

import torch
from torch import Generator, Tensor

from graphrec import checks
from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.models.base import Space
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential import sequences
from graphrec.models.sequential.contrastive import Contrastive
from graphrec.models.sequential.transformer_model import TransformerModel
from graphrec.sampling import below

CROP, MASK, REORDER = range(3)


class CL4SRec(TransformerModel):
    """SASRec with contrastive augmentation (`Xie et al. <https://arxiv.org/abs/2010.14395>`__).

    Two different operators each alter a copy of a window, and the two results must find each
    other among those of the batch. The paper has no official code, so this follows the version
    that DuoRec's authors compare with: cross-entropy, a mask token of its own, last states.

    Args:
        dim, layers, heads, max_len, dropout: As in :class:`SASRec`.
        contrast: The weight of a window's contrastive loss, where one prediction's loss has 1.
        crop_share: The share of adjacent items that cropping keeps, one at least.
        mask_share: The share of items that masking hides.
        reorder_share: The share of adjacent items that reordering shuffles.
    """

    effort = 1.5
    masks = True
    passes = 3

    def __init__(
        self,
        dim: int = 64,
        layers: int = 2,
        heads: int = 2,
        max_len: int = 50,
        dropout: float = 0.5,
        contrast: float = 0.1,
        crop_share: float = 0.6,
        mask_share: float = 0.3,
        reorder_share: float = 0.6,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.contrast = checks.within("contrast", contrast)
        self.crop_share = checks.within("crop_share", crop_share, 0, 1)
        self.mask_share = checks.within("mask_share", mask_share, 0, 1)
        self.reorder_share = checks.within("reorder_share", reorder_share, 0, 1)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [Augmented(self, data, recipe, self.contrast)]

    def space(self) -> Space:
        return {"contrast": (0.01, 0.03, 0.1, 0.2, 0.5)} | super().space()


class Augmented(Contrastive):
    """The views of a window are two altered copies of it."""

    model: CL4SRec

    def views(
        self, windows: sequences.Windows, inputs: Ragged, generator: Generator
    ) -> tuple[Ragged, Ragged]:
        first = below(torch.full_like(inputs.lengths, 3), generator)
        second = (first + 1 + below(torch.full_like(first, 2), generator)) % 3
        return self.alter(inputs, first, generator), self.alter(inputs, second, generator)

    def alter(self, inputs: Ragged, operator: Tensor, generator: Generator) -> Ragged:
        """Apply its ``operator`` to each row. The other two get sizes that change nothing."""
        model, lengths = self.model, inputs.lengths
        hidden = (model.mask_share * lengths).long() * (operator == MASK)
        shuffled = (model.reorder_share * lengths).long() * (operator == REORDER)
        kept = (model.crop_share * lengths).long().clamp(min=1).where(operator == CROP, lengths)

        view = sequences.masked(inputs, sequences.random_places(inputs, hidden, generator))
        starts = inputs.ptr[:-1] + below(lengths - kept + 1, generator)
        return sequences.cut(reorder(view, shuffled, generator), starts, kept)


def reorder(rows: Ragged, sizes: Tensor, generator: Generator) -> Tensor:
    """The values of ``rows``, with ``sizes[row]`` adjacent ones shuffled in each row."""
    offset, inside = sequences.random_span(rows, sizes, generator)
    anywhere_inside = sequences.uniform(offset, generator) * sizes[rows.rows]
    starts = torch.arange(len(offset), device=offset.device) - offset * inside
    return rows.values[sequences.order_of_sums(starts, anywhere_inside * inside)]
