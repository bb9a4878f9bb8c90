"""Serving from stored vectors, for known users and new ones."""

from typing import Any, Self, TypeGuard

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from graphrec import ops
from graphrec.data.feedback import Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.losses import Loss
from graphrec.models.added import Added
from graphrec.models.base import Model, Rest
from graphrec.models.fold_in import USERS_AT_ONCE, Rivals, fold_in, mean_items

#: The buffers that :meth:`VectorModel.store` fills.
STORED = "users", "items", "trained_as", "widths", "lengths", "sharpness", "kappa"
#: Each task's rivals, by the table of items. They go with it, and so are never stale or pickled.
_RIVALS: Any = WeakTensorKeyDictionary()


class VectorModel(Model):
    """Scores by the dot product of stored vectors, which are one or more tasks side by side.

    A new user's vector is fitted to their history, task by task, against the frozen item vectors.
    """

    users: Tensor
    items: Tensor
    #: For each stored user, their number in the training data, or -1 if they were folded in.
    trained_as: Tensor
    #: For each task: its width, the length of a typical user vector, and the softmax that a new
    #: user's vector of length 1 is fitted to (1 / τ and κ).
    widths: Tensor
    lengths: Tensor
    sharpness: Tensor
    kappa: Tensor
    #: The vectors of added items, as they count in a history.
    undamped: Tensor | None = None

    @classmethod
    def of(cls, user_vectors: Tensor, item_vectors: Tensor) -> "VectorModel":
        """A model that serves these vectors."""
        model = VectorModel()
        model.build(Sizes(len(user_vectors), len(item_vectors)))
        model.store([user_vectors], [item_vectors])
        return model.eval()

    def build(self, sizes: Sizes) -> None:
        for name in STORED:
            self.register_buffer(name, torch.empty(0))

    def store(
        self,
        users: list[Tensor],
        items: list[Tensor],
        loss: Loss | None = None,
        scales: Tensor | None = None,
    ) -> None:
        """Keep each task's vectors, as ``loss`` saw them. ``scales`` weighs the tasks' scores."""
        lengths = torch.stack([task.norm(dim=1).median() for task in users])
        scales = torch.ones_like(lengths) if scales is None else scales
        users = [scale * task for scale, task in zip(scales, users, strict=True)]
        self.users, self.items = torch.cat(users, dim=1), torch.cat(items, dim=1)
        self.trained_as = torch.arange(len(self.users), device=self.users.device)
        self.widths = self.trained_as.new_tensor([task.shape[1] for task in users])
        temperature, kappa = (1.0, 1.0) if loss is None else loss.fold_in_softmax()
        self.lengths, self.sharpness = scales * lengths, lengths / temperature
        self.kappa = lengths.new_tensor(kappa)

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        raise ValueError(
            "warm_start holds only the vectors of a model of your own: load it whole, with "
            "load(path, model=...)"
        )

    @torch.no_grad()
    def extended(self, added: Added) -> Self:
        extended, tasks = self.twin(), self.items.split(self.widths.tolist(), dim=1)
        new = [added.vectors(x, self.described(added, task)) for task, x in enumerate(tasks)]
        extended.undamped = torch.cat(new, dim=1)
        extended.items = added.listed(self.items, extended.undamped)
        return extended

    def described(self, added: Added, task: int) -> Tensor | None:
        """Where the attributes of ``added`` items point in a ``task``, if that was learned."""
        return None

    def keeping(self, rest: Rest) -> Self:
        kept = self.twin()
        kept.users, kept.items = self.users[rest.users], self.items[rest.items]
        kept.trained_as = self.trained_as[rest.users]
        return kept

    def enrol(self, query: Query) -> Self:
        everyone = torch.arange(len(self.users), device=query.users.device)
        if torch.equal(query.users, everyone):
            return self
        enrolled = self.twin()
        enrolled.users = self.user_vectors(query)
        enrolled.trained_as = self.trained_as[query.users].masked_fill(query.users < 0, -1)
        return enrolled

    def item_vectors(self) -> Tensor:
        return self.items

    def user_vectors(self, query: Query) -> Tensor:
        if not len(query) or int(query.users.min()) >= 0:
            return self.users.index_select(0, query.users)
        if int(query.users.max()) < 0:
            return self._fold_in(*query.histories.weighted(self.half_life))
        vectors = self.users[query.users]
        new = (query.users < 0).nonzero().squeeze(1)
        vectors[new] = self._fold_in(*query.histories.select(new).weighted(self.half_life))
        return vectors

    @torch.no_grad()
    def visitor(self, own: Tensor) -> Tensor:
        """``[1, dim]``: the vector of a new user whose distinct ``own`` items count alike."""
        return self._fitted_to(self._as_had(own).mean(0, keepdim=True))

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        """Split the actual score by each own item's share of the user and likeness to ``item``."""
        own = query.histories.values.unique()
        tasks = self._as_had(own).split(self.widths.tolist(), dim=1)
        targets = self.items[item].split(self.widths.tolist())
        likeness = torch.stack([ops.unit(x) @ y for x, y in zip(tasks, targets, strict=True)])
        weights = self.lengths @ (self.shares(int(query.users[0]), own) * likeness)
        unexplained = self.user_vectors(query)[0] @ self.items[item] - weights.sum()
        return own, weights + unexplained / len(own)

    def shares(self, user: int, own: Tensor) -> Tensor:
        """``[tasks, own]``: how much each of the user's ``own`` items counts in each task."""
        return self.lengths.new_ones(len(self.widths), len(own)) / len(own)

    def _as_had(self, own: Tensor) -> Tensor:
        """The vectors of the ``own`` items of a history."""
        vectors = self.items.index_select(0, own)
        if self.undamped is not None:
            places = own - (len(self.items) - len(self.undamped))
            vectors[places >= 0] = self.undamped[places[places >= 0]]
        return vectors

    @torch.no_grad()
    def _fold_in(self, seen: Ragged, weights: Tensor | None) -> Tensor:
        folded = []
        for start in range(0, len(seen), USERS_AT_ONCE):
            some, first = seen.between(start, start + USERS_AT_ONCE), int(seen.ptr[start])
            own = None if weights is None else weights[first : first + len(some.values)]
            means = mean_items(some, self._as_had(some.values), own)
            folded.append(self._fitted_to(means) * (some.lengths > 0)[:, None])
        return torch.cat(folded)

    def _fitted_to(self, means: Tensor) -> Tensor:
        """The vectors of users whose items have these ``means``."""
        widths, kappa = self.widths.tolist(), float(self.kappa)
        if (rivals := _RIVALS.get(self.items)) is None:
            trained = len(self.items) - (0 if self.undamped is None else len(self.undamped))
            rivals = _RIVALS[self.items] = [*map(Rivals.of, self.items[:trained].split(widths, 1))]
        tasks, parts = means.split_with_sizes(widths, 1), []
        softmaxes = zip(rivals, self.sharpness.tolist(), self.lengths.tolist(), strict=True)
        for task, (others, sharpness, length) in zip(tasks, softmaxes, strict=True):
            parts.append(length * fold_in(task, others, sharpness, kappa))
        return torch.cat(parts, 1)


def is_stored(model: Any) -> TypeGuard[VectorModel]:
    """Whether ``model`` scores known users by its ``users`` and ``items``, and by nothing else."""
    same = type(model).user_vectors is VectorModel.user_vectors
    return same and model.item_vectors() is model.items
