"""The baseline that every other model has to beat."""

import torch
from torch import Tensor

from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.models.base import Model
from graphrec.models.objective import Recipe


class Popularity(Model):
    """The same list for everyone: an item's score is its number of distinct users."""

    counts: Tensor

    def build(self, sizes: Sizes) -> None:
        self.register_buffer("counts", torch.empty(0, 1))

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        self.counts = data.popularity.float().unsqueeze(1)

    def item_vectors(self) -> Tensor:
        return self.counts

    def user_vectors(self, query: Query) -> Tensor:
        return self.counts.new_ones(len(query), 1)
