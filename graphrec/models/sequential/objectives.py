"""From histories to batches and losses: what all sequence models share."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Generator, Tensor, nn

from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged, spans
from graphrec.models.features import Describer
from graphrec.models.objective import Objective, Recipe
from graphrec.models.sequential.grouped import GroupedSoftmax
from graphrec.models.sequential.leaks import require_causal
from graphrec.models.sequential.network import SequenceNetwork
from graphrec.models.sequential.packing import Steps
from graphrec.models.sequential.padded import Padded
from graphrec.models.sequential.sequences import Windows, uniform
from graphrec.sampling import UnseenSampler, below, seeded

#: About this many items are packed at a time, which bounds the memory that an epoch takes.
PACKED_AT_ONCE = 2**20

Batch = tuple[Tensor, ...]
#: For each tensor of a batch, its value in every batch.
Columns = list[Iterable[Tensor]]


class SequenceObjective(Objective):
    """Trains on shuffled windows of the histories, ``recipe.batch_size`` of them a step.

    Subclasses give :meth:`draw`, and a :meth:`loss` unless a batch is ``items``, ``age`` and the
    columns of :meth:`predictions`.

    Args:
        length: The most items in a window.
    """

    published = ("catalogue",)

    def __init__(self, model: SequenceNetwork, data: Feedback, recipe: Recipe, length: int) -> None:
        self.model, self.data, self.recipe = model, data, recipe
        self.windows = Windows.of(data.histories, length)
        self.steps_per_epoch = math.ceil(len(self.windows.users) / recipe.batch_size)
        # Until the catalogue is large, a GPU is faster with the exact softmax, which it can replay.
        draws = recipe.draws and (recipe.large or data.device.type == "cpu")
        self.grouped = GroupedSoftmax(model, data, recipe) if draws else None
        shapes_vary = any(isinstance(part, Padded | Describer) for part in model.modules())
        self.replayable = not recipe.large and not shapes_vary
        self.padded = self.replayable and data.device.type == "cuda"
        for table in model.item_tables().values():
            table.sparse = recipe.large

    @abstractmethod
    def draw(self, windows: Windows, steps: Steps, generator: Generator) -> Columns:
        """The batches that ``steps`` deals ``windows`` into."""

    def loss(self, batch: Batch) -> Tensor:
        items, age, at, *asked = batch
        return self.prediction_loss(self.model(items, age, at), *asked)

    def parameters(self) -> list[nn.Parameter]:
        """What this stage trains."""
        return list(self.model.parameters())

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.parameters(), "lr": self.recipe.lr}]

    def inputs(self) -> list[Tensor]:
        return [] if (aimed := self.data.histories.aimed) is None else [aimed]

    def batches(self, seed: int, shard: slice = slice(None)) -> Iterator[Batch]:
        device, count = self.data.device, len(self.windows.users)
        generator = seeded(seed, device)
        order = torch.randperm(count, generator=generator, device=device)
        # Batches differ by one window at most, so that no step rests on a few leftovers.
        sizes = torch.full((self.steps_per_epoch,), count // self.steps_per_epoch)
        sizes[: count % self.steps_per_epoch] += 1
        at_once = math.ceil(self.steps_per_epoch * PACKED_AT_ONCE / len(self.data.histories.values))
        parts = sizes.split(at_once)
        for part, index in zip(parts, order.split([int(p.sum()) for p in parts]), strict=True):
            steps = Steps.of(part, shard, device, self.padded)
            yield from zip(*self.draw(self.windows.select(index), steps, generator), strict=True)

    def publish(self) -> None:
        self.model.publish()

    @cached_property
    def unseen(self) -> UnseenSampler:
        return UnseenSampler(self.data.seen, self.data.num_items)

    def negatives(
        self, users: Tensor, targets: Tensor, generator: Generator
    ) -> tuple[Tensor, Tensor]:
        """A wrong answer for each of ``targets``, and whether there is any.

        Where repeats count, a user's own item is as wrong as any other when it did not come next.
        """
        if not self.data.task.repeats:
            return self.unseen(users, generator)
        others = torch.full_like(targets, self.data.num_items - 1)
        return (targets + 1 + below(others, generator)) % self.data.num_items, others > 0

    def predictions(
        self,
        windows: Windows,
        steps: Steps,
        generator: Generator,
        examples: Tensor,
        slots: Tensor,
        targets: Tensor,
    ) -> Columns:
        """Columns that ask for the items ``targets`` at ``slots`` of the windows ``examples``.

        They are the slots, followed by the arguments of :meth:`prediction_loss`.
        """
        weights = steps.shares(examples)
        if self.recipe.loss.pairwise:
            negatives, exists = self.negatives(windows.users[examples], targets, generator)
            return [*steps.deal(examples, slots, targets, weights * exists, negatives)]
        columns: Columns = [*steps.deal(examples, slots, targets, weights)]
        return columns if self.grouped is None else [*columns, self.grouped.seeds(steps, generator)]

    def prediction_loss(
        self, states: Tensor, targets: Tensor, weights: Tensor, rivals: Tensor | None = None
    ) -> Tensor:
        """The recipe's loss for preferring ``targets`` to ``rivals``, by default to all items.

        In a grouped softmax, ``rivals`` is the seed from which they are drawn.
        """
        model, loss = self.model, self.recipe.loss
        queries = loss.embed(model.queries(states))
        if self.grouped is not None and rivals is not None:
            return self.grouped.loss(queries, targets, weights, int(rivals))
        positives, candidates = (loss.embed(model.keys(items)) for items in (targets, rivals))
        return loss(queries, positives, candidates, weights, None)


class NextItem(SequenceObjective):
    """Every position of a window predicts the item after it, all in one causal pass.

    With a target, that is the next item of a target kind, as long as one follows.

    Args:
        skip: The chance that a target moves on by one more item, again and again, as far as the
            end of the history.
    """

    def __init__(
        self, model: SequenceNetwork, data: Feedback, recipe: Recipe, skip: float = 0.0
    ) -> None:
        super().__init__(model, data, recipe, model.max_len + 1)
        require_causal(model)
        self.skip, self.tokens = skip, model.tokens(data.histories).values

    @cached_property
    def next_answer(self) -> Tensor | None:
        """For each row, the first from there on that is of a target kind, in whichever history."""
        if (aimed := self.data.histories.aimed) is None:
            return None
        rows = torch.arange(len(aimed), device=aimed.device).masked_fill(~aimed, len(aimed))
        return rows.flip(0).cummin(0).values.flip(0)

    def shifted(self, windows: Windows, generator: Generator) -> tuple[Ragged, Tensor]:
        """The windows without their last items, and the target of each item that is left."""
        histories = self.data.histories
        ptr, positions = spans(windows.starts, windows.lengths - 1)
        inputs, ahead = Ragged(ptr, self.tokens[positions]), positions + 1
        last = (histories.ptr[windows.users + 1] - 1)[inputs.rows]
        if self.skip:
            skipped = (-uniform(ahead, generator)).log1p() / math.log(self.skip)
            ahead = torch.minimum(ahead + skipped.long(), last)
        if self.next_answer is not None:
            ahead = self.next_answer[ahead].where(self.next_answer[ahead] <= last, ahead)
        return inputs, histories.values[ahead]

    def draw(self, windows: Windows, steps: Steps, generator: Generator) -> Columns:
        inputs, targets = self.shifted(windows, generator)
        items, age, (slots,) = steps.pack([inputs])
        asked = self.predictions(windows, steps, generator, inputs.rows, slots, targets)
        return [items, age, *asked]
