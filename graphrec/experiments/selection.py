"""``auto``'s search against the clock."""

import math
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from graphrec import losses, memory
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.experiments.candidates import Candidate, Family
from graphrec.experiments.search import Settings, climb
from graphrec.models import Model, Popularity
from graphrec.models.blend import altered
from graphrec.models.closed_form.linear import LinearModel
from graphrec.serving import Recommender
from graphrec.training import fit
from graphrec.training.blending import Shortlists, blended, chosen_length, chosen_score
from graphrec.training.validation import Validation

COLUMNS = ["model", "settings", "score", "seconds", "weight", "note"]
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
        solving: The seconds that the fit took, as a refit will again.
        scoring: The seconds of one pass over the validation users.
        hurried: Whether it had less than its full training.
    """

    model: Model
    arguments: dict[str, Any]
    rec: Recommender
    score: float
    solving: float
    scoring: float
    hurried: bool = False
    row: dict[str, Any] = field(default_factory=dict)


class Selection:
    """The best trial of each family so far, and the time that finishing with them will take.

    Args:
        shared: The arguments of every ``fit``.
    """

    def __init__(
        self,
        train: Interactions,
        val: Interactions,
        deadline: float,
        budget: float,
        shared: dict[str, Any],
        show: bool,
    ) -> None:
        self.train, self.val, self.deadline, self.budget = train, val, deadline, budget
        self.shared, self.show, self.metric = shared, show, shared["metric"]
        self.rows: list[dict[str, Any]] = []
        start = time.monotonic()
        rec = fit(Popularity(), train, **shared)
        #: What any fit spends on the log before and after the model's own work.
        self.overhead = time.monotonic() - start
        self.validation = Validation(train, val, self.metric, rec.model.device)
        self.users = len(self.validation.query)
        self.kept: list[Trial] = []
        self.noisy = len(self.validation.truth.values) < MIN_PAIRS
        if self.validation.reachable:
            self.kept.append(self._scored(Popularity(), {}, rec, self.overhead))
            self._record(self.kept[0], {}, start)

    def spare(self) -> float:
        """The seconds left once the kept trials are blended and refitted."""
        return self.deadline - time.monotonic() - sum(map(self._finishing, self.kept))

    def explore(self, family: Family, data: Feedback) -> None:
        """Tune the best form of ``family`` that fits, and keep its best trial."""
        allowance = min(family.share * self.budget, self.spare())
        # The cheapest form may go over the family's share, and further if popularity is all so far.
        most = min(3 * allowance if len(self.kept) > 1 else math.inf, 0.9 * self.spare())
        for form in family.forms:
            room = max(most, allowance) if form is family.forms[-1] else allowance
            if not (obstacle := self._obstacle(form, data, room)):
                return self._tune(form, time.monotonic() + allowance)
        return self._note({"model": type(form.model).__name__, "note": f"left out: {obstacle}"})

    def finish(self, log: Interactions, popular: Recommender) -> tuple[Recommender, float]:
        """The blend of the kept trials, refitted to ``log``, and its validation score."""
        top = max(trial.score for trial in self.kept)
        trials = self.kept[:1] + [trial for trial in self.kept[1:] if trial.score >= top / 2]
        self.kept = []
        weights, score = self._weights(trials)
        queue = [pair for pair in zip(trials, weights, strict=True) if pair[1]]
        weights, members = [weight for _, weight in queue], []
        del trials
        while queue:  # Each trial is dropped in turn, so that only one dense model is held twice.
            trial, weight = queue.pop(0)
            trial.row["weight"] = weight
            later = sum(other.solving for other, _ in queue)
            known = isinstance(trial.model, Popularity)
            members.append(popular if known else self._refit(trial, log, later))
        return (blended(members, weights) if len(members) > 1 else members[0]), score

    def _weights(self, trials: list[Trial]) -> tuple[list[float], float]:
        """The share of each of ``trials``, of which popularity is the first, and their score."""
        shortlists = Shortlists([trial.rec for trial in trials], self.train, self.validation)
        if self.noisy:
            unbeaten = all(trial.score <= trials[0].score for trial in trials)
            weights = [float(unbeaten)] + [1.0] * (len(trials) - 1)
        else:
            weights = [w if w >= MIN_WEIGHT else 0.0 for w in shortlists.best_weights()[0]]
        weights = [weight / sum(weights) for weight in weights]
        return weights, shortlists.score(weights)

    def _finishing(self, trial: Trial) -> float:
        return 1.3 * trial.scoring + WEIGHING * self.users + 1.15 * trial.solving

    def _obstacle(self, form: Candidate, data: Feedback, seconds: float) -> str:
        """Why ``form`` cannot be fitted, validated, blended and refitted in ``seconds``, if so."""
        needed, free = form.model.memory(data, form.recipe)[0], memory.available(data.device)
        if 2 * needed > free:
            return f"needs {2 * needed / memory.GIB:,.1f} GiB"
        cost = 2 * (self.overhead + form.solve) + (2.3 * form.person + WEIGHING) * self.users
        cost += form.least * form.train / FIRST_RUN
        if cost > seconds:
            return f"needs {cost:,.1f} s"
        if form.person * data.num_users > SERVING_BUDGETS * self.budget:
            return "too slow to serve"
        return ""

    def _tune(self, form: Candidate, until: float) -> None:
        best: Trial | None = None
        last = 0.0

        def score(settings: Settings) -> float:
            nonlocal best, last
            start = time.monotonic()
            try:
                trial = self._attempt(form, settings, best, until)
            except memory.TooLargeError:
                if best is None:
                    raise
                return -math.inf
            self._record(trial, settings, start)
            best = trial if best is None or trial.score > best.score else best
            last = max(time.monotonic() - start, last)
            return trial.score

        def stop() -> bool:
            assert best is not None
            return (
                self.noisy
                or best.hurried
                or time.monotonic() + last + self._finishing(best) > until
            )

        climb(score, form.grid, rounds=2, stop=stop)
        assert best is not None
        self.kept.append(best)

    def _attempt(self, form: Candidate, point: Settings, best: Trial | None, until: float) -> Trial:
        settings, start = dict(point), time.monotonic()
        arguments: Settings = {"large": form.recipe.large} if form.recipe else {}
        if "temperature" in settings:
            arguments["loss"] = losses.Softmax(settings.pop("temperature"), settings.pop("kappa"))
        model = altered(form.model, settings)
        if best is not None and isinstance(solved := best.rec.model, LinearModel):
            changes = {k: v for k, v in settings.items() if getattr(best.model, k) != v}
            if changes.keys() <= solved.scoring_settings:
                rec = best.rec.with_model(solved.with_settings(**changes))
                return self._scored(model, arguments, rec, best.solving)
        if form.recipe is None:
            rec = fit(model, self.train, **self.shared)
            return self._scored(model, arguments, rec, time.monotonic() - start)

        scoring = form.person * self.users
        after = 2 * self.overhead + 2.3 * scoring + WEIGHING * self.users
        limit = max(
            FIRST_RUN * (min(until - start, self.spare()) - after), self.overhead + form.solve
        )
        if (share := limit / (best.solving if best else form.solve + form.train)) < 1:
            # A shorter run takes larger steps.
            arguments["epochs"] = math.ceil(share * form.recipe.epochs)
            arguments["lr"] = form.recipe.lr * min(share**-0.5, 3)
        rec = fit(model, self.train, self.val, time_limit=limit, **arguments | self.shared)
        seconds = time.monotonic() - start
        score, hurried = chosen_score(rec, self.metric), share < 1 or seconds > 0.95 * limit
        solving = seconds * (1 - FIRST_RUN) / FIRST_RUN if hurried else seconds
        return Trial(model, arguments, rec, score, solving, scoring, hurried)

    def _scored(self, model: Model, arguments: Settings, rec: Recommender, solving: float) -> Trial:
        start = time.monotonic()
        score = self.validation(rec.model)
        return Trial(model, arguments, rec, score, solving, time.monotonic() - start)

    def _refit(self, trial: Trial, log: Interactions, later: float) -> Recommender:
        """Fit ``trial`` to ``log``, sharing the time with ``later`` seconds of other refits."""
        arguments = trial.arguments | self.shared
        if (recipe := trial.rec.recipe) is not None:
            left = self.deadline - time.monotonic() - self.overhead
            limit = max(left * trial.solving / (trial.solving + later), 1e-3)
            arguments |= {"time_limit": limit} | chosen_length(trial.rec, self.metric)
            if trial.hurried or limit < 0.7 * trial.solving:
                # There is no time to start over, so the held-out rows join what has been learned.
                arguments |= {"warm_start": trial.rec, "lr": recipe.lr / 2}
        return fit(trial.model, log, **arguments)

    def _record(self, trial: Trial, settings: Settings, start: float) -> None:
        own, usual = trial.model.settings(), type(trial.model)().settings()
        shown = {n: v for n, v in (own | settings).items() if n in settings or v != usual[n]}
        trial.row |= {
            "model": type(trial.model).__name__,
            "settings": " ".join(f"{name}={value}" for name, value in shown.items()),
            "score": trial.score,
            "seconds": time.monotonic() - start,
            "note": "(shortened)" if trial.hurried else "",
        }
        self._note(trial.row)

    def _note(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        if self.show:
            outcome = f"{self.metric} {row['score']:.4f}" if "score" in row else row["note"]
            print(
                f"{row['model']} {row.get('settings', '')}".strip(),
                outcome,
                sep=": ",
                file=sys.stderr,
            )
