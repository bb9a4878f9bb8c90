"""``fit``: from a model and a log to a recommender."""

import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from graphrec import checks, distributed
from graphrec.data import Interactions
from graphrec.data.interactions import require_rows
from graphrec.data.task import Target, Task
from graphrec.losses import Loss
from graphrec.models import BuyAgain, Model
from graphrec.serving import Recommender
from graphrec.training import warm
from graphrec.training.holdout import Fold
from graphrec.training.learning import learn, learn_twice
from graphrec.training.options import Options, Start

logger = logging.getLogger(__name__)


def fit(
    model: Model,
    train: Interactions,
    val: Interactions | None = None,
    *,
    repeats: bool | None = None,
    target: Target | None = None,
    loss: str | Loss | None = None,
    epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    sam: float | None = None,
    patience: int | None = None,
    large: bool | None = None,
    draws: int | None = None,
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
        repeats: Whether an item that a user has had can be the answer, in training, validation,
            lists and ``evaluate``. By default it cannot, unless it could for ``warm_start``.
        target: The kinds of event that are answers, such as ``"purchase"``. Other kinds are
            evidence, and hide no item. By default all, or those of ``warm_start``.
        loss: ``"softmax"``, ``"bpr"``, ``"bce"``, ``"cross-entropy"``, or an object from
            :mod:`graphrec.losses`.
        epochs: Passes over the data. All are run, unless ``patience`` is given too.
        batch_size: Over all workers. It counts users for a graph model (edges under a pairwise
            loss), and windows of histories for a sequence model.
        weight_decay: L2, as Adam's ``weight_decay``.
        sam: The radius ρ of sharpness-aware minimisation. With ``SASRec`` this is SAMRec.
        patience: Stop after this many epochs without a better score on ``val``.
        large: Force or forbid large-log mode, which samples neighbours and updates few rows.
        draws: The items that a group of similar users draws for a softmax; 0 for the exact one.
        refit: Choose the length on ``val``, then fit to ``train + val`` in that many epochs.
        metric: What is measured on ``val``.
        warm_start: A recommender of the same model to start from. Its rows are kept, up to the
            first time in ``train``, which may so be the grown log or the latest rows alone.
        time_limit: Seconds within which the schedule is run through, however few steps fit. The
            result then depends on the machine's speed.
        seed: The same seed gives the same model on one machine's CPU. For that, fits in several
            threads take turns, an epoch at a time.
        device: By default a GPU, if there is one.
        checkpoint: A folder that holds the run's state. Repeat the call to resume exactly.
        progress: Whether to show a progress bar; by default, only on a terminal.
        on_epoch: Called with each row of ``history``. It may raise to end the run.
    """
    options = Options(
        loss=loss,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        weight_decay=weight_decay,
        sam=sam,
        patience=patience,
        large=large,
        draws=draws,
        metric=metric,
        time_limit=time_limit,
        seed=seed,
        device=device,
        checkpoint=checkpoint,
        progress=progress,
        on_epoch=on_epoch,
    )
    return fit_and_score(model, train, val, options, repeats, refit, warm_start, target)[0]


@torch.inference_mode(False)
def fit_and_score(
    model: Model,
    train: Interactions,
    val: Interactions | None,
    options: Options,
    repeats: bool | None = None,
    refit: bool = False,
    warm_start: Recommender | None = None,
    target: Target | None = None,
) -> tuple[Recommender, float]:
    """:func:`fit`, and the score on ``val`` of what it kept; NaN if nothing could be scored."""
    if not isinstance(refit, int | np.bool_):
        raise TypeError(f"refit must be True or False, not {refit!r}")
    val = _checked_logs(model, train, val)
    new, spoilt = train, None
    if warm_start is not None:
        warm.require_match(model, warm_start)
        repeats = warm_start.repeats if repeats is None else repeats
        target = warm_start.target if target is None else target
        if val is not None:
            new, spoilt = train + val, warm.learned_by(warm_start, val)
        train, val = warm.grown(warm_start, train, val)
        options = replace(options, start=Start.of(warm_start))
    task = Task(False if repeats is None else repeats, target).checked(train)
    task.require_kinds(train if val is None else val)
    options = replace(options, task=task)
    if isinstance(model, BuyAgain) and repeats is None and target is None:
        warnings.warn(
            "BuyAgain lists a user's own items, which are hidden without "
            f"{checks.option('repeats', True)}",
            stacklevel=4,
        )
    distributed.join(options.device)
    logger.info("Fitting %r to %r on %s", model, train, options.device)

    with options.on_device():
        fold = Fold(train, val, options, spoilt)
        if refit and val is not None:
            first, fold = fold, Fold(train + val, None, options)
            fitted = learn_twice(model, first, fold, options)
        else:
            fitted = learn(model, fold, options)
        rec = fitted.serving(fold)
    if warm_start is not None:
        rec = warm.with_added(warm_start, rec, fold.val)
        rec = replace(rec, inherited=warm.inherited(warm_start, new, rec))
    return rec, fitted.score


def _checked_logs(
    model: Model, train: Interactions, val: Interactions | None
) -> Interactions | None:
    """``val``, or ``None`` if it is empty, once the model and the logs are known to fit."""
    if not isinstance(model, Model):
        raise TypeError(f"fit takes a model such as graphrec.AttentiveGCN(), not {model!r}")
    require_rows(train, "the training log")
    if val is None or (isinstance(val, Interactions) and not len(val)):
        return None
    require_rows(val, "the validation log")
    if val.timed != train.timed:
        raise ValueError(
            "one of train and val has times and the other has none: give both or neither"
        )
    return val
