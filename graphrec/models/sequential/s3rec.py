"""S3-Rec."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from graphrec import checks
from graphrec.data.feedback import Feedback, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential import sequences
from graphrec.models.sequential.layers import Linear, initial
from graphrec.models.sequential.objectives import (
    Batch,
    Columns,
    NextItem,
    SequenceObjective,
)
from graphrec.models.sequential.packing import Steps
from graphrec.models.sequential.transformer_model import TransformerModel
from graphrec.sampling import below

#: The weights of the four tasks, and the chance that an item is hidden, as in the authors' code.
AAP, MIP, MAP, SP = 0.2, 1.0, 1.0, 0.5
MASK_CHANCE = 0.2
#: A step compares with at most this many attributes.
MAX_ATTRIBUTES = 4096


class S3Rec(TransformerModel):
    r"""SASRec after pre-training (`Zhou et al. <https://arxiv.org/abs/2008.07873>`__).

    .. math:: L = 0.2\,L_\text{AAP} + L_\text{MIP} + L_\text{MAP} + 0.5\,L_\text{SP}

    The encoder first reads in both directions and predicts the attributes of visible items (AAP),
    hidden items (MIP), their attributes (MAP) and a hidden segment (SP). Then it trains as SASRec
    with ``loss="bce"``. Attributes come from ``Interactions.with_attributes``; without any,
    pre-training is MIP and SP.

    The losses follow the authors' code, except that negatives and random segments come from
    training rows alone. An epoch of pre-training takes one random prefix of each window, where
    the authors' takes every prefix.

    Args:
        dim, layers, heads, max_len, dropout: As in :class:`SASRec`.
        pretrain_epochs: Epochs of pre-training; by default as many as training has.
    """

    default_loss = "bce"
    masks = True
    passes = 4

    def __init__(
        self,
        dim: int = 64,
        layers: int = 2,
        heads: int = 2,
        max_len: int = 50,
        dropout: float = 0.5,
        pretrain_epochs: int | None = None,
    ) -> None:
        super().__init__(dim, layers, heads, max_len, dropout)
        self.pretrain_epochs = (
            None if pretrain_epochs is None else checks.whole("pretrain_epochs", pretrain_epochs)
        )

    def build(self, sizes: Sizes) -> None:
        super().build(sizes)
        self.tasks = Tasks(self.dim, sizes.num_attributes)

    def floats_per_slot(self, width: int) -> int:
        return super().floats_per_slot(width) + 3 * MAX_ATTRIBUTES

    def inheritable(self) -> dict[str, nn.Parameter]:
        # Another log may number its attributes otherwise.
        return {
            name: p for name, p in super().inheritable().items() if not name.startswith("tasks.")
        }

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        epochs = self.pretrain_epochs or recipe.epochs
        first = replace(recipe, epochs=epochs, average=0.0, sam=0.0, patience=None)
        return [PreTraining(self, data, first, self.max_len), FineTuning(self, data, recipe)]


class Tasks(nn.Module):
    """What only pre-training needs: a linear map for each task, and the attributes' vectors."""

    def __init__(self, dim: int, num_attributes: int) -> None:
        super().__init__()
        self.hidden_item, self.segment = Linear(dim, dim), Linear(dim, dim)
        if num_attributes:
            self.visible_attribute, self.hidden_attribute = Linear(dim, dim), Linear(dim, dim)
            self.attributes = initial(num_attributes, dim)


class FineTuning(NextItem):
    """Next-item training, which has no use for the maps of the tasks."""

    model: S3Rec

    def parameters(self) -> list[nn.Parameter]:
        return list(self.model.inheritable().values())


class PreTraining(SequenceObjective):
    """The four tasks, in one pass. Each is summed within a window and averaged over windows."""

    name = "pretrain"
    model: S3Rec

    def draw(self, windows: sequences.Windows, steps: Steps, generator: Generator) -> Columns:
        lengths = 2 + below(windows.lengths - 1, generator)
        whole = sequences.cut(self.data.histories.values, windows.starts, lengths)
        hidden = sequences.uniform(whole.values, generator) < MASK_CHANCE
        hidden |= sequences.ages(whole) == 0
        groups = [sequences.masked(whole, hidden), *self.segments(whole, generator)]
        items, age, (slots, *segment_slots) = steps.pack(groups)

        examples = torch.arange(len(whole), device=slots.device)
        shares = steps.shares(examples)
        last = torch.stack(segment_slots, 1)[whole.ptr[1:] - 1]
        owners = whole.rows[hidden]
        negatives, exists = self.negatives(windows.users[owners], whole.values[hidden], generator)
        rivals = torch.stack([whole.values[hidden], negatives], 1)
        columns: Columns = [items, age, *steps.deal(examples, last, SP * shares)]
        columns += steps.deal(owners, slots[hidden], rivals, MIP * shares[owners] * exists)
        if self.data.attributes is not None and self.data.num_attributes:
            weights = torch.where(hidden, MAP, AAP) * shares[whole.rows]
            own = self.data.attributes.select(whole.values).distinct()
            columns += steps.deal(whole.rows, slots, hidden, weights)
            of_pair = (column[own.rows] for column in (slots, hidden, weights))
            columns += steps.deal(whole.rows[own.rows], *of_pair, own.values)
            columns.append(self.compared_attributes(steps.count, generator))
        return columns

    def segments(self, whole: Ragged, generator: Generator) -> list[Ragged]:
        """Each row with a span hidden; that span alone; and a random span in its place."""
        corpus = self.data.histories.values
        sizes = 1 + below(whole.lengths // 2, generator)
        offset, inside = sequences.random_span(whole, sizes, generator)
        starts = below(len(corpus) - sizes + 1, generator)
        random = Ragged(whole.ptr, corpus[(starts[whole.rows] + offset) * inside])
        return [sequences.masked(whole, inside)] + [
            sequences.masked(rows, ~inside) for rows in (whole, random)
        ]

    def compared_attributes(self, count: int, generator: Generator) -> list[Tensor]:
        """For each of ``count`` batches, all attributes; or a sample, if they are too many."""
        total, device = self.data.num_attributes, self.data.device
        if total <= MAX_ATTRIBUTES:
            return [torch.arange(total, device=device)] * count
        return list(
            torch.randint(total, (count, MAX_ATTRIBUTES), generator=generator, device=device)
        )

    def loss(self, batch: Batch) -> Tensor:
        items, age, last, segment_weights, at, rivals, item_weights, *attributes = batch
        model, tasks = self.model, self.model.tasks
        everywhere = torch.arange(items.numel(), device=items.device)
        states = model.encoder(model.embed(items), age, everywhere, causal=False)

        ends = states.index_select(0, last.flatten()).unflatten(0, last.shape)
        context, segments = ends.split([1, 2], dim=1)
        loss = (segment_weights * preference(tasks.segment(context.flatten(1)), segments)).sum()
        candidates = model.items(rivals.flatten()).unflatten(0, rivals.shape)
        queries = tasks.hidden_item(states.index_select(0, at))
        loss = loss + (item_weights * preference(queries, candidates)).sum()
        return loss + self.attribute_loss(states, *attributes) if attributes else loss

    def attribute_loss(self, states: Tensor, *columns: Tensor) -> Tensor:
        r"""Binary cross-entropy: :math:`\sum_a \mathrm{softplus}(s_a) - \sum_\text{own} s_a`."""
        at, hidden, weights, own_at, own_hidden, own_weights, own, compared = columns
        tasks = self.model.tasks

        def queries(slots: Tensor, is_hidden: Tensor) -> Tensor:
            x = states.index_select(0, slots)
            return tasks.hidden_attribute(x).where(is_hidden[:, None], tasks.visible_attribute(x))

        scores = queries(at, hidden) @ tasks.attributes.index_select(0, compared).T
        own_scores = (queries(own_at, own_hidden) * tasks.attributes.index_select(0, own)).sum(1)
        scale = len(tasks.attributes) / len(compared)
        return (
            scale * (weights * F.softplus(scores).sum(1)).sum() - (own_weights * own_scores).sum()
        )


def preference(queries: Tensor, candidates: Tensor) -> Tensor:
    r"""The loss for preferring the first of ``candidates [batch, 2, dim]`` to the second.

    It is :math:`-\ln\sigma(\sigma(s_1) - \sigma(s_2))`, with the inner sigmoids of the code.
    """
    true, false = (queries[:, None] * candidates).sum(-1).sigmoid().unbind(1)
    return F.softplus(false - true)
