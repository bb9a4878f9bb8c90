"""``auto``'s search against the clock for top-n and next-item lists."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

from graphrec import losses, memory
from graphrec.experiments.candidates import Family, Form
from graphrec.experiments.record import Record
from graphrec.experiments.search import Settings, climb
from graphrec.models import Model, Popularity
from graphrec.models.closed_form.linear import LinearModel
from graphrec.models.cost import Cost, Speed
from graphrec.models.objective import Recipe
from graphrec.training.blending import Shortlists, blended
from graphrec.training.holdout import Fold
from graphrec.training.learning import Fitted, learn, relearn
from graphrec.training.options import Options

#: A trained model's first run gets this share of its time, and its refit the rest.
FIRST_RUN = 0.6
#: Lists for all users may take this many budgets. A slower model would be no use to serve.
SERVING_BUDGETS = 10
#: With fewer held-out pairs than this, settings and weights would only follow noise.
MIN_PAIRS = 150
#: A member with less weight than this is not worth its time in serving.
MIN_WEIGHT = 0.05
#: Seconds for one more member's part in the search for weights, for each validation user.
WEIGHING = 1e-4


@dataclass
class Trial:
    """A model that has been fitted and validated.

    Attributes:
        arguments: Those of ``fit`` that are its own.
        solving: The seconds that the fit took, as a refit will again.
        scoring: The seconds of one pass over the validation users.
        hurried: Whether it had less than its full training.
    """

    fitted: Fitted
    arguments: dict[str, Any]
    solving: float
    scoring: float
    hurried: bool = False
    row: dict[str, Any] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return self.fitted.score


class Selection:
    """The best trial of each family so far, and the time that finishing with them will take.

    Args:
        options: Those of every fit. Their time limit is the budget.
    """

    def __init__(self, fold: Fold, options: Options, speed: Speed, record: Record) -> None:
        assert options.time_limit and options.deadline
        self.fold, self.validation, self.speed, self.record = fold, fold.judging, speed, record
        self.budget, self.deadline = options.time_limit, options.deadline
        self.options = options.changed({"time_limit": None})
        self.users = len(self.validation.query)
        self.noisy = len(self.validation.truth.values) < MIN_PAIRS
        start = time.monotonic()
        self.kept = [self._solved(Popularity())]
        self.kept[0].row = record.tried(Popularity(), self.kept[0].score, time.monotonic() - start)
        record.rules["Popularity"] = self.kept[0].score

    def spare(self) -> float:
        """The seconds left once the kept trials are blended and refitted."""
        return self.deadline - time.monotonic() - sum(map(self._finishing, self.kept))

    def explore(self, family: Family) -> None:
        """Tune the best form of ``family`` that fits, and keep its best trial."""
        allowance, data = min(family.share * self.budget, self.spare()), self.fold.data
        # The cheapest form may go over the family's share, and further if popularity is all so far.
        most = min(3 * allowance if len(self.kept) > 1 else math.inf, 0.9 * self.spare())
        for form in family.forms:
            room = max(most, allowance) if form is family.forms[-1] else allowance
            recipe = form.model.recipe(data, None, form.large)
            cost = form.model.cost(data, recipe, self.speed)
            cost = cost._replace(solve=form.solves * cost.solve)
            if not (obstacle := self._obstacle(form, recipe, cost, room)):
                return self._tune(form.model, recipe, cost, time.monotonic() + allowance)
        return self.record.left_out(type(form.model).__name__, obstacle)

    def finish(self, whole: Fold) -> Fitted:
        """The blend of the kept trials, refitted to ``whole``."""
        top = max(trial.score for trial in self.kept)
        trials = self.kept[:1] + [trial for trial in self.kept[1:] if trial.score >= top / 2]
        self.kept = []
        weights, self.record.score = self._weights(trials)
        queue = [pair for pair in zip(trials, weights, strict=True) if pair[1]]
        weights, members = [weight for _, weight in queue], []
        del trials
        while queue:  # Each trial is dropped in turn, so that only one dense model is held twice.
            trial, weight = queue.pop(0)
            trial.row["weight"] = weight
            members.append(self._refit(trial, whole, sum(other.solving for other, _ in queue)))
        return blended(members, weights) if len(members) > 1 else members[0]

    def _weights(self, trials: list[Trial]) -> tuple[list[float], float]:
        """The share of each of ``trials``, of which popularity is the first, and their score."""
        shortlists = Shortlists([trial.fitted.model for trial in trials], self.fold)
        if self.noisy:
            unbeaten = all(trial.score <= trials[0].score for trial in trials)
            weights = [float(unbeaten)] + [1.0] * (len(trials) - 1)
        else:
            weights = [w if w >= MIN_WEIGHT else 0.0 for w in shortlists.best_weights()[0]]
        weights = [weight / sum(weights) for weight in weights]
        return weights, shortlists.score(weights)

    def _finishing(self, trial: Trial) -> float:
        return 1.3 * trial.scoring + WEIGHING * self.users + 1.15 * trial.solving

    def _obstacle(self, form: Form, recipe: Recipe | None, cost: Cost, seconds: float) -> str:
        """Why ``form`` cannot be fitted, validated, blended and refitted in ``seconds``, if so."""
        data = self.fold.data
        if (needed := 2 * form.model.memory(data, recipe)[0]) > memory.available(data.device):
            return f"needs {needed / memory.GIB:,.1f} GiB"
        total = 2 * cost.solve + (2.3 * cost.person + WEIGHING) * self.users
        if (total := total + form.least * cost.train / FIRST_RUN) > seconds:
            return f"needs {total:,.1f} s"
        if cost.person * data.num_users > SERVING_BUDGETS * self.budget:
            return "too slow to serve"
        return ""

    def _tune(self, model: Model, recipe: Recipe | None, cost: Cost, until: float) -> None:
        best: Trial | None = None
        last = 0.0

        def score(point: Settings) -> float:
            nonlocal best, last
            start, (settings, arguments) = time.monotonic(), model.at(point)
            candidate = model.altered(settings)
            try:
                if recipe is None:
                    trial = self._solved(candidate, best)
                else:
                    trial = self._trained(candidate, arguments, recipe, cost, best, until)
            except memory.TooLargeError:
                if best is None:
                    raise
                return -math.inf
            seconds, note = time.monotonic() - start, "(shortened)" if trial.hurried else ""
            trial.row = self.record.tried(candidate, trial.score, seconds, note, **point)
            best = trial if best is None or trial.score > best.score else best
            last = max(seconds, last)
            return trial.score

        def stop() -> bool:
            assert best is not None
            late = time.monotonic() + last + self._finishing(best) > until
            return self.noisy or best.hurried or late

        # The rate and the decay are left to the recipe, as a shortened run sets its own.
        own = model.settings()
        if recipe and isinstance(recipe.loss, losses.Softmax):
            own |= {"temperature": recipe.loss.temperature, "kappa": recipe.loss.kappa}
        grid = {name: values for name, values in model.space().items() if name in own}
        climb(score, grid, rounds=2, stop=stop, start=own)
        assert best is not None
        self.kept.append(best)

    def _solved(self, model: Model, best: Trial | None = None) -> Trial:
        """A closed form, from the solution of ``best`` if only its scoring differs."""
        start, solved = time.monotonic(), best and best.fitted.model
        before = solved.settings() if solved else {}
        changes = {name: x for name, x in model.settings().items() if before.get(name) != x}
        if best and isinstance(solved, LinearModel) and changes.keys() <= solved.scoring_settings:
            fitted = replace(best.fitted, model=solved.with_settings(**changes), choice=(model, {}))
            solving = best.solving
        else:
            fitted = learn(model, self.fold.blind(), self.options)
            solving = time.monotonic() - start
        start = time.monotonic()
        fitted = replace(fitted, score=self.validation(fitted.model))
        return Trial(fitted, {}, solving, time.monotonic() - start)

    def _trained(
        self,
        model: Model,
        arguments: Settings,
        recipe: Recipe,
        cost: Cost,
        best: Trial | None,
        until: float,
    ) -> Trial:
        start, scoring = time.monotonic(), cost.person * self.users
        after = 2.3 * scoring + WEIGHING * self.users
        limit = max(FIRST_RUN * (min(until - start, self.spare()) - after), cost.solve, 1e-3)
        arguments = arguments | {"large": recipe.large}
        if (share := limit / (best.solving if best else cost.solve + cost.train)) < 1:
            # A shorter run takes larger steps.
            arguments["epochs"] = math.ceil(share * recipe.epochs)
            arguments["lr"] = recipe.lr * min(share**-0.5, 3)
        fitted = learn(model, self.fold, self.options.changed(arguments | {"time_limit": limit}))
        seconds = time.monotonic() - start
        hurried = share < 1 or seconds > 0.95 * limit
        solving = seconds * (1 - FIRST_RUN) / FIRST_RUN if hurried else seconds
        return Trial(fitted, arguments, solving, scoring, hurried)

    def _refit(self, trial: Trial, whole: Fold, later: float) -> Fitted:
        """Fit ``trial`` to ``whole``, sharing the time with ``later`` seconds of other refits."""
        arguments = dict(trial.arguments)
        if (recipe := trial.fitted.recipe) is not None:
            left = self.deadline - time.monotonic()
            limit = arguments["time_limit"] = max(
                left * trial.solving / (trial.solving + later), 1e-3
            )
            if trial.hurried or limit < 0.7 * trial.solving:
                # There is no time to start over, so the held-out rows join what has been learned.
                arguments |= {"start": trial.fitted.as_start(self.fold), "lr": recipe.lr / 2}
        return relearn(trial.fitted.choice, whole, self.options.changed(arguments))
