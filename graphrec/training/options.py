"""The arguments of ``fit``, checked once and then passed on as one object."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from graphrec import checks, losses
from graphrec.data import Vocabulary
from graphrec.data.feedback import Feedback
from graphrec.data.task import Task
from graphrec.models import Model
from graphrec.models.objective import Recipe
from graphrec.serving import Recommender
from graphrec.serving.arguments import device as named_device
from graphrec.training.validation import parse_metric

#: The options that override a recipe's field of the same name.
_OF_RECIPE: dict[str, Callable[[str, Any], Any]] = {
    "epochs": checks.whole,
    "lr": checks.positive,
    "batch_size": checks.whole,
    "weight_decay": checks.within,
    "sam": checks.within,
    "patience": checks.whole,
    "draws": partial(checks.whole, minimum=0),
}
_KINDS: dict[str, tuple[Any, str]] = {
    "large": ((int, np.bool_), "True or False"),
    "checkpoint": ((str, os.PathLike), "the path of a folder"),
    "on_epoch": (Callable, "a function that takes a row of history"),
}
#: Those that say how a model is trained, which a recommender remembers.
_TRAINING = ("loss", "large", *_OF_RECIPE)
#: The arguments of ``fit`` that a member can have values of its own for, and those that it cannot.
_OWN = {*_TRAINING, "time_limit", "seed", "checkpoint", "progress", "on_epoch"}
_SHARED = {"refit", "metric", "device", "repeats", "target", "warm_start"}


class Start(NamedTuple):
    """A fitted model to take over from, and the IDs behind its numbers."""

    model: Model
    users: Vocabulary
    items: Vocabulary
    task: Task

    @classmethod
    def of(cls, rec: Recommender) -> "Start":
        return cls(rec.model, rec.users, rec.items.first(rec.sizes.num_items), rec.task)


@dataclass(frozen=True)
class Options:
    """How to fit one model. Most fields are the arguments of ``fit`` of the same names.

    Attributes:
        deadline: When the fit must end, by ``time.monotonic``; at first, after ``time_limit``.
        length: The share of its planned epochs that the last stage of training gets.
        again: Whether this is a refit, which names its stages so.
    """

    loss: str | losses.Loss | None = None
    epochs: int | None = None
    lr: float | None = None
    batch_size: int | None = None
    weight_decay: float | None = None
    sam: float | None = None
    patience: int | None = None
    large: bool | None = None
    draws: int | None = None
    metric: str = "ndcg@20"
    time_limit: float | None = None
    seed: int = 0
    device: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None
    on_epoch: Callable[[dict[str, Any]], None] | None = None
    task: Task = field(default_factory=Task)
    start: Start | None = None
    deadline: float | None = None
    length: float = 1.0
    again: bool = False

    def __post_init__(self) -> None:
        """Refuse a bad option before any work, also where the model has no use for it."""
        parse_metric(self.metric)
        if self.loss is not None:
            losses.resolve(self.loss, losses.Softmax())
        for name, (kinds, wanted) in _KINDS.items():
            if (value := getattr(self, name)) is not None and not isinstance(value, kinds):
                raise TypeError(f"{name} must be {wanted}, not {value!r}")
        for name, check in (_OF_RECIPE | {"time_limit": checks.positive}).items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(name, value))
        if self.deadline is None and self.time_limit is not None:
            object.__setattr__(self, "deadline", time.monotonic() + self.time_limit)
        object.__setattr__(self, "seed", checks.seed(self.seed))
        object.__setattr__(self, "device", _device(self.device))

    def changed(self, arguments: Mapping[str, Any]) -> "Options":
        """These options with other ``arguments``. A time limit among them counts from now."""
        restarted: dict[str, Any] = {"deadline": None} if "time_limit" in arguments else {}
        return replace(self, **restarted | dict(arguments))

    @property
    def training(self) -> dict[str, Any]:
        """The arguments that were given for how to train."""
        return {name: getattr(self, name) for name in _TRAINING if getattr(self, name) is not None}

    def on_device(self) -> AbstractContextManager[Any]:
        """A block in which kernels are launched on ``device``."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    @property
    def seconds(self) -> float | None:
        """The time that is left."""
        return None if self.deadline is None else self.deadline - time.monotonic()

    def within(self, share: float) -> "Options":
        """These options with a ``share`` of the time that is left."""
        left = self.seconds
        return self if left is None else replace(self, deadline=time.monotonic() + share * left)

    def folder(self, name: str) -> Path | None:
        """Where the checkpoint of a part of this fit goes."""
        return None if self.checkpoint is None else Path(self.checkpoint).expanduser() / name

    def recipe(self, model: Model, data: Feedback) -> Recipe | None:
        """The model's recipe with the caller's choices in it. A closed-form model has none."""
        recipe = model.recipe(data, self.loss, None if self.large is None else bool(self.large))
        if recipe is None:
            return None
        chosen = {n: getattr(self, n) for n in _OF_RECIPE if getattr(self, n) is not None}
        if recipe.loss.pairwise:
            chosen.pop("draws", None)
        elif recipe.large and self.draws == 0:
            raise ValueError("large-log mode has no exact softmax: with draws=0, pass large=False")
        if "epochs" in chosen:
            # A falling rate is validated as many times as planned, whatever the length. A constant
            # one keeps its interval, so that a longer run begins as a shorter one did.
            scaled = round(recipe.check_every * chosen["epochs"] / recipe.epochs)
            every = scaled if recipe.falling else recipe.check_every
            chosen = {"patience": None, "check_every": max(every, 1)} | chosen
        return replace(recipe, **chosen)


def check_own(arguments: Mapping[str, Any]) -> None:
    """Raise unless a member of another model can have these ``arguments`` of ``fit``."""
    if shared := _SHARED & arguments.keys():
        raise ValueError(f"all members share {', '.join(sorted(shared))}: pass that to fit")
    if strange := arguments.keys() - _OWN:
        raise TypeError(f"fit does not take {', '.join(sorted(strange))}")


def _device(device: str | torch.device | None) -> torch.device:
    chosen = named_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return chosen
