"""The forward pass of a sequence model, which training and scoring share."""

import torch
from torch import Tensor, nn

from graphrec import checks, losses, ops
from graphrec.data.events import Events
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.models.base import Model
from graphrec.models.sequential.layers import ItemTable
from graphrec.models.sequential.packing import Steps
from graphrec.models.sequential.sequences import MASK

#: Scoring encodes about this many numbers at a time: what suits the cache, or fills a GPU.
SCORED_AT_ONCE, SCORED_AT_ONCE_ON_GPU = 2**18, 2**24


class SequenceNetwork(Model):
    """An item table and an encoder: all that an objective asks of a sequence model."""

    #: Whether inputs may hold ``MASK``.
    masks: bool = False

    items: ItemTable
    encoder: nn.Module
    mask: nn.Parameter
    #: The loss's ``embed``: whether it normalises, and its factor if that is not 1.
    cosine: Tensor
    embed_factor: Tensor | None
    #: A loss whose ``embed`` does more than that, and the mark by which saved weights ask for it.
    own_loss: losses.Loss | None = None
    needs_loss: Tensor | None
    catalogue: Tensor

    def __init__(self, dim: int = 64, max_len: int = 50) -> None:
        super().__init__()
        self.dim = checks.whole("dim", dim)
        self.max_len = checks.whole("max_len", max_len, minimum=2 if self.masks else 1)

    def embed(self, items: Tensor) -> Tensor:
        """``[rows * width, dim]``, the input vectors of packed ``items``."""
        items = items.flatten()
        if not self.masks:
            return self.items(items)
        return torch.where(items[:, None] == MASK, self.mask, self.items(items.clamp(min=0)))

    def forward(self, items: Tensor, age: Tensor, at: Tensor) -> Tensor:
        """The encoder's states at the slots ``at`` of a packed batch."""
        return self.encoder(self.embed(items), age, at)

    def queries(self, states: Tensor) -> Tensor:
        """The history's side of a score."""
        return states

    def keys(self, items: Tensor | None = None) -> Tensor:
        """The item's side of a score, for ``items`` or for all."""
        return self.items(items)

    def tokens(self, histories: Events) -> Ragged:
        """What :meth:`forward` gets of each row: its item, perhaps with more whole numbers."""
        return histories

    def prompts(self, histories: Events) -> Ragged:
        """What the encoder reads to predict the next item from its last state."""
        return self.tokens(histories).tail(self.max_len)

    def item_tables(self) -> dict[str, ItemTable]:
        """The modules with a row for each item, by name."""
        return {name: m for name, m in self.named_modules() if isinstance(m, ItemTable)}

    @torch.no_grad()
    def publish(self) -> None:
        """Work out the item vectors once, so that no call to score has to."""
        self.catalogue = self._scaled(self.keys().detach())

    # Scoring

    def item_vectors(self) -> Tensor:
        return self.catalogue

    def user_vectors(self, query: Query) -> Tensor:
        """``[people, dim]``. With nothing to read, a person's vector is 0."""
        prompts = self.prompts(query.histories)
        if len(prompts) == 1 and len(prompts.values):
            # One sequence is packed as it is.
            age = torch.arange(len(prompts.values) - 1, -1, -1, device=prompts.values.device)
            return self._scaled(self.queries(self(prompts.values[None], age[None], age[:1])))

        vectors = self.catalogue.new_zeros(len(prompts), self.catalogue.shape[1])
        people = prompts.lengths.nonzero()[:, 0]
        if not len(people):
            return vectors
        prompts = prompts.select(people)
        at_once = SCORED_AT_ONCE_ON_GPU if vectors.is_cuda else SCORED_AT_ONCE
        step = prompts.ptr[:-1] // max(at_once // self.dim, self.max_len)
        steps = Steps(step, int(step[-1]) + 1, torch.ones_like(step, dtype=torch.bool))
        items, ages, (slots,) = steps.pack([prompts])
        everyone = torch.arange(len(people), device=people.device)
        (last,) = steps.deal(everyone, slots[prompts.ptr[1:] - 1])
        states = torch.cat([self(*batch) for batch in zip(items, ages, last, strict=True)])
        return vectors.index_copy_(0, people, self._scaled(self.queries(states)))

    def _scaled(self, vectors: Tensor) -> Tensor:
        if self.own_loss is not None:
            return self.own_loss.embed(vectors)
        vectors = ops.unit(vectors) if self.cosine else vectors
        return vectors if self.embed_factor is None else self.embed_factor * vectors
