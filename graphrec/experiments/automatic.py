"""``auto``: the best recommender for a log, unattended."""

import sys
import time
import warnings
from dataclasses import replace

import numpy as np
import torch

from graphrec import checks, distributed
from graphrec.data import Interactions, arrays, split
from graphrec.data.clock import WINDOW_SHARE, Duration, duration, latest_span
from graphrec.data.interactions import require_rows
from graphrec.data.matching import has_moments
from graphrec.data.task import Target, Task
from graphrec.experiments.candidates import families
from graphrec.experiments.forecast import Forecast, last_folds
from graphrec.experiments.record import AutoRecommender, Record
from graphrec.experiments.selection import Selection
from graphrec.models import GFCF, Blend, BuyAgain, Model, Popularity, Ranker, TransitionGraph
from graphrec.models.cost import Speed
from graphrec.serving import Recommender
from graphrec.training import warm
from graphrec.training.backtest import FOLLOW_UP, OUTGROWN
from graphrec.training.fitting import fit_and_score
from graphrec.training.holdout import Aim, Fold, aim_for, hold_out, occasions, without_repeats
from graphrec.training.learning import Fitted, learn
from graphrec.training.options import Options

#: The default budget is this many seconds, or one for so many rows if that is more.
DEFAULT_BUDGET, ROWS_PER_SECOND = 120, 5000
#: Validation has as many users as one sparse product serves in this share of the budget.
HOP_SHARE, MIN_USERS, MAX_USERS = 0.003, 500, 20_000
#: Repeats count if at least this share of the rows are. Fewer are taken for slips and re-ratings.
MIN_REPEATS = 0.05
#: A choice that was made on fewer rows than this is not worth keeping.
SMALL_LOG = 500


@torch.inference_mode(False)
def auto(
    log: Interactions,
    task: Aim | None = None,
    budget: float | None = None,
    *,
    repeats: bool | None = None,
    target: Target | None = None,
    horizon: Duration | None = None,
    warm_start: Recommender | None = None,
    metric: str = "ndcg@20",
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool | None = None,
) -> AutoRecommender:
    """Pick and tune models on a held-out part of ``log``, then refit the choice on all of it.

    Closed-form models come first, and trained ones get the time that is left. Whatever would not
    fit the time or the memory is left out, so the result depends on the machine. Under ``torchrun``
    the work is not shared: each worker searches alone, and their choices may differ.

    Args:
        task: ``"future"`` holds out the last windows of time, ``"top-n"`` random items of users,
            and ``"next-item"`` their last basket. The default is ``"future"`` for a log with dates
            or Unix times, and ``"top-n"`` otherwise.
        budget: Seconds for everything. By default 120, or one for every 5,000 rows if that is more.
        repeats: As in ``fit``. For ``"future"``, the default is whether at least 5% of the rows
            repeat a pair at a later time.
        target: As in ``fit``. Repeats are then counted among the rows of these kinds.
        horizon: How far ahead ``"future"`` looks, such as ``"7D"``. By default, the span of the
            last tenth of the rows.
        warm_start: An earlier result, whose choices are kept and whose model is brought up to
            date, with no search. ``log`` may be the grown log, or the latest rows alone.
        metric: What is measured on the held-out rows.
        progress: Whether to print each trial as it ends; by default, only on a terminal.
    """
    require_rows(log)
    if not isinstance(warm_start, Recommender | None):
        raise TypeError(f"warm_start must be what auto, fit or load returns, not {warm_start!r}")
    horizon = None if horizon is None else duration("horizon", horizon)
    aim = aim_for(log, task, horizon, "top-n")
    if budget is None:
        rows = len(log) + (len(warm_start.histories.values) if warm_start else 0)
        budget = max(DEFAULT_BUDGET, rows / ROWS_PER_SECOND)
    budget = checks.positive("budget", budget)
    options = Options(metric=metric, time_limit=budget, seed=seed, device=device, progress=False)
    record = Record(
        metric, bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
    )

    # The course of the search follows this process's clock, which other workers do not share.
    with distributed.alone(), options.on_device():
        if warm_start is not None and _still_suits(warm_start, log, repeats, target):
            return record.attached(_refreshed(warm_start, log, horizon, options, record))
        if warm_start is not None:
            record.decisions.append(
                "The warm start gives only its rows: its choices are out of date"
            )
            target = warm_start.target if target is None else target
            log = warm.grown(warm_start, log)[0]
            aim = aim_for(log, task, horizon, "top-n")
        record.decisions.append(f"Task: {aim}, {_why(aim, task, horizon, log)}")
        options = replace(options, task=_task(log, aim, repeats, target, horizon, record))
        whole = Fold(log, None, options)
        fitted = _forecast(whole, horizon, options, record) if aim == "future" else None
        fitted = fitted or _search(whole, aim == "next-item", options, record)
        rec = fitted.serving(whole)
        return record.attached(rec if warm_start is None else warm.with_added(warm_start, rec))


def _still_suits(
    old: Recommender, log: Interactions, repeats: bool | None, target: Target | None
) -> bool:
    """Not if the task is another, or if it was chosen on a log so small that a search is cheap."""
    rows = len(old.histories.values)
    asked, own = (
        {kind.casefold() for kind in x or ()} for x in (Task(target=target).target, old.target)
    )
    if asked and asked != own:
        return False
    return repeats in (None, old.repeats) and not (rows < SMALL_LOG and len(log) > OUTGROWN * rows)


def _why(aim: Aim, asked: Aim | None, horizon: Duration | None, log: Interactions) -> str:
    if asked is not None or horizon is not None:
        return "as asked"
    if aim == "future":
        return "as the log has real times"
    return "as the log's times only give an order" if log.timed else "as the log has no times"


def _task(
    log: Interactions,
    aim: Aim,
    repeats: bool | None,
    target: Target | None,
    horizon: Duration | None,
    record: Record,
) -> Task:
    task = Task(target=target).checked(log)
    if len(log.kinds) > 1:
        how = f"every kind, as {checks.option('target')} is not given"
        record.decisions.append(f"Target: {how if task.target is None else ', '.join(task.target)}")
    why = "as asked" if repeats is not None else f"as {checks.option('repeats', True)} is not given"
    if aim == "future":
        clock, ages = split.ages(log, "auto")
        span = latest_span(ages) if horizon is None else clock.span("horizon", horizon)
        if span < np.inf:
            how = "as asked" if horizon else f"the span of the last {WINDOW_SHARE:.0%} of the rows"
            record.decisions.append(f"Horizon: {horizon or clock.duration(span)}, {how}")
        if np.quantile(ages, 0.01, method="higher") > ages.max() / 2:
            warnings.warn(
                "a few rows lie further ahead than all the others span, and they set what counts "
                "as now: if their times are wrong, mend or drop them",
                stacklevel=4,
            )
        if repeats is None:
            # The last window has no say, unless the log is too short to be split at all.
            earlier = ages > span if horizon is None else ages >= span
            before = log.take(earlier) if 2 * earlier.sum() > len(log) else log
            share = _share_of_repeats(task.answers(before) or task.answers(log))
            repeats, why = (
                share >= MIN_REPEATS,
                f"as {share:.1%} of the rows repeat an earlier pair",
            )
    task = Task(False if repeats is None else repeats, task.target)
    record.decisions.append(f"Repeats: {'recommended' if task.repeats else 'hidden'}, {why}")
    return task


def _share_of_repeats(log: Interactions) -> float:
    """Rows of one pair at one time, such as two lines of an order, count as one."""
    return 1 - len(arrays.distinct(log.pair_keys())) / (int(occasions(log).max()) + 1)


def _forecast(
    whole: Fold, horizon: Duration | None, options: Options, record: Record
) -> Fitted | None:
    """``None`` if the log has no future to learn from."""
    if len(folds := last_folds(whole.train, horizon, options)) == 2:
        for use, fold in zip(("Scored on", "Chosen on, as in the table"), folds, strict=True):
            record.window(use, fold)
        return Forecast([whole, *folds], horizon, options, record).run()
    cause = "the log is too short for two windows in which a known user has a known item"
    record.decisions.append(
        f"Searched as for top-n instead: "
        f"{cause if whole.data.histories.ages.any() else 'all rows have the same time'}"
    )
    return None


def _search(whole: Fold, next_item: bool, options: Options, record: Record) -> Fitted:
    assert options.time_limit is not None
    speed = Speed.measure(whole.data)
    users = min(max(int(HOP_SHARE * options.time_limit / speed.hop), MIN_USERS), MAX_USERS)
    aim: Aim = "next-item" if next_item else "top-n"
    fold = Fold(*hold_out(whole.train, aim, options.task, options.seed, users), options)
    if fold.validation is None:
        cheap: list[Model] = [TransitionGraph(solver="sparse") if next_item else GFCF(rank=0)]
        cheap += [BuyAgain()] if options.task.repeats else []
        return learn(Blend([*cheap, Popularity()], [0.9] * len(cheap) + [0.1]), whole, options)
    selection = Selection(fold, options, speed, record)
    for family in families(fold.data, next_item):
        selection.explore(family)
    return selection.finish(whole)


def _refreshed(
    old: Recommender, log: Interactions, horizon: Duration | None, options: Options, record: Record
) -> Recommender:
    """The model of ``old``, fitted on. Its score is that of ``old`` on the rows that it lacks."""
    start, options = time.monotonic(), replace(options, task=old.task)
    record.decisions.append("Kept from the warm start: the task, the model and its settings")
    model = old.model
    if horizon is not None and isinstance(model, Ranker):
        model = model.altered({"horizon": horizon})
    stored = old.to_log()
    if has_moments(stored, log):
        new = log.take(np.asarray(log.times) > np.asarray(stored.times).max())
        fold = Fold(stored, without_repeats(new, stored, old.task), options)
        if fold.validation is not None:
            record.window("Scored, before this fit, on", fold)
            record.score = fold.score_of(old)
            if earlier := last_folds(stored, horizon, options, count=1):
                record.window("The rules chosen on, as in the table", earlier[0])
                Forecast([fold, fold, *earlier], horizon, options, record).rules(
                    "Popularity", "BuyAgain"
                )
    options = replace(options.changed(old.arguments), length=FOLLOW_UP)
    rec = fit_and_score(model, log, None, options, warm_start=old)[0]
    rec = rec if old.index is None else rec.with_index(old.index.breadth)
    record.tried(model, np.nan, time.monotonic() - start, "(kept)")["weight"] = 1.0
    return rec
