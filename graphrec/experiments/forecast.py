"""``auto``'s search for the task ``"future"``: rules and rankers, judged on what came next."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphrec import memory, models
from graphrec.data import Interactions
from graphrec.data.clock import Duration
from graphrec.experiments.record import Record
from graphrec.models import EASE, BuyAgain, Model, Popularity, Ranker, SASRec
from graphrec.models.cost import Speed
from graphrec.training import backtest
from graphrec.training.backtest import CUT_OFFS, FOLLOW_UP, HEAD, Backtest
from graphrec.training.holdout import Fold
from graphrec.training.learning import Fitted, learn
from graphrec.training.options import Options

#: The folds: all rows; the last window, which gives the score; and the one that makes the choices.
WHOLE, LAST, CHOICE = range(3)
#: Each rule's half-lives, in horizons, the likeliest first.
HALF_LIVES = {
    "Popularity": (0.5, 0.1, 2, 0.25, 0.05, 1, 0.02, 5, 50),
    "BuyAgain": (5, 1.5, 15, 0.5, 150),
    "EASE": (4, 0.5, 50, 1.5, 0.15),
}
#: A window to choose or to score on is widened to this many rows, and a rule needs this many users
#: in it to prove itself.
MIN_ROWS, MIN_USERS = 200, 30
#: The share of the budget that tuning one rule may take.
RULE_SHARE = 0.08
#: Rankers, best first: the items in their ``EASE``, their nominees, and the folds that must fit.
FORMS = (HEAD, Ranker().nominees, 14), (HEAD, 160, 8), (HEAD // 2, 160, 6), (HEAD // 4, 100, 4)
#: The share of the time that is left with which a ranker is planned, since estimates are rough.
MARGIN = 0.75
#: The share of it that cut-offs may take.
FOLD_SHARE = 0.65
#: A trained member adds little beside the closed forms, so it gets only this share of the budget.
#: It is worth trying with that share of its usual training.
MEMBER_SHARE, LEAST_TRAINING = 0.15, 0.2


@dataclass
class Contender:
    """A model that has been scored on the window that makes the choices.

    Attributes:
        scores: Of each user in that window.
        backtest: For a ranker, what it has learned so far.
    """

    model: Model
    scores: np.ndarray
    row: dict[str, Any]
    backtest: Backtest | None = None


def last_folds(
    log: Interactions, horizon: Duration | None, options: Options, count: int = 2
) -> list[Fold]:
    """The last windows in which a known user had a known item; fewer if there are none."""
    return backtest.cut_offs(log, horizon, options, count, MIN_ROWS)


class Forecast:
    """Tunes the rules, tries rankers while the time lasts, and refits the best.

    Args:
        folds: At least :data:`WHOLE`, :data:`LAST` and :data:`CHOICE`.
        options: Those of every fit. Their time limit is the budget.
    """

    def __init__(
        self, folds: list[Fold], horizon: Duration | None, options: Options, record: Record
    ) -> None:
        assert options.time_limit and options.deadline
        self.folds, self.horizon, self.record = folds, horizon, record
        self.options, self.budget, self.deadline = options, options.time_limit, options.deadline
        self.data, self.speed = folds[WHOLE].data, Speed.measure(folds[CHOICE].data)
        self.choosing = folds[CHOICE].judging
        self.unit = backtest.settled(Ranker(horizon=horizon), self.data).horizon

    def run(self) -> Fitted:
        """The choice, fitted to all rows."""
        rules = self.rules(*HALF_LIVES)
        best, ranker = max(rules, key=lambda rule: rule.scores.mean()), self._ranker()
        if ranker is not None and not _is_clearly_better(best, ranker):
            best = ranker
            for member in self._trained_members():
                best = self._with_member(best, member)
        best.row["weight"] = 1.0
        if best.backtest is None:
            self.record.score = self.record.rules[type(best.model).__name__]
            return learn(best.model, self.folds[WHOLE], self.options)
        self.record.score = float(best.backtest.scores(LAST, 0.2).mean())
        return best.backtest.finished()

    def rules(self, *names: str) -> list[Contender]:
        """These rules at their best half-lives. The record gets their last window's scores."""
        makers: dict[str, Callable[..., Model]] = {"Popularity": Popularity}
        makers |= {"BuyAgain": BuyAgain} if self.data.task.repeats else {}
        makers |= {"EASE": partial(EASE, max_items=HEAD)}
        found = [self._rule(name, make) for name, make in makers.items() if name in names]
        return [rule for rule in found if rule is not None]

    def _rule(self, name: str, make: Callable[..., Model]) -> Contender | None:
        until, tried = time.monotonic() + RULE_SHARE * self.budget, []
        # The two counting rules are the least that `auto` does, however short the time.
        if name == "EASE" and (obstacle := self._obstacle(make(), 2, 2 * RULE_SHARE)):
            self.record.left_out(name, obstacle)
            return None

        for horizons in HALF_LIVES[name]:
            start, model = time.monotonic(), make(half_life=self._horizons(horizons))
            scores, seconds = self._scores(model, CHOICE), time.monotonic() - start
            tried.append(Contender(model, scores, self.record.tried(model, scores.mean(), seconds)))
            if time.monotonic() + 2 * seconds > until:
                break
        best = max(tried, key=lambda rule: rule.scores.mean())
        self.record.rules[name] = float(self._scores(best.model, LAST).mean())
        return best

    def _scores(self, model: Model, at: int) -> np.ndarray:
        validation = self.folds[at].judging
        fitted = learn(model, self.folds[at].blind(), self.options)
        return validation.per_user(validation.lists(fitted.model))

    def _ranker(self) -> Contender | None:
        """The fullest ranker of closed-form members that fits, with the cut-offs that fit."""
        for head, nominees, folds in FORMS:
            ranker = Ranker(horizon=self.unit, nominees=max(nominees, 2 * self.choosing.depth))
            ranker = backtest.settled(ranker, self.data, head)
            if not (obstacle := self._obstacle(ranker, folds, MARGIN)):
                break
        else:
            self.record.left_out("Ranker", obstacle)
            return None
        start, trial = time.monotonic(), Backtest(ranker, self.folds, self.options)
        trial.lesson(CHOICE)
        each = time.monotonic() - start
        # Two more folds must follow, and three judges, which can hurry.
        count = int(np.clip(FOLD_SHARE * self._left / each - 2, 1, CUT_OFFS))
        self.folds += backtest.cut_offs(self.folds[CHOICE].train, self.horizon, self.options, count)
        return self._tried(trial, start)

    def _trained_members(self) -> Iterator[Model]:
        yield models.MF(dim=64, half_life=self._horizons(4))
        yield SASRec(dim=64, layers=1, max_len=30, dropout=0.3, skip=0.6)

    def _with_member(self, best: Contender, member: Model) -> Contender:
        """``best``, or the same with ``member`` too, if that fits the time and does better."""
        assert isinstance(best.model, Ranker)
        name, fits = type(member).__name__, 1 + FOLLOW_UP * (len(self.folds) - 1)
        recipe = member.recipe(self.folds[-1].data, None, None)
        assert recipe is not None
        cost = member.cost(self.data, recipe, self.speed)
        # All that `best` has taken must be done again, and then finished.
        each = cost.solve + len(self.choosing.query) * cost.person
        fixed = 1.6 * best.row["seconds"] + len(self.folds) * each
        room = min(MARGIN * self._left - fixed, MEMBER_SHARE * self.budget)
        if (share := min(room / (fits * cost.train), 1)) < LEAST_TRAINING:
            needed = fixed + LEAST_TRAINING * fits * cost.train
            self.record.left_out(name, f"as a member, it needs {needed:,.1f} s")
            return best
        own = {"epochs": math.ceil(share * recipe.epochs), "lr": recipe.lr * min(share**-0.5, 3)}
        ranker = best.model.altered({"members": [*best.model.entries(), (member, own)]})
        start = time.monotonic()
        try:
            other = self._tried(Backtest(ranker, self.folds, self.options), start)
        except memory.TooLargeError:
            self.record.left_out(name, "as a member, it needs more memory than is free")
            return best
        return other if other.scores.mean() > best.scores.mean() else best

    def _tried(self, trial: Backtest, start: float) -> Contender:
        scores = trial.scores(CHOICE, 0.12)
        row = self.record.tried(trial.ranker, float(scores.mean()), time.monotonic() - start)
        return Contender(trial.ranker, scores, row, trial)

    def _obstacle(self, model: Model, fits: int, share: float) -> str:
        """Why ``model`` cannot be fitted and scored ``fits`` times in a ``share`` of the time."""
        if (needed := 2 * model.memory(self.data, None)[0]) > memory.available(self.data.device):
            return f"needs {needed / memory.GIB:,.1f} GiB"
        cost = model.cost(self.data, None, self.speed)
        total = fits * (cost.solve + len(self.choosing.query) * cost.person) / share
        return f"needs {total:,.1f} s" if total > self._left else ""

    def _horizons(self, count: float) -> str | float:
        clock = self.data.histories.clock
        assert clock is not None and self.unit is not None
        return clock.duration(count * clock.span("horizon", self.unit))

    @property
    def _left(self) -> float:
        return self.deadline - time.monotonic()


def _is_clearly_better(rule: Contender, ranker: Contender) -> bool:
    """By two standard errors. A ranker has the rules among its features, and at this point it has
    had the fewest cut-offs to learn from, so anything less is taken for noise.
    """
    gains = rule.scores - ranker.scores
    return len(gains) >= MIN_USERS and bool(gains.mean() > 2 * gains.std() / math.sqrt(len(gains)))
