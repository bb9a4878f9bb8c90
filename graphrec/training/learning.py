"""The one way to fit a model to a fold, and the one way to fit it again."""

import copy
import logging
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import pandas as pd
import torch

from graphrec import memory
from graphrec.data.interactions import require_times
from graphrec.models import Model
from graphrec.models.objective import Objective, Recipe
from graphrec.randomness import derived, seeding
from graphrec.serving import Recommender
from graphrec.training.checkpoint import Checkpoint
from graphrec.training.holdout import Fold
from graphrec.training.identity import fingerprint
from graphrec.training.loop import Loop
from graphrec.training.options import Options, Start

logger = logging.getLogger(__name__)

#: An unfitted model and the options, by name, that it does not share with others.
Choice = tuple[Model, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model in the numbers of its fold's training rows.

    Attributes:
        choice: What repeats this fit without validation, with all that validation chose.
        score: On validation; NaN if there was none.
        arguments: Those of ``fit`` that said how to train it.
    """

    model: Model
    history: pd.DataFrame
    choice: Choice
    score: float = math.nan
    recipe: Recipe | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def as_start(self, fold: Fold) -> Start:
        """This model, which was fitted to ``fold``, for another to take over from."""
        return Start(self.model, fold.train.users, fold.train.items, fold.data.task)

    def serving(self, fold: Fold) -> Recommender:
        """The recommender, for which the held-out rows of ``fold`` are history too."""
        rec = Recommender.from_logs(
            self.model,
            fold.train,
            fold.val,
            history=self.history,
            recipe=self.recipe,
            data=fold.data,
        )
        return replace(rec, arguments=self.arguments)


@singledispatch
def learn(model: Model, fold: Fold, options: Options) -> Fitted:
    """Fit a copy of ``model``. A model that is made of others registers its own way."""
    started, data, validation = time.monotonic(), fold.data, fold.validation
    recipe = require_feasible(model, fold, options)
    if recipe and fold.val is not None and validation is None:
        warnings.warn(
            "val cannot choose an epoch, so the last is kept: none of its rows has a user and "
            "an item from train that neither train nor a warm start already pairs",
            stacklevel=5,
        )
    with seeding(options.seed, data.device):
        fitted = _started(model, fold, recipe, options.start)
        stages = fitted.objectives(data, recipe) if recipe else []
    if not stages:
        row = {"stage": stage_name("train", options), "epoch": 1, "loss": math.nan}
        row["seconds"] = time.monotonic() - started
        score = validation(fitted) if validation else math.nan
        row |= {validation.name: score} if validation else {}
        scored = f", {validation.name} {score:.4f}" if validation else ""
        level = logging.INFO if validation else logging.DEBUG
        logger.log(level, "%s: solved in %.2f s%s", type(model).__name__, row["seconds"], scored)
        return Fitted(fitted, pd.DataFrame([row]), (model, {}), score)

    planned, history = stages[-1].recipe.epochs, []
    epochs = math.ceil(round(options.length * planned, 6))
    stages[-1].recipe = replace(stages[-1].recipe, epochs=epochs)
    steps = [stage.recipe.epochs * stage.steps_per_epoch for stage in stages]
    for number, stage in enumerate(stages):
        name = stage_name(stage.name, options)
        progress = Loop(
            fitted,
            stage,
            name,
            derived(options.seed, number),
            validation=validation if stage is stages[-1] else None,
            checkpoint=_checkpoint(model, stages[: number + 1], fold, options),
            seconds=options.within(steps[number] / max(sum(steps[number:]), 1)).seconds,
            show_progress=options.progress,
            on_epoch=options.on_epoch,
        ).run()
        history += progress.history
    length = math.ceil(progress.best_position or progress.position) / planned
    score = progress.best_score if validation else math.nan
    if validation:
        kept = type(model).__name__, round(length * planned), validation.name, score
        logger.info("%s: kept epoch %d, with %s %.4f", *kept)
    return Fitted(
        fitted, pd.DataFrame(history), (model, {"length": length}), score, recipe, options.training
    )


def relearn(choice: Choice, whole: Fold, options: Options) -> Fitted:
    """Fit again, to more rows. A schedule is run through in the epochs that validation chose."""
    model, chosen = choice
    return learn(model, whole, replace(options.changed(chosen), again=True))


def learn_twice(model: Model, fold: Fold, whole: Fold, options: Options) -> Fitted:
    """Choose on the held-out rows of ``fold``, and then fit to ``whole``."""
    first = learn(model, fold, options.within(1 / 2))
    choice, history, score = first.choice, first.history, first.score
    del first  # A dense model would otherwise be in memory twice.
    second = relearn(choice, whole, options)
    return replace(
        second, history=pd.concat([history, second.history], ignore_index=True), score=score
    )


def require_feasible(model: Model, fold: Fold, options: Options) -> Recipe | None:
    """The recipe for ``model``, once the log and the memory are known to do for it."""
    if model.needs_time:
        require_times(fold.train, type(model).__name__)
    data = fold.data
    recipe = options.recipe(model, data)
    needed, advice = model.memory(data, recipe)
    job = f"{model!r} on {data.num_users:,} users and {data.num_items:,} items"
    memory.require(needed, data.device, job, advice)
    return recipe


def stage_name(name: str, options: Options) -> str:
    """How ``history`` and checkpoints name a stage."""
    return name if not options.again else "refit" if name == "train" else f"refit-{name}"


def _checkpoint(
    model: Model, stages: Sequence[Objective], fold: Fold, options: Options
) -> Checkpoint | None:
    if (folder := options.folder(stage_name(stages[-1].name, options))) is None:
        return None
    more = {"metric": options.metric, "repeats": str(options.task.repeats)}
    more["target"] = str(options.task.target)
    more["times, weights or kinds"] = fingerprint(stages[-1].inputs())
    for role in filter(fold.data.catalogue.attributes, ("item", "user")):
        terms, dense, _ = fold.data.catalogue.features(role)
        more[f"{role} attributes"] = fingerprint(
            map(torch.tensor, (terms.indices, terms.data, dense))
        )
    old = options.start and options.start.model
    run = folder, model, stages, fold.data, fold.validation, old, options.seed, more
    return Checkpoint.of(*run, time_limit=options.time_limit, follows=options.again)


def _started(model: Model, fold: Fold, recipe: Recipe | None, old: Start | None) -> Model:
    model, data = copy.deepcopy(model), fold.data
    model.build(data.sizes)
    with torch.no_grad():
        model.to(data.device).start(data, recipe)
        if old is not None:
            numbers = old.users.numbers(fold.train.users), old.items.numbers(fold.train.items)
            model.inherit(old.model, *(torch.from_numpy(n).to(data.device) for n in numbers))
    return model.eval()
