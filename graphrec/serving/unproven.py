"""Added items with no row yet, in models whose score of one item depends on the others."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from graphrec.data.events import Events
from graphrec.data.feedback import Query
from graphrec.models import Ranker
from graphrec.models.added import Added
from graphrec.models.composite import Composite
from graphrec.scoring import Scorer


@dataclass(frozen=True, eq=False)
class Unproven(Scorer):
    r"""An extended ``model`` in which the ``items`` neither set a scale nor are nominated.

    The other items so keep their order. A ranker's judge has met no item without rows, so there
    they get the damped mean of their stand-ins' probabilities:

    .. math:: s_{un} = \ln \big(d \sum_i S_{ni} \exp s_{ui}\big)
    """

    model: Composite
    added: Added
    items: Tensor

    @property
    def device(self) -> torch.device:
        return self.model.device

    def scores(self, query: Query) -> Tensor:
        ptr = len(self.items) * torch.arange(len(query) + 1, device=self.device)
        barred = Events(ptr, self.items.repeat(len(query))).beside(query.barred)
        scores = self.model.scores(replace(query, barred=Events(barred.ptr, barred.values)))
        if isinstance(self.model, Ranker):
            trained = scores.shape[1] - len(self.added)
            chances = (self.added.stand_ins.matrix @ scores[:, :trained].T.exp()).T
            chances = self.added.damping * chances[:, self.items - trained]
            scores[:, self.items] = chances.clamp(min=1e-37).log()
        return scores

    def likeness(self) -> Scorer:
        return self.model.likeness()

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        if isinstance(self.model, Ranker):
            return super().contributions(query, item)
        return self.model.contributions(query, item)
