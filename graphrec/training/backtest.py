"""Fitting a ranker: it learns at earlier cut-offs what its members' lists were worth."""

import copy
import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Interactions
from graphrec.data.clock import Duration, latest_span
from graphrec.data.feedback import Feedback
from graphrec.models import EASE, GFCF, AttributeKNN, ChebyCF, Model, Ranker, TransitionGraph
from graphrec.models.composite import Entry
from graphrec.models.ranker.judge import Judge, Ordering, Slate
from graphrec.models.ranker.kinds import Reads
from graphrec.randomness import derived, seeding
from graphrec.training.holdout import Aim, Fold, Parts, hold_out, windows
from graphrec.training.learning import Fitted, learn, stage_name
from graphrec.training.loop import Loop
from graphrec.training.members import Members, joined_history
from graphrec.training.options import Options, Start

logger = logging.getLogger(__name__)

#: The cut-offs that a ranker learns from, and what each counts beside the one after it.
CUT_OFFS, FADING = 6, 0.9
#: Without times, it learns from this many draws of hidden rows.
HIDINGS = 3
#: A window to learn from is widened to this many rows, or to a tenth of the log if that is less.
MIN_ROWS = 3000
#: The most users in a lesson, each of whom takes 40 KB. The judge has no steps for more.
MAX_USERS = 4000
#: The items that the default ``EASE`` members cover: one solves in half a second on two cores.
HEAD = 4096
#: A graph filter reads the whole log for each person, so it is a member only up to this size.
FILTER_PAIRS = 2_000_000
#: The share of its schedule that a trained member gets when it goes on from the cut-off before.
FOLLOW_UP = 0.25
#: A warm start keeps its judge until the log has this many times the rows that it learned from.
OUTGROWN = 1.5


@dataclass(frozen=True, eq=False)
class Lesson:
    """What was nominated at a cut-off, and how much each nominee counts as a hit after it."""

    slate: Slate
    truth: Tensor

    @classmethod
    def of(cls, ranker: Ranker, fold: Fold) -> "Lesson":
        """Of the validation users of ``fold``, whose training rows ``ranker`` knows."""
        slate, truth = ranker.slate(fold.judging.query), fold.judging.truth.to(ranker.device)
        width = max(fold.data.num_items, int(truth.values.max())) + 2
        keys = torch.arange(len(truth), device=ranker.device)[:, None] * width + slate.items
        hits = torch.isin(keys, truth.rows * width + truth.values)
        # Between equal weights for all people and for all hits, which does better than either.
        return cls(slate, hits / hits.sum(1, keepdim=True).clamp(min=1).sqrt())


class Backtest:
    """One ranker at several folds, of which the first has the most rows and the others lie further
    and further back. Nothing at a fold is made from more than its training rows.
    """

    def __init__(self, ranker: Ranker, folds: list[Fold], options: Options) -> None:
        self.ranker, self.folds, self.options = ranker, folds, options
        fits = 1 + (len(folds) - 1) * (FOLLOW_UP if ranker.horizon else 1)
        # Half of the time is kept back for the lessons and the judge.
        self.members = Members(ranker, folds[0], options, 2 * fits)
        #: The members that go on from one cut-off to the next, by their number and fold.
        self.starts: dict[tuple[int, int], Start] = {}
        self.lessons: dict[int, Lesson] = {}

    def lesson(self, at: int) -> Lesson:
        """The lesson of a fold, which is worked out once."""
        if at not in self.lessons:
            logger.info("Ranker: nominating at cut-off %d, from %r", at, self.folds[at].train)
            ranker = self._assembled(at, self._fit_members(at), self._untrained())
            self.lessons[at] = Lesson.of(ranker, self.folds[at])
            self.folds[at].lighten()
        return self.lessons[at]

    def judge(self, at: int, share: float) -> tuple[Judge, list[dict[str, Any]]]:
        """A judge from the folds behind ``at``, in a ``share`` of the time; and its history."""
        slates, truths, judge = [], [], self._untrained()
        for earlier in reversed(range(at + 1, min(at + 1 + CUT_OFFS, len(self.folds)))):
            lesson = self.lesson(earlier)
            useful = lesson.truth.any(1).nonzero()[:, 0]
            slates.append(lesson.slate.select(useful))
            truths.append(lesson.truth[useful] * FADING ** (earlier - at - 1))
        if not sum(map(len, truths)):
            return judge, []
        slate = _joined(slates)
        truth = torch.cat([_padded(one, slate.items.shape[1], 0) for one in truths])
        judge.standardise(slate)
        judge.rows += len(self.folds[at].train)
        objective, options = Ordering(judge, slate, truth), self.options
        progress = Loop(
            judge,
            objective,
            stage_name(objective.name, options),
            derived(options.seed),
            seconds=options.within(share).seconds,
            show_progress=options.progress,
            on_epoch=options.on_epoch,
        ).run()
        return judge, progress.history

    @torch.no_grad()
    def scores(self, at: int, share: float) -> np.ndarray:
        """Each validation user's score at a fold. The judge gets a ``share`` of the time."""
        judge, validation = self.judge(at, share)[0], self.folds[at].judging
        slate = self.lesson(at).slate
        pieces = torch.arange(len(slate.items)).split(128)
        judged = torch.cat([judge(slate.select(people)) for people in pieces])
        return validation.per_user(validation.lists_among(slate.items, judged))

    def finished(self, judge: Judge | None = None) -> Fitted:
        """The ranker at the first fold, with a new judge or the given one."""
        for at in reversed(range(1, min(1 + CUT_OFFS, len(self.folds)))):
            self.lesson(at)
        members, validation = self._fit_members(0), self.folds[0].validation
        judge, rows = (judge, []) if judge else self.judge(0, 0.8)
        ranker, score = self._assembled(0, members, judge), math.nan
        ranker.arguments = [member.arguments for member in members]
        if validation is not None:
            score, last = validation(ranker), rows.pop() if rows else {"stage": "rank", "epoch": 1}
            rows.append(last | {validation.name: score})
            logger.info("Ranker: %s %.4f", validation.name, score)
        parts = [joined_history(members), pd.DataFrame(rows).assign(member="Ranker")]
        return Fitted(ranker, pd.concat(parts, ignore_index=True), (self.ranker, {}), score)

    def _fit_members(self, at: int) -> list[Fitted]:
        # Choosing an epoch on a window would flatter a member to the judge.
        fold, fitted = self.folds[at] if at == 0 else self.folds[at].blind(), []
        for number, model in enumerate(self.ranker.members):
            start, length = self.members.start(number) if at == 0 else None, 1.0
            if start is None and (number, at + 1) in self.starts:
                start, length = self.starts.pop((number, at + 1)), FOLLOW_UP
            fitted.append(self.members.fit(number, fold, str(at), start, length))
            # Folds of hidden rows do not follow one another: each trains on the others' answers.
            inherits = fitted[-1].recipe and type(model).inherit is not Model.inherit
            if inherits and self.ranker.horizon:
                self.starts[number, at] = fitted[-1].as_start(fold)
        return fitted

    def _assembled(self, at: int, members: list[Fitted], judge: Judge) -> Ranker:
        data, parts = self.folds[at].data, [member.model for member in members]
        return self.ranker.assembled(parts, judge, data.histories, data.num_items)

    def _untrained(self) -> Judge:
        with seeding(self.options.seed, self.options.device):
            return self.ranker.new_judge(self.folds[0].data.sizes).to(self.options.device).eval()


def settled(ranker: Ranker, data: Feedback, head: int = HEAD) -> Ranker:
    """``ranker`` with the horizon and the members that suit ``data``, where it names none."""
    events, horizon = data.histories, ranker.horizon
    clock = events.clock
    members: list[Entry] = [EASE(max_items=2 * head)]
    if data.num_items > 2 * head >= 2 * HEAD and len(data.seen.values) <= FILTER_PAIRS:
        members = [EASE(max_items=head), GFCF(rank=0), ChebyCF()]  # These know the rare items too.
    if horizon is None and clock is not None and clock.kind != "positions" and events.ages.any():
        # Where the pace has slowed, the latest rows span most of the log, and tell no scale.
        horizon = clock.duration(min(latest_span(events.ages), events.ages.max() / 4))
    if horizon is not None:
        span = events.span("horizon", horizon)
        assert clock is not None
        # Few items have had enough rows lately to be worth a place in the second.
        sizes = (8, head), (0.5, head // 2)
        members = [EASE(half_life=clock.duration(n * span), max_items=size) for n, size in sizes]
    members += [TransitionGraph(recency=0.9, backward=1.0, solver="sparse")] if data.timed else []
    members += [AttributeKNN()] if data.catalogue.attributes("item") else []
    return ranker.altered({"horizon": horizon} | ({} if ranker.entries() else {"members": members}))


@learn.register
def learn_ranker(model: Ranker, fold: Fold, options: Options) -> Fitted:
    """The judge from earlier cut-offs, or from hidden rows; the members from all training rows."""
    ranker, start = model, options.start
    if start is not None and isinstance(old := start.model, Ranker):
        members = model.entries() or old.entries()
        ranker = model.altered({"members": members, "horizon": model.horizon or old.horizon})
        same = start.task == options.task and repr(ranker) == repr(old)
        same &= old.judge.reads == Reads.of(fold.data.sizes)
        if same and len(fold.train) < OUTGROWN * int(old.judge.rows):
            judge = copy.deepcopy(old.judge).to(options.device)
            return Backtest(ranker, [fold], options).finished(judge)
    ranker = settled(ranker, fold.data)
    earlier = cut_offs(fold.train, model.horizon, options) if ranker.horizon else []
    if not earlier:
        ranker, earlier = ranker.altered({"horizon": None}), _hidden_rows(fold, options)
    return replace(Backtest(ranker, [fold, *earlier], options).finished(), choice=(model, {}))


def cut_offs(
    log: Interactions,
    horizon: Duration | None,
    options: Options,
    count: int = CUT_OFFS,
    rows: int = MIN_ROWS,
) -> list[Fold]:
    """Up to ``count`` folds of ``log`` to learn from, the latest first, widened to ``rows``."""
    parts = windows(log, options.task, horizon, least=max(min(rows, len(log) // 10), 1))
    return list(islice(usable(islice(parts, count + CUT_OFFS), options), count))


def usable(parts: Iterable[Parts], options: Options) -> Iterator[Fold]:
    """The folds of those ``parts`` in which there is anything to learn and to find."""
    for past, later in parts:
        fold = Fold(past, later, options, most=MAX_USERS)
        if len(past) > past.num_users and fold.validation:
            yield fold


def _hidden_rows(fold: Fold, options: Options) -> list[Fold]:
    clock = fold.data.histories.clock
    in_order = clock is not None and clock.kind == "positions"
    if clock is not None and not in_order:
        warnings.warn(
            "the log is too short for a cut-off after which a known user has a known item, or has "
            "a single time, so the Ranker learns from hidden rows, and nothing about time",
            stacklevel=6,
        )
    aim: Aim = "next-item" if in_order else "top-n"
    seeds = [derived(options.seed, n) for n in range(1 if in_order else HIDINGS)]
    parts = (hold_out(fold.train, aim, options.task, seed, MAX_USERS) for seed in seeds)
    return list(usable(parts, options))


def _padded(rows: Tensor, width: int, value: float) -> Tensor:
    """An early cut-off may have fewer items than there are places for nominees."""
    spare = (0, 0) * (rows.dim() - 2) + (0, width - rows.shape[1])
    return rows if not spare[-1] else torch.nn.functional.pad(rows, spare, value=value)


def _joined(slates: list[Slate]) -> Slate:
    width = max(slate.items.shape[1] for slate in slates)
    items, votes, features, people = zip(*slates, strict=True)
    return Slate(
        torch.cat([_padded(part, width, -1) for part in items]),
        torch.cat([_padded(part, width, -math.inf) for part in votes]),
        torch.cat([_padded(part, width, 0) for part in features]),
        torch.cat(people),
    )
