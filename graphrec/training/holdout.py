"""Holding rows out of a log, to choose or to learn on them."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from graphrec import checks
from graphrec.data import Interactions, arrays, split
from graphrec.data.clock import WINDOW_SHARE, Clock, Duration
from graphrec.data.feedback import Feedback
from graphrec.data.interactions import require_times
from graphrec.data.matching import pairs_in
from graphrec.data.task import Task
from graphrec.serving import Recommender
from graphrec.training.options import Options
from graphrec.training.validation import Validation

#: What is asked of a model: a user's other items, their next one, or those of the next days.
Aim = Literal["top-n", "next-item", "future"]
Parts = tuple[Interactions, Interactions]


class Fold:
    """Training rows and held-out ones, in the forms that all models fitted to them share.

    Args:
        spoilt: A mask of the rows of ``val`` that must not judge a model.
        most: A limit on the users who do.
    """

    def __init__(
        self,
        train: Interactions,
        val: Interactions | None,
        options: Options,
        spoilt: np.ndarray | None = None,
        most: int | None = None,
    ) -> None:
        self.train, self.val = train, val if val is not None and len(val) else None
        self.data = Feedback.from_log(train, options.task).to(options.device)
        self.metric, self.spoilt, self.most = options.metric, spoilt, most

    def blind(self) -> "Fold":
        """The same without the held-out rows."""
        blind = copy.copy(self)
        blind.val = blind.validation = None
        return blind

    def lighten(self) -> None:
        """Drop what has been worked out from the rows, which takes more memory than they do."""
        self.data = replace(self.data, histories=replace(self.data.histories))

    @cached_property
    def validation(self) -> Validation | None:
        """``None`` unless some held-out item could be recommended to its user."""
        val = self.val if self.val is None or self.spoilt is None else self.val.take(~self.spoilt)
        if not val:
            return None
        validation = Validation(self.train, self.data, val, self.metric, self.most)
        return validation if validation.reachable else None

    @property
    def judging(self) -> Validation:
        """:attr:`validation`, where that is known to exist."""
        assert self.validation is not None
        return self.validation

    def score_of(self, rec: Recommender) -> float:
        """The held-out score of the lists that ``rec``, whose rows are ``train``, serves."""
        lists = rec.rank(self.judging.query.users.cpu(), self.judging.depth).items
        places = np.append(self.train.items.numbers(rec.items), -1)  # Added items are out of order.
        return float(self.judging.per_user(torch.from_numpy(places)[lists]).mean())


def aim_for(log: Interactions, asked: Aim | None, horizon: Duration | None, otherwise: Aim) -> Aim:
    """What was ``asked``; else ``"future"`` for real times or a ``horizon``, or ``otherwise``."""
    real = log._times is not None and Clock.of(log._times).real
    aim = asked or ("future" if real or horizon is not None else otherwise)
    if checks.one_of("task", aim, "future", "top-n", "next-item") != "top-n":
        require_times(log, checks.option("task", aim))
    if aim == "future" and log._times and log._times.counted_in:
        raise ValueError(
            "positions do not say what came later across users: use "
            f"{checks.option('task', 'next-item')}, or a log with times"
        )
    if horizon is not None and aim != "future":
        raise ValueError(f"a horizon is only for {checks.option('task', 'future')}: leave it out")
    return aim


def hold_out(
    log: Interactions,
    aim: Aim,
    task: Task,
    seed: int,
    users: int = 10_000,
    horizon: Duration | None = None,
) -> Parts:
    """``(train, val)``: a random fifth of users' items, their last basket, or the last window.

    The first two are taken from at most ``users`` users. That many tell models apart, and the
    others' rows are better spent on training. With a target, only rows of its kinds are hidden,
    and the evidence of their pairs stays, as it would have been there beforehand.
    """
    if aim == "future":
        return next(windows(log, task, horizon), (log, log.take([])))
    if aim == "next-item":
        train, val = _last_baskets(log, task)
        if len(train) == train.num_users:  # Some users must keep a pair to learn from.
            users = min(users, val.num_users // 2)
    elif task.repeats:
        train, val = _random_rows(log, task, seed)
    elif task.target is None:
        train, val, _ = split.per_user(log, val=0.2, test=0, seed=seed)
    else:
        train, val = _random_answers(log, task, seed)
    if val.num_users <= users:
        return train, val
    drawn = (np.random.default_rng(seed).permutation(val.num_users) < users)[val.user_numbers]
    return train + val.take(~drawn), val.take(drawn)


def windows(
    log: Interactions, task: Task, horizon: Duration | None = None, least: int = 1
) -> Iterator[Parts]:
    """``(past, window)`` for one window of time after another, from the last one backwards.

    A cut never parts rows of one time. Unless repeats count, a window has only new pairs.

    Args:
        horizon: How long a window is. By default it has a tenth of the rows, which suits a log
            whose pace changes.
        least: A window with fewer rows than this goes back further.
    """
    clock, ages = split.ages(log, "a window of time")
    ordered, taken, start = np.sort(ages), 0, 0.0
    while True:
        if horizon is None:
            end = taken + max(round(WINDOW_SHARE * len(log)), least)
        else:
            within = int(ordered.searchsorted(start + clock.span("horizon", horizon)))
            end = max(within, taken + least)
        end = int(ordered.searchsorted(ordered[min(end, len(log)) - 1], side="right"))
        if end == len(log):
            return
        past = log.take(ages >= ordered[end])
        window = log.take((ages >= ordered[taken]) & (ages < ordered[end]))
        yield past, without_repeats(window, past, task)
        taken, start = end, ordered[end]


def without_repeats(later: Interactions, past: Interactions, task: Task) -> Interactions:
    """The rows of ``later`` that can be an answer after ``past``."""
    return later if task.repeats else later.take(~pairs_in(later, task.had(past)))


def _last_baskets(log: Interactions, task: Task) -> Parts:
    """Each user's rows from the time of their latest answer on, unless those are all they have.

    Within a basket, the order is that of the export, which a model must get no credit for.
    """
    times, order = np.asarray(log.times), log.history_order()
    ends = np.bincount(log.user_numbers).cumsum()
    first, answers = times[order[np.append(0, ends[:-1])]], task.answering(log)
    last = first.copy()
    np.maximum.at(last, log.user_numbers[answers], times[answers])
    held = (times >= last[log.user_numbers]) & (first < last)[log.user_numbers]
    return log.take(~held), log.take(held)


def _random_answers(log: Interactions, task: Task, seed: int) -> Parts:
    """A random fifth of the pairs that are answers, with their returns. Each user keeps a row."""
    _, pairs = np.unique(log.pair_keys(), return_inverse=True)
    answers, drawn = task.answering(log), np.zeros(len(log), dtype=bool)
    drawn[pairs[answers]] = True
    drawn &= np.random.default_rng(seed).random(len(log)) < 0.2
    held = drawn[pairs] & (answers if log.weights is None else answers | (log.weights < 0))
    held &= (np.bincount(log.user_numbers, ~held) > 0)[log.user_numbers]
    return log.take(~held), log.take(held)


def _random_rows(log: Interactions, task: Task, seed: int) -> Parts:
    """A random fifth of the rows, so that a pair can be on both sides. Each user keeps one.

    The rows of a pair at one time stay together, unless that is the only time.
    """
    random, dated = np.random.default_rng(seed), log.timed and np.ptp(np.asarray(log.times))
    groups = occasions(log) if dated else np.arange(len(log))
    held, order = random.random(len(log)) < 0.2, random.permutation(len(log))
    held[groups[order[np.unique(log.user_numbers[order], return_index=True)[1]]]] = False
    held = held[groups] & task.answering(log)
    return log.take(~held), log.take(held)


def occasions(log: Interactions) -> np.ndarray:
    """A number from 0 for each row, which it shares with those of the same pair and time."""
    assert log.times is not None
    by_time, numbers = log.time_order(), np.empty(len(log), np.int64)
    order, new_pair = arrays.sort_runs(log.pair_keys()[by_time])
    order = by_time[order]
    numbers[order] = (new_pair | arrays.run_starts(log.times[order])).cumsum() - 1
    return numbers
