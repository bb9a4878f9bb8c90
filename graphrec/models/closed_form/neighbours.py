"""Items that are described like a user's own."""

from torch import Tensor

from graphrec.data.feedback import Feedback, Sizes
from graphrec.data.ragged import Ragged
from graphrec.models.closed_form.linear import LinearModel
from graphrec.models.cost import Cost, Speed
from graphrec.models.features import FeatureMatrix
from graphrec.models.objective import Recipe
from graphrec.models.sparse import Sparse
from graphrec.ops.pairs import dots


class AttributeKNN(LinearModel):
    r"""Scores an item by the likeness of its attributes to those of the user's items.

    .. math:: s_{ui} = \sum_j h_{uj} \cos(X_j, X_i)

    :math:`X` holds TF-IDF of the items' categories, words and ranges of numbers, and their vectors.
    The model learns nothing from other users, so it is at its best as a member of another.

    Args:
        half_life: The age at which an item of a history counts half, as of its latest row.
    """

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        features = data.catalogue.features("item")
        entries = features.terms.nnz * speed.hop / len(data.seen.values)
        return Cost(0.0, entries + 4 * features.dense.size * speed.flop + speed.listing(data))

    def build(self, sizes: Sizes) -> None:
        if not sizes.item_features:
            raise ValueError("AttributeKNN needs attributes of items: use log.with_attributes")
        super().build(sizes)
        self.features = FeatureMatrix(sizes.item_features)

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        self.features.store(data.catalogue.features("item"))

    def spread(self, history: Sparse) -> Tensor:
        return history.through(lambda x: self.features.times(self.features.transposed_times(x)))

    def spread_at(self, history: Sparse, candidates: Ragged) -> Tensor:
        scores, dense = history.across(self.features.terms.matrix, candidates), self.features.dense
        return scores + dots(history @ dense, dense, candidates) if dense.shape[1] else scores

    def column(self, item: Sparse) -> Tensor:
        return self.spread(item)[0]
