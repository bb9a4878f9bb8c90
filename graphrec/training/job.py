"""One model fitted to one log: sized, started, and taken through its stages."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from graphrec import memory
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.models import Model
from graphrec.models.objective import Objective, Recipe
from graphrec.randomness import derived, seeding
from graphrec.serving import Recommender
from graphrec.training.checkpoint import Checkpoint
from graphrec.training.loop import Loop
from graphrec.training.validation import Validation


class Outcome(NamedTuple):
    """A fitted model, its rows of history, and the length in epochs that validation chose."""

    model: Model
    history: list[dict[str, Any]]
    length: float


@dataclass(frozen=True)
class Job:
    """What the first fit and the refit share. The fields are arguments of ``fit``."""

    model: Model
    recipe: Recipe | None
    seed: int
    device: torch.device
    metric: str
    warm_start: Recommender | None
    checkpoint: Path | None
    progress: bool | None
    on_epoch: Callable[[dict[str, Any]], None] | None
    time_limit: float | None

    def run(
        self,
        train: Interactions,
        data: Feedback,
        val: Interactions | None = None,
        deadline: float | None = None,
        length: float | None = None,
    ) -> Outcome:
        """Fit a copy of the model to ``data``, which is ``train``; given ``length``, as a refit."""
        self._require_memory(data)
        validation, start = self._validation(train, val), time.perf_counter()
        with seeding(self.seed, self.device):
            model = self._started(train, data)
            stages = model.objectives(data, self.recipe) if self.recipe else []
        if not stages:
            seconds = time.perf_counter() - start
            name = "train" if length is None else "refit"
            row = {"stage": name, "epoch": 1, "loss": math.nan, "seconds": seconds}
            row |= {validation.name: validation(model)} if validation else {}
            return Outcome(model, [row], 1)

        if length is not None:
            stages[-1].recipe = replace(stages[-1].recipe, epochs=math.ceil(length))
        history, steps = [], [stage.recipe.epochs * stage.steps_per_epoch for stage in stages]
        for number, stage in enumerate(stages):
            is_last, name = stage is stages[-1], stage.name
            name = name if length is None else "refit" if is_last else f"refit-{name}"
            share = steps[number] / max(sum(steps[number:]), 1)
            progress = Loop(
                model,
                stage,
                name,
                derived(self.seed, number),
                validation=validation if is_last else None,
                checkpoint=self._checkpoint(name, stages[: number + 1], data, validation, length),
                seconds=None if deadline is None else share * (deadline - time.monotonic()),
                show_progress=self.progress,
                on_epoch=self.on_epoch,
            ).run()
            history += progress.history
        return Outcome(model, history, progress.best_position or progress.position)

    def _require_memory(self, data: Feedback) -> None:
        needed, advice = self.model.memory(data, self.recipe)
        job = f"{self.model!r} on {data.num_users:,} users and {data.num_items:,} items"
        memory.require(needed, self.device, job, advice)

    def _validation(self, train: Interactions, val: Interactions | None) -> Validation | None:
        if val is None:
            return None
        validation = Validation(train, val, self.metric, self.device)
        if validation.reachable:
            return validation
        if self.recipe:
            warnings.warn(
                "val cannot choose an epoch, so the last is kept: none of its rows has a user and "
                "an item from train that train does not already pair",
                stacklevel=5,
            )
        return None

    def _started(self, train: Interactions, data: Feedback) -> Model:
        model = copy.deepcopy(self.model)
        model.build(data.sizes)
        with torch.no_grad():
            model.to(self.device).start(data, self.recipe)
            if (old := self.warm_start) is not None:
                numbers = old.users.numbers(train.users), old.items.numbers(train.items)
                model.inherit(old.model, *(torch.from_numpy(n).to(self.device) for n in numbers))
        return model.eval()

    def _checkpoint(
        self,
        name: str,
        stages: list[Objective],
        data: Feedback,
        validation: Validation | None,
        length: float | None,
    ) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        folder, old = self.checkpoint / name, self.warm_start.model if self.warm_start else None
        run = folder, self.model, stages, data, validation, old, self.seed, {"metric": self.metric}
        return Checkpoint.of(*run, time_limit=self.time_limit, follows=length is not None)
