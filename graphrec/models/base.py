"""The contract between a model and what fits, tunes and saves it."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from graphrec import memory
from graphrec.data.feedback import Feedback, Sizes
from graphrec.losses import Loss, Softmax
from graphrec.models.added import Added
from graphrec.models.cost import Cost, Speed
from graphrec.models.objective import Objective, Recipe
from graphrec.randomness import CPU, seeding
from graphrec.scoring import Scorer

#: The values that are worth trying, in rising order, by the name of what they set.
Space = dict[str, Sequence[Any]]


class Rest(NamedTuple):
    """What is left when some users and items are forgotten.

    Attributes:
        users, items: The numbers that those who stay have had so far, in rising order.
        data: Their rows, under their new numbers.
        sizes: Those that ``load`` will build the model with.
    """

    users: Tensor
    items: Tensor
    data: Feedback
    sizes: Sizes


class Model(Scorer, nn.Module):
    """A recommender made from settings alone. It knows nothing of files, IDs or metrics.

    A constructor stores each argument in an attribute of the same name. ``fit`` copies the model
    and calls :meth:`build`, :meth:`start` and :meth:`objectives` in turn. The result, in eval mode,
    is a :class:`~graphrec.scoring.Scorer`. ``load`` calls :meth:`build` and :meth:`restore`, so all
    that scoring needs must be in the ``state_dict``.
    """

    #: Whether the model reads the order of a history, and so needs a log with times.
    needs_time: bool = False
    #: The age at which a row counts half, for a model that has this setting.
    half_life: str | float | None = None

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        parameters = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in parameters if hasattr(self, name)}

    def altered(self, settings: Mapping[str, Any]) -> Self:
        """An unfitted model with other ``settings``."""
        return type(self)(**self.settings() | dict(settings)) if settings else self

    def twin(self) -> Self:
        """A copy that shares this model's tensors and parts until it is given others."""
        twin = copy.copy(self)
        twin._buffers, twin._modules = dict(self._buffers), dict(self._modules)
        twin._parameters = dict(self._parameters)
        return twin

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
        return f"{type(self).__name__}({settings})"

    @property
    def device(self) -> torch.device:
        return next((t.device for t in chain(self.buffers(), self.parameters())), CPU)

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
        raise ValueError(
            f"{type(self).__name__} cannot take over from warm_start, as it does not define "
            "inherit: define that, or fit it to the whole log"
        )

    def extended(self, added: Added) -> "Model":
        """This fitted model with ``added`` items after its own. It then goes to :meth:`enrol`."""
        raise ValueError(
            f"{type(self).__name__} cannot score items that it was not fitted to, as it does not "
            "define extended: define that, or fit it again once they have rows"
        )

    def keeping(self, rest: Rest) -> Self:
        """This fitted model with nothing of any other user or item. It then goes to :meth:`enrol`.

        A closed form is solved again, since its solution would give away the rows that made it.
        """
        if self.recipe(rest.data, None, None) is not None:
            raise ValueError(
                f"{type(self).__name__} cannot forget, as it does not define keeping: define "
                "that, or fit it again without those rows"
            )
        needed, advice = self.memory(rest.data, None)
        memory.require(needed, rest.data.device, f"solving {self!r} again", advice)
        with seeding(0, rest.data.device):
            model = type(self)(**self.settings())
            model.build(rest.sizes)
            model.to(rest.data.device).start(rest.data, None)
        return model.eval()

    def objectives(self, data: Feedback, recipe: Recipe) -> list[Objective]:
        """The stages of training, the validated one last. This leaves the weights alone."""
        return []

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take the ``state_dict`` of a fitted model, whose buffers may have other shapes."""
        restore(self, state)

    # Choosing

    def cost(self, data: Feedback, recipe: Recipe | None, speed: Speed) -> Cost:
        """The time that fitting and listing will take, by which ``auto`` plans."""
        return Cost(0.0, speed.listing(data))

    def space(self) -> Space:
        """What ``tune`` and ``auto`` search, the most important first.

        A name is a setting, an argument of ``fit``, or the softmax's ``temperature`` or ``kappa``.
        """
        return {}

    def at(self, point: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings and the arguments of ``fit`` for a point of :meth:`space`."""
        settings = {name: x for name, x in point.items() if name in self.settings()}
        arguments = {name: x for name, x in point.items() if name not in settings}
        if "temperature" in arguments:
            arguments["loss"] = Softmax(arguments.pop("temperature"), arguments.pop("kappa"))
        return settings, arguments

    def search_space(self, trial: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """:meth:`at` a point that an Optuna trial draws from between the ends of :meth:`space`."""
        point = {}
        for name, (low, *_, high) in self.space().items():
            suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            point[name] = suggest(name, low, high, log=0 < 6.5 * low <= high)
        return self.at(point)


def restore(module: nn.Module, state: dict[str, Tensor]) -> None:
    """Give ``module`` the tensors of ``state``, whatever shapes its buffers have so far."""
    for name, _ in list(module.named_buffers()):
        if name in state:
            owner, _, buffer = name.rpartition(".")
            setattr(module.get_submodule(owner), buffer, state[name])
    module.load_state_dict(state, assign=True)
