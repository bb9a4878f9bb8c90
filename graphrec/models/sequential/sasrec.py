"""SASRec, and with ``fit(..., sam=rho)``, SAMRec."""

from graphrec import checks
from graphrec.data.feedback import Feedback
from graphrec.models.base import Space
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential.objectives import NextItem
from graphrec.models.sequential.transformer_model import TransformerModel


class SASRec(TransformerModel):
    r"""Self-attentive next-item model (`Kang and McAuley <https://arxiv.org/abs/1808.09781>`__).

    A causal Transformer turns the items up to time :math:`t` into a state :math:`h_t`, and item
    :math:`i` scores :math:`h_t \cdot e_i` with the table that also feeds the encoder. The blocks
    are those of the S3-Rec code base, from which the usual published figures come.

    By default the score is a cosine, the loss is the softmax over all items, and the weights are
    averaged. The published model is ``fit(SASRec(dim=64), train, val, loss="bce")``.

    **SAMRec** (`Lai et al. <https://arxiv.org/abs/2308.10347>`__) is this model trained with
    sharpness-aware minimisation: ``fit(SASRec(dim=64), train, val, loss="bce", sam=0.2)``.

    Args:
        dim: The width of item vectors and states.
        layers: The number of Transformer blocks.
        heads: The number of attention heads, which must divide ``dim``.
        max_len: The most items that the encoder reads. Longer histories train in windows.
        dropout: The rate on inputs, attention weights and the output of each sub-layer.
        skip: The chance that a training target moves on from the next item to a later one. It
            helps where the order of nearby rows means little, as in one shopping basket.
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
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.skip = checks.within("skip", skip, 0, 1)

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        return [NextItem(self, data, recipe, self.skip)]

    def space(self) -> Space:
        return {"skip": (0.0, 0.3, 0.6)} | super().space()
