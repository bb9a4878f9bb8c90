"""SASRec, and with ``fit(..., sam=rho)``, SAMRec."""

from typing import Self

from torch import Tensor, nn

from graphrec import checks
from graphrec.data.feedback import Feedback, Sizes
from graphrec.models.base import Space
from graphrec.models.features import Describer
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential.layers import INITIAL_SCALE
from graphrec.models.sequential.objectives import NextItem
from graphrec.models.sequential.transformer_model import TransformerModel

#: The share of an item's features that a training step leaves out.
FEATURE_DROPOUT = 0.2


class SASRec(TransformerModel):
    r"""Self-attentive next-item model (`Kang and McAuley <https://arxiv.org/abs/1808.09781>`__).

    A causal Transformer turns the items up to time :math:`t` into a state :math:`h_t`, and item
    :math:`i` scores :math:`h_t \cdot e_i` with the table that also feeds the encoder. The blocks
    are those of the S3-Rec code base, from which the usual published figures come.

    By default the score is a cosine, the loss is the softmax over all items, and the weights are
    averaged. The published model is
    ``fit(SASRec(dim=64, attributes=False), train, val, loss="bce")``.

    **SAMRec** (`Lai et al. <https://arxiv.org/abs/2308.10347>`__) is this model trained with
    sharpness-aware minimisation:
    ``fit(SASRec(dim=64, attributes=False), train, val, loss="bce", sam=0.2)``.

    Args:
        dim: The width of item vectors and states.
        layers: The number of Transformer blocks.
        heads: The number of attention heads, which must divide ``dim``.
        max_len: The most items that the encoder reads. Longer histories train in windows.
        dropout: The rate on inputs, attention weights and the output of each sub-layer.
        skip: The chance that a training target moves on from the next item to a later one. It
            helps where the order of nearby rows means little, as in one shopping basket.
        attributes: Whether to add the vectors of any attributes of an item to its row.
    """

    default_loss = "softmax"

    def __init__(
        self,
        dim: int = 256,
        layers: int = 2,
        heads: int = 2,
        max_len: int = 50,
        dropout: float = 0.5,
        skip: float = 0.0,
        attributes: bool = True,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.skip = checks.within("skip", skip, 0, 1)
        self.attributes = bool(attributes)

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        if self.attributes and sizes.item_features:
            self.items.describer = Describer(sizes.item_features, self.dim, FEATURE_DROPOUT)
            nn.init.normal_(self.items.describer.vectors, std=INITIAL_SCALE)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        if self.items.describer is not None:
            self.items.describer.store(data.catalogue.features("item"))
        super().start(data, recipe)

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        if self.items.describer is not None and old.dim == self.dim:
            self.items.describer.inherit(old.items.describer)
        super().inherit(old, users, items)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [NextItem(self, data, recipe, self.skip)]

    def space(self) -> Space:
        return {"skip": (0.0, 0.3, 0.6)} | super().space()
