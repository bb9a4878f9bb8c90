"""The small network that orders a person's nominees, and how it learns."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from graphrec.losses import CrossEntropy
from graphrec.models.base import Model
from graphrec.models.objective import Objective, Recipe
from graphrec.models.ranker.kinds import Reads
from graphrec.sampling import seeded

#: Wider layers were no more accurate.
WIDTHS = 48, 24
#: People in a step, and the most steps.
BATCH, STEPS = 64, 1200
#: Few people are shown at most this often, or they would be learned by heart.
MAX_SHOWINGS = 16


class Slate(NamedTuple):
    """People's nominees, and all that the judge reads of them.

    Attributes:
        items: ``[people, nominees]``, with -1 in an empty place.
        votes: Of the same shape: the log of the lists' votes, and ``-inf`` in an empty place.
        features: ``[people, nominees, features]``, of the pairs and the items.
        people: ``[people, features]``.
    """

    items: Tensor
    votes: Tensor
    features: Tensor
    people: Tensor

    def select(self, rows: Tensor) -> "Slate":
        """The slates of the people ``rows``."""
        return Slate(*(part[rows] for part in self))


class Judge(Model):
    r"""Corrects the vote: :math:`s = \ln v + \mathrm{MLP}(x)`. Untrained, it follows the vote."""

    centre: Tensor
    spread: Tensor
    #: The lowest and the highest value that it has seen of each feature.
    bounds: Tensor
    #: The number of rows in the log that it learned from.
    rows: Tensor

    def __init__(self, features: int, of_people: int, reads: Reads) -> None:
        super().__init__()
        self.reads = reads
        self.register_buffer("centre", torch.zeros(features + of_people))
        self.register_buffer("spread", torch.ones(features + of_people))
        self.register_buffer("bounds", torch.zeros(2, features + of_people))
        self.register_buffer("rows", torch.tensor(0))
        self.first = nn.Linear(features + of_people, WIDTHS[0])
        self.second, self.last = nn.Linear(*WIDTHS), nn.Linear(WIDTHS[1], 1, bias=False)
        nn.init.zeros_(self.last.weight)

    def standardise(self, slate: Slate) -> None:
        """Read features in units of their deviation in ``slate``; a constant one, not at all."""
        some = slice(None, None, len(slate.items) // 512 + 1)
        parts = slate.features[some][slate.items[some] >= 0], slate.people
        spread = torch.cat([part.std(0, correction=0) for part in parts])
        self.centre = torch.cat([part.mean(0) for part in parts])
        every = slate.features.flatten(0, 1), slate.people
        self.bounds = torch.cat([torch.stack([part.amin(0), part.amax(0)]) for part in every], 1)
        self.spread = spread.clamp(min=0.1).masked_fill(spread < 1e-5, math.inf)

    def forward(self, slate: Slate) -> Tensor:
        """``[people, nominees]``: logits of the nominees' shares of what a person has next."""
        sizes, features, people = [slate.features.shape[2], slate.people.shape[1]], *slate[2:]
        if not self.training:  # Beyond what it has seen, a network says anything.
            of_pairs, of_people = self.bounds.split(sizes, 1)
            features, people = features.clamp(*of_pairs), people.clamp(*of_people)
        # Standardising the weights, not the features, saves two passes over the largest array.
        weight = self.first.weight / self.spread
        of_pairs, of_people = weight.split(sizes, 1)
        own = people @ of_people.T + (self.first.bias - weight @ self.centre)
        hidden = nn.functional.silu(features @ of_pairs.T + own[:, None])
        return slate.votes + self.last(nn.functional.silu(self.second(hidden))).squeeze(2)


class Ordering(Objective):
    """A softmax over each person's nominees.

    Args:
        truth: ``[people, nominees]``: how much each hit counts. Everyone has at least one.
    """

    name = "rank"

    def __init__(self, judge: Judge, slate: Slate, truth: Tensor) -> None:
        self.judge, self.slate, self.truth = judge, slate, truth
        batch = min(BATCH, max(len(truth) // 8, 1))
        self.steps_per_epoch = math.ceil(len(truth) / batch)
        epochs = min(math.ceil(STEPS / self.steps_per_epoch), MAX_SHOWINGS)
        # As under a fixed prior, the fewer the people, the closer it stays to the vote.
        decay = min(3 / len(truth), 5e-3)
        self.recipe = Recipe(CrossEntropy(), epochs, 1e-2, batch, decay)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.judge.parameters()), "lr": self.recipe.lr}]

    def batches(self, seed: int, shard: slice = slice(None)) -> Iterator[tuple[Slate, Tensor]]:
        order = torch.randperm(len(self.truth), generator=seeded(seed)).to(self.truth.device)
        for people in order.tensor_split(self.steps_per_epoch):
            truth = self.truth[people]
            yield self.slate.select(people[shard]), truth[shard] / truth.sum()

    def loss(self, batch: tuple[Slate, Tensor]) -> Tensor:
        slate, truth = batch
        return -(self.judge(slate).log_softmax(1).masked_fill(truth == 0, 0) * truth).sum()
