"""The contract between a model and the loop, the scorer and the saved folder."""

import inspect
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphrec.data.feedback import Feedback, Query, Sizes
from graphrec.data.ragged import Ragged
from graphrec.losses import Loss
from graphrec.models.objective import Objective, Recipe

#: :meth:`Model.contributions` tries the removal of at most this many of the latest items.
MAX_REMOVALS = 200


class Model(nn.Module):
    """A recommender made from settings alone. It knows nothing of files, IDs or metrics.

    A constructor stores each argument in an attribute of the same name. ``fit`` copies the model
    and calls :meth:`build`, :meth:`start` and :meth:`objectives` in turn; ``load`` calls
    :meth:`build` and :meth:`restore`, so all that scoring needs must be in the ``state_dict``.
    Scoring happens in eval mode, without gradients, and changes nothing in the model.
    """

    #: Whether the model needs a log with times.
    needs_time: bool = False
    #: Whether it is made of other models, which ``fit`` fits one by one.
    fits_members: bool = False

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        parameters = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in parameters if hasattr(self, name)}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"

    @property
    def device(self) -> torch.device:
        return next((t.device for t in (*self.parameters(), *self.buffers())), torch.device("cpu"))

    # Fitting

    def recipe(self, data: Feedback, loss: str | Loss | None, large: bool | None) -> Recipe | None:
        """The best known way to train on ``data``; ``None`` for a closed-form model.

        ``loss`` and ``large`` are the caller's choices, or ``None`` to leave them to the model.
        """
        return None

    def memory(self, data: Feedback, recipe: Recipe | None) -> tuple[int, str]:
        """The peak bytes that fitting will take, and what a caller can change to lower them."""
        return 0, ""

    def build(self, sizes: Sizes) -> None:
        """Create parameters and buffers, on the CPU. Buffers may be empty until they are filled."""
        raise NotImplementedError(f"{type(self).__name__} must define build")

    def start(self, data: Feedback, recipe: Recipe | None) -> None:
        """Set what follows from the data: a start for training, or a closed-form solution."""

    def inherit(self, old: Self, users: Tensor, items: Tensor) -> None:
        """Take over what ``old`` has learned, after :meth:`start`.

        ``users`` and ``items`` give each one's number in ``old``, or -1 for a new one.
        """

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        """The stages of training, the validated one last. This leaves the weights alone."""
        return []

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take the ``state_dict`` of a fitted model, whose buffers may have other shapes."""
        for name, _ in list(self.named_buffers()):
            if name in state:
                owner, _, buffer = name.rpartition(".")
                setattr(self.get_submodule(owner), buffer, state[name])
        self.load_state_dict(state, assign=True)

    def search_space(self, trial: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Settings and arguments of ``fit`` that are worth tuning, drawn from an Optuna trial."""
        return {}, {}

    # Scoring

    def enrol(self, query: Query) -> Self:
        """A model in which person ``n`` of ``query`` is user ``n``. This one stays as it is."""
        return self

    def item_vectors(self) -> Tensor | None:
        """``float32 [items, dim]``, ready-made, if scores are dot products; else ``None``."""
        return None

    def user_vectors(self, query: Query) -> Tensor:
        """``float32 [people, dim]``, for a model that has :meth:`item_vectors`."""
        raise NotImplementedError(f"{type(self).__name__} must define user_vectors")

    def scores(self, query: Query) -> Tensor:
        """``float32 [people, items]``. Callers keep ``query`` small enough for that."""
        items = self.item_vectors()
        if items is None:
            raise NotImplementedError(f"{type(self).__name__} must define scores or item_vectors")
        return self.user_vectors(query) @ items.T

    def contributions(self, query: Query, item: int) -> tuple[Tensor, Tensor]:
        """Distinct items of one person's history, and how much each adds to the score of ``item``.

        By default, that is how far the score falls when the item is taken out of the history.
        """
        history = query.histories.values.tolist()
        own = list(dict.fromkeys(reversed(history)))[:MAX_REMOVALS]
        variants = [history] + [[kept for kept in history if kept != gone] for gone in own]
        people = Query.anonymous(Ragged.from_lists(variants).to(query.users.device))
        scores = self.scores(people)[:, item]
        return query.users.new_tensor(own), scores[0] - scores[1:]
