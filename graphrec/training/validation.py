"""The score by which training chooses its length."""

import math
import re

import numpy as np
import torch
from torch import Tensor

from graphrec import distributed, ranking
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.evaluation import metrics
from graphrec.ops.selection import Ties
from graphrec.sampling import seeded
from graphrec.scoring import Scorer

#: Users are sampled down to about this many held-out pairs, which pins a score to about 1%.
MAX_PAIRS = 40_000
#: Fewer still are sampled where scoring them would take more user–item scores than this.
MAX_SCORES = 10**9


def parse_metric(metric: str) -> tuple[str, int]:
    """The name and the cut-off in a label such as ``"ndcg@20"``."""
    match = re.fullmatch(r"(\w+)@([1-9]\d*)", metric) if isinstance(metric, str) else None
    if match is None:
        raise ValueError(f"metric must be a name and a cut-off, such as 'ndcg@20', not {metric!r}")
    metrics.check_names([match[1]])
    return match[1], int(match[2])


class Validation:
    """A fixed sample of users, with histories from ``train`` alone and true items from ``val``.

    Args:
        data: ``train`` in numbers, on the device and with the task that models get.
        most: A limit on the users.

    Attributes:
        query: The sampled users.
        truth: Their distinct items in ``val``. Those unknown to ``train`` have the top numbers.
        reachable: Whether any true item could be recommended to its user.
    """

    def __init__(
        self,
        train: Interactions,
        data: Feedback,
        val: Interactions,
        metric: str = "ndcg@20",
        most: int | None = None,
    ) -> None:
        self.name, (self.metric, self.k) = metric, parse_metric(metric)
        self.depth = metrics.depth([self.metric], self.k)
        val = data.task.answers(val)
        items = train.items.numbers(val.items)
        items = np.where(items < 0, train.num_items + np.arange(len(items)), items)
        users = torch.from_numpy(train.users.numbers(val.users)[val.user_numbers])
        pairs = users[users >= 0], torch.from_numpy(items[val.item_numbers])[users >= 0]
        truth = Ragged.from_pairs(*pairs, train.num_users).distinct()

        # A user who has liked nothing is not served by the model.
        users = (truth.lengths * data.histories.lengths.cpu()).nonzero().squeeze(1)
        users = users[torch.randperm(len(users), generator=seeded(0))]
        within = truth.lengths[users].cumsum(0) <= MAX_PAIRS
        count = min(max(int(within.sum()), 2000), max(MAX_SCORES // train.num_items, 1000))
        users = users[:count][:most].sort().values

        self.truth, users = truth.select(users), users.to(data.device)
        self.query = data.everyone.select(users)
        self.ties = Ties.by(data.popularity.cpu())
        possible = self.truth.values < train.num_items
        if (hidden := self.query.hidden) is not None:
            seen = (hidden.rows * train.num_items + hidden.values).cpu()
            possible &= ~torch.isin(self.truth.rows * train.num_items + self.truth.values, seen)
        self.reachable = bool(possible.any())

    def per_user(self, lists: Tensor) -> np.ndarray:
        """Each user's score, for ``[users, depth]`` item numbers."""
        return metrics.score_lists(lists, self.truth, [self.metric], self.k)[self.metric]

    def lists_among(self, items: Tensor, scores: Tensor) -> Tensor:
        """The lists that ``scores`` make of each user's own ``items``, where -1 is no item."""
        order = self.ties.places.to(items.device)[items].argsort(1)
        items, scores = items.gather(1, order), scores.gather(1, order)
        places = ranking.top_k(scores.masked_fill(items < 0, -math.inf), self.depth).items
        return items.gather(1, places.clamp(min=0)).masked_fill(places < 0, -1).cpu()

    def lists(self, model: Scorer) -> Tensor:
        """The lists of ``model``. Each worker ranks a share of the users."""
        worker, workers, count = distributed.rank(), distributed.size(), len(self.query)
        own = self.query.between(count * worker // workers, count * (worker + 1) // workers)
        lists = ranking.rank(model, own, self.depth, own.hidden, None, self.ties).items.cpu()
        return torch.cat(distributed.gathered(lists))

    def __call__(self, model: Scorer) -> float:
        """The mean score of ``model``."""
        return float(self.per_user(self.lists(model)).mean())
