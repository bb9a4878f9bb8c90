"""``fit``: from a model and a log to a recommender."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from graphrec import checks, distributed, losses
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.data.interactions import require_rows, require_times
from graphrec.losses import Loss
from graphrec.models import Model
from graphrec.models.objective import Recipe
from graphrec.serving import Recommender
from graphrec.serving.arguments import device as named_device
from graphrec.training.blending import fit_blend
from graphrec.training.job import Job
from graphrec.training.validation import parse_metric

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "epochs": checks.whole,
    "lr": checks.positive,
    "batch_size": checks.whole,
    "weight_decay": checks.within,
    "sam": checks.within,
    "patience": checks.whole,
}
_KINDS: dict[str, tuple[Any, str]] = {
    "large": ((int, np.bool_), "True or False"),
    "refit": ((int, np.bool_), "True or False"),
    "checkpoint": ((str, os.PathLike), "the path of a folder"),
    "on_epoch": (Callable, "a function that takes a row of history"),
    "warm_start": (Recommender, "what fit or load returns"),
}


@torch.inference_mode(False)
def fit(
    model: Model,
    train: Interactions,
    val: Interactions | None = None,
    *,
    loss: str | Loss | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    sam: float | None = None,
    patience: int | None = None,
    large: bool | None = None,
    refit: bool = False,
    metric: str = "ndcg@20",
    warm_start: Recommender | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    on_epoch: Callable[[dict[str, Any]], None] | None = None,
) -> Recommender:
    """Fit a copy of ``model`` to ``train``.

    Whatever is left out comes from the model's best known recipe, scaled to the log. Under
    ``torchrun``, the workers share each batch and all return the same recommender.

    Args:
        val: Chooses the weights that are kept. Afterwards its rows count as history.
        loss: ``"softmax"``, ``"bpr"``, ``"bce"``, ``"cross-entropy"``, or an object from
            :mod:`graphrec.losses`.
        epochs: Passes over the data. All are run, unless ``patience`` is given too.
        batch_size: Over all workers. It counts users for a graph model (edges under a pairwise
            loss), and windows of histories for a sequence model.
        weight_decay: L2, as Adam's ``weight_decay``.
        sam: The radius ρ of sharpness-aware minimisation. With ``SASRec`` this is SAMRec.
        patience: Stop after this many epochs without a better score on ``val``.
        large: Force or forbid large-log mode, which samples neighbours and the softmax.
        refit: Choose the length on ``val``, then train again on ``train + val``.
        metric: What is measured on ``val``.
        warm_start: A recommender of the same model to start from. ``train`` may have grown.
        time_limit: Seconds within which the schedule is run through, however few steps fit. The
            result then depends on the machine's speed.
        seed: The same seed gives the same model on one machine's CPU. For that, fits in several
            threads take turns, an epoch at a time.
        device: By default a GPU, if there is one.
        checkpoint: A folder that holds the run's state. Repeat the call to resume exactly.
        progress: Whether to show a progress bar; by default, only on a terminal.
        on_epoch: Called with each row of ``history``. It may raise to end the run.
    """
    arguments = dict(locals())
    started = time.monotonic()
    val = _checked_logs(model, train, val)
    _check_options(arguments)
    _check_warm_start(model, warm_start)
    seed = checks.seed(seed)
    limit = None if time_limit is None else checks.positive("time_limit", time_limit)
    device = _device(device)
    distributed.join(device)
    if model.fits_members:
        arguments.update(val=val, device=device)
        return fit_blend(**arguments, fit=fit)

    data = Feedback.from_log(train).to(device)
    recipe = _recipe(model, data, arguments)
    folder = None if checkpoint is None else Path(checkpoint).expanduser()
    job = Job(model, recipe, seed, device, metric, warm_start, folder, progress, on_epoch, limit)
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        deadline = None if limit is None else started + limit / (2 if refit and val else 1)
        fitted, history, length = job.run(train, data, val, deadline)
        if refit and val is not None:
            del fitted, data
            train, val, deadline = train + val, None, None if limit is None else started + limit
            data = Feedback.from_log(train).to(device)
            fitted, again, _ = job.run(train, data, None, deadline, length)
            history += again
    return Recommender.from_logs(fitted, train, val, history=pd.DataFrame(history), recipe=recipe)


def _checked_logs(
    model: Model, train: Interactions, val: Interactions | None
) -> Interactions | None:
    """``val``, or ``None`` if it is empty, once the model and the logs are known to fit."""
    if not isinstance(model, Model):
        raise TypeError(f"fit takes a model such as graphrec.AttentiveGCN(), not {model!r}")
    require_rows(train, "the training log")
    if model.needs_time:
        require_times(train, type(model).__name__)
    if val is None or (isinstance(val, Interactions) and not len(val)):
        return None
    require_rows(val, "the validation log")
    if val.timed != train.timed:
        raise ValueError(
            "one of train and val has times and the other has none: give both or neither"
        )
    return val


def _check_options(arguments: dict[str, Any]) -> None:
    """Refuse a bad option before any work, also where the model has no use for it."""
    parse_metric(arguments["metric"])
    if arguments["loss"] is not None:
        losses.resolve(arguments["loss"], losses.Softmax())
    for name, (kinds, wanted) in _KINDS.items():
        if arguments[name] is not None and not isinstance(arguments[name], kinds):
            raise TypeError(f"{name} must be {wanted}, not {arguments[name]!r}")


def _check_warm_start(model: Model, warm_start: Recommender | None) -> None:
    if warm_start is not None and _kind(warm_start.model) != _kind(model):
        raise ValueError(
            f"warm_start holds {warm_start.model!r}, which cannot start {model!r}: pass the same "
            "kind of model (for a Blend, the same kinds of members in the same order), and load "
            "a model with layers of your own with load(path, model=...)"
        )


def _kind(model: Any) -> list[type]:
    return [type(model), *map(type, model.members if model.fits_members else [])]


def _device(device: str | torch.device | None) -> torch.device:
    chosen = named_device(device)
    if chosen.type == "cuda" and chosen.index is None:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return chosen


def _recipe(model: Model, data: Feedback, arguments: dict[str, Any]) -> Recipe | None:
    """The model's recipe with the caller's choices in it. A closed-form model has none."""
    chosen = {n: check(n, arguments[n]) for n, check in _CHECKS.items() if arguments[n] is not None}
    large = None if arguments["large"] is None else bool(arguments["large"])
    recipe = model.recipe(data, arguments["loss"], large)
    if recipe is None:
        return None
    if "epochs" in chosen:
        # A falling rate is validated as many times as planned, whatever the length. A constant one
        # keeps its interval, so that a longer run begins as a shorter one did.
        scaled = round(recipe.check_every * chosen["epochs"] / recipe.epochs)
        every = scaled if recipe.falling else recipe.check_every
        chosen = {"patience": None, "check_every": max(every, 1)} | chosen
    return replace(recipe, **chosen)
