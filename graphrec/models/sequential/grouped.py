"""The softmax over a large catalogue, in which similar states share the items that they draw."""

import math
from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from graphrec import ops
from graphrec.data.feedback import Feedback
from graphrec.models.objective import Recipe
from graphrec.models.sequential.network import SequenceNetwork
from graphrec.models.sequential.packing import Steps
from graphrec.sampling import seeded

#: The vectors that guide the draws are renewed at about this many a step. Old ones add no bias.
RENEWED = 2**14


class GroupedSoftmax:
    """Draws by the model's published item vectors, and counts each state's target exactly.

    States exist only inside a loss, so a batch holds the seed of its draws. Each worker groups its
    own states, and so the losses of shards add up as estimates do, not to the last digit.
    """

    def __init__(self, model: SequenceNetwork, data: Feedback, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.prior = (data.popularity + 1).sqrt()

    def seeds(self, steps: Steps, generator: Generator) -> Iterator[Tensor]:
        """One for each batch, to be taken as its turn comes."""
        seeds = torch.randint(2**62, (steps.count,), generator=generator, device=generator.device)
        for some in seeds.cpu().split(math.ceil(len(self.prior) / RENEWED)):
            self.model.publish()
            yield from some

    def loss(self, queries: Tensor, targets: Tensor, weights: Tensor, seed: int) -> Tensor:
        """The recipe's loss for preferring ``targets``. ``queries`` have had its ``embed``."""
        model, loss, count = self.model, self.recipe.loss, len(targets)
        if not count:  # An empty shard, whose gradients must be as sparse as the other workers'.
            return queries.sum() + model.keys(targets).sum()
        scaled, generator = queries / loss.fold_in_softmax()[0], seeded(seed, queries.device)
        _, slots, drawn, log_q = ops.draw_groups(
            scaled, model.catalogue, self.prior, self.recipe.draws, False, generator
        )
        needed = None
        if self.recipe.large:
            needed, places = torch.cat([targets, drawn.flatten()]).unique(return_inverse=True)
            targets, drawn = places[:count], places[count:].view_as(drawn)
        keys = loss.embed(model.keys(needed))
        own = ops.Adjacency(torch.arange(count + 1, device=targets.device), targets, len(keys))
        groups = ops.Groups(slots, drawn, log_q, own)
        return loss.grouped(queries, keys, groups, weights, torch.ones_like(weights))
