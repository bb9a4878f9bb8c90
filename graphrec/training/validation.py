"""The score by which training chooses its length."""

import re

import numpy as np
import torch
from torch import Tensor

from graphrec import distributed, ranking
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback, Query
from graphrec.data.ragged import Ragged
from graphrec.evaluation import metrics
from graphrec.models import Model
from graphrec.sampling import seeded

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

    Attributes:
        query: The sampled users, on ``device``.
        truth: Their distinct items in ``val``. Those unknown to ``train`` have the top numbers.
        reachable: Whether any true item could be recommended to its user.
    """

    def __init__(
        self,
        train: Interactions,
        val: Interactions,
        metric: str = "ndcg@20",
        device: torch.device | str = "cpu",
        seed: int = 0,
    ) -> None:
        self.name, (self.metric, self.k) = metric, parse_metric(metric)
        self.depth = metrics.depth([self.metric], self.k)
        items = train.items.numbers(val.items)
        items = np.where(items < 0, train.num_items + np.arange(len(items)), items)
        users = torch.from_numpy(train.users.numbers(val.users)[val.user_numbers])
        pairs = users[users >= 0], torch.from_numpy(items[val.item_numbers])[users >= 0]
        truth = Ragged.from_pairs(*pairs, train.num_users).distinct()

        users = truth.lengths.nonzero().squeeze(1)
        users = users[torch.randperm(len(users), generator=seeded(seed))]
        within = truth.lengths[users].cumsum(0) <= MAX_PAIRS
        count = min(max(int(within.sum()), 2000), max(MAX_SCORES // train.num_items, 1000))
        users = users[:count].sort().values

        histories = Feedback.from_log(train).histories.select(users)
        self.query, self.truth = Query(users, histories).to(device), truth.select(users)
        seen = histories.rows * train.num_items + histories.values
        wanted = self.truth.rows * train.num_items + self.truth.values
        known = self.truth.values < train.num_items
        self.reachable = bool((known & ~torch.isin(wanted, seen)).any())

    def score_lists(self, lists: Tensor) -> float:
        """The mean score of ``[users, depth]`` item numbers."""
        scores = metrics.score_lists(lists, self.truth, [self.metric], self.k)[self.metric]
        return float(scores.mean()) if len(scores) else float("nan")

    def __call__(self, model: Model) -> float:
        """The score of ``model``. Each worker ranks a share of the users."""
        worker, workers, count = distributed.rank(), distributed.size(), len(self.query)
        own = self.query.between(count * worker // workers, count * (worker + 1) // workers)
        lists = ranking.rank(model, own, self.depth, own.histories).items.cpu()
        return self.score_lists(torch.cat(distributed.gathered(lists)))
