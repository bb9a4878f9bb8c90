"""``tune``: a search over one model's settings, on validation."""

import inspect
import itertools
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from graphrec import checks, distributed, extras
from graphrec.data import Interactions, display
from graphrec.data.interactions import require_rows
from graphrec.data.task import Target
from graphrec.models import Model
from graphrec.serving import Recommender
from graphrec.training import fit
from graphrec.training.fitting import fit_and_score
from graphrec.training.options import Options

logger = logging.getLogger(__name__)

#: Draws settings of the model and arguments of ``fit`` from an Optuna trial.
Space = Callable[[Any], tuple[dict[str, Any], dict[str, Any]]]


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """What :func:`tune` found. ``fit(result.model, train, val, **result.arguments)`` repeats it.

    Attributes:
        recommender: The best trial's.
        trials: One row a trial: ``trial``, ``state`` (``complete``, ``pruned`` or ``failed``), the
            score, ``seconds``, and what was drawn. Trial 0 is the model as it was given.
        model: The best settings, unfitted.
        arguments: The arguments of ``fit`` that go with them.
        score: The validation score of the best trial.
    """

    recommender: Recommender
    trials: pd.DataFrame
    model: Model
    arguments: dict[str, Any]
    score: float

    def __repr__(self) -> str:
        return f"{self.trials.to_string(index=False)}\n{self._outcome()}"

    def _repr_html_(self) -> str:
        return display.page(display.table(self.trials), display.lines([self._outcome()]))

    def _outcome(self) -> str:
        return f"best: {self.model!r}, {self.score:.4f}"


def tune(
    model: Model,
    train: Interactions,
    val: Interactions,
    trials: int = 20,
    *,
    repeats: bool | None = None,
    target: Target | None = None,
    timeout: float | None = None,
    space: Space | None = None,
    metric: str = "ndcg@20",
    refit: bool = False,
    seed: int = 0,
    **arguments: Any,
) -> Tuning:
    """Search for the settings of ``model`` that score best on ``val``. It needs ``graphrec[tune]``.

    The first trial is ``model`` as it is, so the result is never worse than that. Optuna's TPE
    draws the others, and stops one that falls below the median of those before it.

    Args:
        trials: How many to run.
        repeats, target: As in ``fit``.
        timeout: Seconds after which no further trial starts.
        space: In place of the model's own: a function from an Optuna trial to two dicts, the
            model's settings and arguments of ``fit``.
        refit: Fit the best settings again, to ``train + val``.
        arguments: Passed to every ``fit``, and not searched.
    """
    optuna = extras.require("optuna", "tune")
    require_rows(val, "the validation log")
    trials = checks.whole("trials", trials)
    deadline = time.monotonic() + (
        math.inf if timeout is None else checks.positive("timeout", timeout)
    )
    if "checkpoint" in arguments:
        raise ValueError("a checkpoint belongs to one run: pass it to fit once tune has chosen")
    if not (space is None or callable(space)):
        raise TypeError(
            "space must be a function of an Optuna trial, such as "
            f"lambda trial: ({{'l2': trial.suggest_float('l2', 10, 1000)}}, {{}}), not {space!r}"
        )
    if strange := arguments.keys() - inspect.signature(fit).parameters.keys():
        raise TypeError(
            f"neither tune nor fit takes {', '.join(sorted(strange))}: the search is set by "
            "trials, timeout and space"
        )
    arguments |= {"metric": metric, "seed": checks.seed(seed)}
    arguments |= {n: x for n, x in (("repeats", repeats), ("target", target)) if x is not None}
    study = _study(optuna, seed)

    def attempt(trial: Any, candidate: Model, drawn: dict[str, Any]) -> Tuning:
        steps, chosen, told = itertools.count(), drawn | arguments, arguments.get("on_epoch")

        def report(row: dict[str, Any]) -> None:
            if told:
                told(row)
            if not math.isnan(row.get(metric, math.nan)):
                trial.report(row[metric], next(steps))
                if trial.should_prune():
                    raise optuna.TrialPruned

        watched: dict[str, Any] = chosen | {"on_epoch": report}
        whole = {name: watched.pop(name, None) for name in ("repeats", "target", "warm_start")}
        rec, score = fit_and_score(candidate, train, val, Options(**watched), **whole)
        return Tuning(rec, pd.DataFrame(), candidate, chosen, score)

    start, trial = time.monotonic(), study.ask()
    best = attempt(trial, model, {})
    if math.isnan(best.score):
        raise ValueError(
            "val cannot tell settings apart: it has no new pair of a known user and item"
        )
    study.tell(trial, best.score)
    rows = [{"state": "complete", metric: best.score, "seconds": time.monotonic() - start}]
    _log_trial(rows, metric, model, {})

    space = space or _own_space(model, arguments, _study(optuna, seed).ask())
    while space and len(rows) < trials and distributed.from_leader(time.monotonic() < deadline):
        start, trial = time.monotonic(), study.ask()
        settings, drawn = space(trial)
        candidate = model.altered(settings)
        try:
            found = attempt(trial, candidate, drawn)
        except optuna.TrialPruned:
            frozen = study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            row = {"state": "pruned", metric: max(frozen.intermediate_values.values())}
        except ValueError as error:  # Such as a loss that diverges, or settings that do not fit.
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            row = {"state": "failed", "error": str(error)}
        else:
            study.tell(trial, found.score)
            row = {"state": "complete", metric: found.score}
            best = found if found.score > best.score else best
            del found
        rows.append(row | {"seconds": time.monotonic() - start} | trial.params)
        _log_trial(rows, metric, candidate, drawn)

    logger.info("Tuned: %s", best._outcome())
    rec = fit(best.model, train, val, refit=True, **best.arguments) if refit else best.recommender
    table = pd.DataFrame(rows).rename_axis("trial").reset_index()
    return Tuning(rec, table, best.model, best.arguments, best.score)


def _log_trial(
    rows: list[dict[str, Any]], metric: str, model: Model, drawn: dict[str, Any]
) -> None:
    """Without the error of a failed one, which may quote the data."""
    row, settings = rows[-1], f"{model!r} {drawn or ''}".strip()
    score = f", {metric} {row[metric]:.4f}" if metric in row else ""
    logger.info("Trial %d, %s: %s%s", len(rows) - 1, settings, row["state"], score)


def _study(optuna: Any, seed: int) -> Any:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # Or it announces every study.
    try:
        return optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=seed % 2**32),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _own_space(model: Model, fixed: dict[str, Any], probe: Any) -> Space | None:
    """The model's space; the optimiser's if ``fixed`` leaves nothing of that; or none at all."""
    settings, arguments = model.search_space(probe)
    if settings or arguments.keys() - fixed.keys():
        return model.search_space
    ranges = {"lr": (1e-3, 3e-2), "weight_decay": (1e-9, 1e-4)}
    free = {name: ends for name, ends in ranges.items() if arguments and name not in fixed}
    if not free:
        return None
    return lambda trial: ({}, {n: trial.suggest_float(n, *free[n], log=True) for n in free})
