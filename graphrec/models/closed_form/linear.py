"""What the closed-form models share."""

import copy
import math
from typing import Any, ClassVar, Self

from torch import Tensor

from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.base import Model
from graphrec.models.sparse import Sparse


class LinearModel(Model):
    """Scores are :math:`h W`, for a person's history :math:`h` and an item-to-item :math:`W`.

    :math:`W` need not be stored. Such a model serves new people exactly as it serves known ones,
    and a score is the sum of its contributions.
    """

    #: Settings that only scoring reads, which :meth:`with_settings` can therefore change.
    scoring_settings: ClassVar[frozenset[str]] = frozenset()

    def build(self, sizes: Sizes) -> None:
        self.num_items = sizes.num_items

    def with_settings(self, **changes: Any) -> Self:
        """This fitted model with other :attr:`scoring_settings`. The two share their tensors."""
        if fixed := changes.keys() - self.scoring_settings:
            raise ValueError(f"changing {', '.join(sorted(fixed))} takes a new fit")
        checked = type(self)(**self.settings() | changes)
        changed = copy.copy(self)
        vars(changed).update(checked.settings())
        return changed

    def history(self, query: Query) -> Sparse:
        """:math:`h`, a row for each person. By default, 1 for each item that they have had."""
        return Sparse.of(query.histories.distinct(), self.num_items)

    def column(self, item: Sparse) -> Tensor:
        """``[items]``: the column of :math:`W` for the one ``item`` in a matrix of one row."""
        raise NotImplementedError

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        own = query.histories.values.unique()
        one = Sparse.of(Ragged.from_lists([[item]]).to(own.device), self.num_items)
        return own, (self.history(query).columns(0, 1)[:, 0] * self.column(one))[own]


def typical_degree(data: Feedback) -> float:
    """The geometric mean of the mean degrees of users and of items: the scale of a good ridge."""
    return len(data.seen.values) / math.sqrt(data.num_users * data.num_items)
