"""DuoRec."""

from functools import cached_property

import torch
from torch import Generator, Tensor

from graphrec import checks
from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.models.base import Space
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential.contrastive import Contrastive
from graphrec.models.sequential.sequences import Windows, cut, places
from graphrec.models.sequential.transformer_model import TransformerModel
from graphrec.sampling import below


class DuoRec(TransformerModel):
    """SASRec with contrastive regularisation (`Qiu et al. <https://arxiv.org/abs/2110.05730>`__).

    A second dropout pass over a prefix must find another training prefix that leads to the same
    item, among the views of the batch. The authors' code makes one example of every prefix. Here
    all positions train in one pass, and one random prefix of each window is contrasted.

    Args:
        dim, layers, heads, max_len, dropout: As in :class:`SASRec`.
        contrast: The weight of a window's contrastive loss, where one prediction's loss has 1.
    """

    effort = 1.5
    passes = 4

    def __init__(
        self,
        dim: int = 64,
        layers: int = 2,
        heads: int = 2,
        max_len: int = 50,
        dropout: float = 0.5,
        contrast: float = 0.1,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.contrast = checks.within("contrast", contrast)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [SameTarget(self, data, recipe, self.contrast)]

    def space(self) -> Space:
        return {"contrast": (0.01, 0.03, 0.1, 0.2, 0.5)} | super().space()


class SameTarget(Contrastive):
    """The views of a window are one of its prefixes, and another prefix with the same target."""

    @cached_property
    def occurrences(self) -> tuple[Ragged, Tensor]:
        """Each item's positions in the histories as a target, and each position's place there."""
        histories = self.data.histories
        positions = places(histories).nonzero()[:, 0]
        of_item = Ragged.from_pairs(histories.values[positions], positions, self.data.num_items)
        return of_item, torch.zeros_like(histories.values).put_(of_item.values, places(of_item))

    def views(
        self, windows: Windows, inputs: Ragged, generator: Generator
    ) -> tuple[Ragged, Ragged]:
        positions = windows.starts + 1 + below(inputs.lengths, generator)
        return self.before(positions), self.before(self.partners(positions, generator))

    def partners(self, positions: Tensor, generator: Generator) -> Tensor:
        """Another position of the item at each of ``positions``; the same, if there is no other."""
        of_item, place = self.occurrences
        items = self.data.histories.values[positions]
        counts = of_item.lengths[items]
        other = (place[positions] + 1 + below(counts - 1, generator)) % counts
        return of_item.values[of_item.ptr[items] + other]

    def before(self, positions: Tensor) -> Ragged:
        """The latest items before each of ``positions``, in the same history."""
        histories = self.data.histories
        first = histories.ptr[histories.rows[positions]]
        lengths = (positions - first).clamp(max=self.model.max_len)
        return cut(histories.values, positions - lengths, lengths)
