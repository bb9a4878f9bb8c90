"""The people who score an item highest."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphrec import ranking
from graphrec.data.feedback import Query
from graphrec.data.ragged import Ragged
from graphrec.models.closed_form.linear import LinearModel
from graphrec.models.sparse import Sparse
from graphrec.scoring import Ranking, Scorer
from graphrec.serving import candidates, lists


@torch.no_grad()
def ranked(
    model: Scorer,
    everyone: Query,
    items: Tensor,
    k: int,
    exclude_seen: bool | None,
    allowed: np.ndarray | None,
    num_items: int,
) -> Ranking:
    """For each of the distinct ``items``, the numbers of the best of ``everyone``.

    Ties go to the person with more rows, and then to the lower number. Those with none are left
    out, as their scores are not the model's.

    Args:
        allowed: The numbers of the only people to choose from.
    """
    lengths = everyone.histories.lengths
    if allowed is not None:
        lengths = lengths * torch.from_numpy(np.isin(np.arange(len(lengths)), allowed))
    order = lengths.argsort(descending=True, stable=True)[: int(lengths.count_nonzero())]
    best = lists.empty(len(items))
    if not (len(items) and len(order)):
        return best
    ascending, back = items.unique(return_inverse=True)
    scorer = _of_columns(model, ascending, len(order), num_items)
    for people in order.split(min(max(ranking.MAX_SCORES // len(items), 1), ranking.MAX_PEOPLE)):
        query = everyone.select(people)
        scores = scorer.scores(query.to(scorer.device)).float().cpu()
        if (hidden := query.hiding(exclude_seen)) is not None:
            hidden = candidates.renumbered(hidden, hidden.values.numpy(), ascending.numpy())
            scores[hidden.rows, hidden.values] = -torch.inf
        places, top = ranking.top_k(torch.cat([best.scores, scores.T], 1), k)
        numbers = torch.cat([best.items, people.expand(len(items), -1)], 1)
        best = Ranking(numbers.gather(1, places.clamp(min=0)).masked_fill_(places < 0, -1), top)
    return Ranking(best.items[back], best.scores[back])


def _of_columns(model: Scorer, items: Tensor, people: int, num_items: int) -> Scorer:
    """The scorer of ``items`` alone that is fastest for so many ``people``."""
    fit = len(items) * num_items <= ranking.MAX_SCORES
    if not (isinstance(model, LinearModel) and fit and 16 * len(items) < people):
        return candidates.Narrowed(model, items, num_items)
    rows = (Ragged.from_lists([[item]]).to(model.device) for item in items.tolist())
    return _Columns(model, torch.stack([model.column(Sparse.of(x, num_items)) for x in rows], 1))


@dataclass(frozen=True, eq=False)
class _Columns(Scorer):
    """Some ``columns`` of a linear model's matrix, which cost one pass an item, not a person."""

    model: LinearModel
    columns: Tensor

    @property
    def device(self) -> torch.device:
        return self.model.device

    def scores(self, query: Query) -> Tensor:
        return self.model.history(query) @ self.columns
