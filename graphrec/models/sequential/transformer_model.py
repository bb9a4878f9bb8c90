"""The base of the sequence models that use attention."""

from torch import nn

from graphrec import checks
from graphrec.models.base import Space
from graphrec.models.sequential.base import SequenceModel
from graphrec.models.sequential.transformer import Transformer


class TransformerModel(SequenceModel):
    """A :class:`SequenceModel` with layers of attention, by default the :class:`Transformer`'s."""

    #: The sequences that training encodes for each window.
    passes: int = 1

    def __init__(self, dim: int, layers: int, heads: int, max_len: int, dropout: float) -> None:
        super().__init__(dim, max_len)
        self.layers = checks.whole("layers", layers)
        self.heads = checks.whole("heads", heads)
        self.dropout = self.attention_dropout = checks.within("dropout", dropout, 0, 1)
        if dim % heads:
            raise ValueError(f"dim must be a multiple of heads, not dim={dim}, heads={heads}")

    def make_encoder(self) -> nn.Module:
        return Transformer(
            self.dim, self.layers, self.heads, self.max_len, self.dropout, self.attention_dropout
        )

    def floats_per_slot(self, width: int) -> int:
        return self.passes * self.layers * (24 * self.dim + 5 * self.heads * width)

    def space(self) -> Space:
        return {"dropout": (0.1, 0.3, 0.5, 0.6, 0.7)} | super().space()
