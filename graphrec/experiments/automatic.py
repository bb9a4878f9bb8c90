"""``auto``: the best recommender for a log, unattended."""

import math
import sys
import time
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import pandas as pd
import torch

from graphrec import checks, distributed
from graphrec.data import Interactions
from graphrec.data.feedback import Feedback
from graphrec.data.interactions import require_rows, require_times
from graphrec.experiments.candidates import Speed, families
from graphrec.experiments.selection import COLUMNS, Selection
from graphrec.models import GFCF, Blend, Popularity, TransitionGraph
from graphrec.serving import Recommender
from graphrec.training import fit
from graphrec.training.blending import hold_out

#: The default budget is this many seconds, or one for so many rows if that is more.
DEFAULT_BUDGET, ROWS_PER_SECOND = 120, 5000
#: Validation has as many users as one sparse product serves in this share of the budget.
HOP_SHARE, MIN_USERS, MAX_USERS = 0.003, 500, 20_000


@dataclass(frozen=True, eq=False, repr=False)
class AutoRecommender(Recommender):
    """A recommender with the record of how :func:`auto` chose it. Printing it shows the record.

    The scores come from the held-out rows that also made the choices, so they are a little
    optimistic. ``save`` stores the recommender without the record.

    Attributes:
        trials: One row for each model tried or left out: ``model``, ``settings``, ``score``,
            ``seconds``, its ``weight`` if it was chosen, and a ``note``.
        metric: What the scores measure.
        score: The held-out score of the choice; NaN if no row could be held out.
        popularity_score: That of recommending the most popular items.
    """

    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    metric: str = ""
    score: float = math.nan
    popularity_score: float = math.nan

    def __str__(self) -> str:
        if math.isnan(self.score):
            return f"No row could be held out, so nothing was compared. Chosen: {self.model!r}"
        ranked = self.trials.sort_values("score", ascending=False, kind="stable")
        best = ranked.drop_duplicates("model").sort_index()
        models = self.trials.groupby("model", sort=False)
        best = best.assign(trials=[*models["score"].count()], seconds=[*models["seconds"].sum()])
        formats = {"score": "{:.4f}".format, "seconds": "{:.1f}".format, "weight": "{:.2f}".format}
        columns = ["model", "score", "weight", "trials", "seconds"]
        lines = best[columns].to_string(index=False, na_rep="-", formatters=formats).splitlines()
        remarks = best[["settings", "note"]].fillna("").agg(" ".join, axis=1).str.strip()
        rows = zip(lines, ["best settings", *remarks], strict=True)
        chosen = best.dropna(subset="weight")
        parts = (f"{w:.2f} {m}" for m, w in zip(chosen["model"], chosen["weight"], strict=True))
        return (
            "\n".join(f"{line}  {remark}".rstrip() for line, remark in rows)
            + f"\n\nChosen: {' + '.join(parts)}, refitted on every row\n"
            f"Held-out {self.metric}: {self.score:.4f} (popularity: {self.popularity_score:.4f})"
        )


def auto(
    log: Interactions,
    task: Literal["top-n", "next-item"] = "top-n",
    budget: float | None = None,
    *,
    metric: str = "ndcg@20",
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: bool | None = None,
) -> AutoRecommender:
    """Pick, tune and blend models on a held-out part of ``log``, then refit them on all of it.

    Closed-form models come first, and trained ones get the time that is left. Whatever would not
    fit the time or the memory is left out, so the result depends on the machine. Under ``torchrun``
    the work is not shared: each worker searches alone, and their choices may differ.

    Args:
        task: ``"top-n"`` holds out random items of users, and ``"next-item"`` their last row.
        budget: Seconds for everything. By default 120, or one for every 5,000 rows if that is more.
        metric: What is measured on the held-out rows.
        progress: Whether to print each trial as it ends; by default, only on a terminal.
    """
    started = time.monotonic()
    require_rows(log)
    if next_item := checks.one_of("task", task, "top-n", "next-item") == "next-item":
        require_times(log, "task='next-item'")
    if budget is None:
        budget = max(DEFAULT_BUDGET, len(log) / ROWS_PER_SECOND)
    budget = checks.positive("budget", budget)
    show = bool(sys.stderr and sys.stderr.isatty()) if progress is None else progress
    shared: dict[str, Any] = {"metric": metric, "seed": seed, "device": device, "progress": False}

    # The course of the search follows this process's clock, which other workers do not share.
    with distributed.alone():
        popular = fit(Popularity(), log, **shared)
        data = Feedback.from_log(log).to(popular.model.device)
        speed = Speed.measure(data)
        users = min(max(int(HOP_SHARE * budget / speed.hop), MIN_USERS), MAX_USERS)
        train, val = hold_out(log, next_item, seed, users)
        selection = (
            Selection(train, val, started + budget, budget, shared, show) if len(val) else None
        )
        if selection is None or not selection.validation.reachable:
            cheap = TransitionGraph(solver="sparse") if next_item else GFCF(rank=0)
            rec = fit(Blend([cheap, Popularity()], [0.9, 0.1]), log, **shared)
            return _recorded(rec, metric=metric)
        for family in families(data, next_item, speed):
            selection.explore(family, data)
        rec, score = selection.finish(log, popular)
    trials = pd.DataFrame(selection.rows, columns=COLUMNS)
    return _recorded(
        rec, trials=trials, metric=metric, score=score, popularity_score=trials["score"][0]
    )


def _recorded(rec: Recommender, **record: Any) -> AutoRecommender:
    return AutoRecommender(**{one.name: getattr(rec, one.name) for one in fields(rec)}, **record)
