"""What ``auto`` returns: a recommender, and the record of how it was chosen."""

import inspect
import logging
import math
import sys
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from graphrec.data import display
from graphrec.data.summary import time_span
from graphrec.models import Model
from graphrec.models.composite import Composite
from graphrec.serving import Recommender
from graphrec.training.holdout import Fold

logger = logging.getLogger(__name__)

COLUMNS = ["model", "settings", "score", "seconds", "weight", "note"]
_SHOWN = ["model", "score", "weight", "trials", "seconds"]


class Decisions(list[str]):
    """What has been settled, and why. Each is logged as it is made."""

    def append(self, decision: str) -> None:
        logger.info("%s", decision)
        super().append(decision)


@dataclass
class Record:
    """The trials and decisions of a search, as it goes. With ``show``, each trial is printed."""

    metric: str
    show: bool
    rows: list[dict[str, Any]] = field(default_factory=list)
    decisions: Decisions = field(default_factory=Decisions)
    score: float = math.nan
    rules: dict[str, float] = field(default_factory=dict)

    def tried(
        self, model: Model, score: float, seconds: float, note: str = "", **shown: Any
    ) -> dict[str, Any]:
        """Add a trial and return its row, which shows the settings that are not the usual ones."""
        own, usual = model.settings(), inspect.signature(type(model)).parameters
        if isinstance(model, Composite):
            own["members"] = "+".join(type(member).__name__ for member in model.members)
        shown = {
            n: v
            for n, v in (own | shown).items()
            if n in shown or (n in usual and v != usual[n].default)
        }
        settings = " ".join(f"{name}={value}" for name, value in shown.items())
        row = {"model": type(model).__name__, "settings": settings}
        return self._add(row | {"score": score, "seconds": seconds, "note": note})

    def window(self, use: str, fold: Fold) -> None:
        """Say which rows had this ``use``."""
        assert fold.val is not None and fold.val.times is not None
        users = len(fold.judging.query)
        self.decisions.append(f"{use}: {time_span(fold.val.times)}, {users:,} returning users")

    def left_out(self, name: str, reason: str) -> None:
        """Add a model that was not tried."""
        self._add({"model": name, "note": f"left out: {reason}"})

    def _add(self, row: dict[str, Any]) -> dict[str, Any]:
        self.rows.append(row)
        outcome = f"{self.metric} {row['score']:.4f}" if "score" in row else row["note"]
        name = f"{row['model']} {row.get('settings', '')}".strip()
        logger.info("%s: %s", name, outcome)
        if self.show:
            print(f"{name}: {outcome}", file=sys.stderr)
        return row

    def attached(self, rec: Recommender) -> "AutoRecommender":
        """``rec`` with this record."""
        result = AutoRecommender(
            **{one.name: getattr(rec, one.name) for one in fields(rec)},
            trials=pd.DataFrame(self.rows, columns=COLUMNS),
            decisions=tuple(self.decisions),
            metric=self.metric,
            score=self.score,
            rules=self.rules,
        )
        for line in result._outcome():
            logger.info("%s", line)
        return result


@dataclass(frozen=True, eq=False, repr=False)
class AutoRecommender(Recommender):
    """A recommender with the record of how :func:`auto` chose it. Printing it shows the record.

    ``save`` stores the recommender without the record.

    Attributes:
        trials: One row for each model tried or left out: ``model``, ``settings``, ``score``,
            ``seconds``, its ``weight`` if it was chosen, and a ``note``.
        decisions: What ``auto`` settled, and why, in words.
        metric: What the scores measure.
        score: The held-out score of the choice; NaN if no row could be held out. For the task
            ``"future"`` it comes from the last window, which chose nothing. For the others it
            comes from the rows that also made the choices, so it is a little optimistic.
        rules: The scores of simple rules on the same rows, by the name of their model.
    """

    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    decisions: tuple[str, ...] = ()
    metric: str = ""
    score: float = math.nan
    rules: dict[str, float] = field(default_factory=dict)

    @property
    def popularity_score(self) -> float:
        """The score of recommending the most popular items."""
        return self.rules.get("Popularity", math.nan)

    def __str__(self) -> str:
        table = _table(self._best_trials()) if len(self.trials) else ""
        parts = "\n".join(self.decisions), table, "\n".join(self._outcome())
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        table = ""
        if len(self.trials):
            best = self._best_trials().round({"score": 4, "weight": 2, "seconds": 1})
            table = display.table(best[[*_SHOWN, "settings", "note"]])
        return display.page(display.lines(self.decisions), table, display.lines(self._outcome()))

    def _outcome(self) -> list[str]:
        """What was chosen, and how it scored."""
        chosen = self._best_trials().dropna(subset="weight") if len(self.trials) else pd.DataFrame()
        names = " + ".join(f"{row.weight:.2f} {row.model}" for row in chosen.itertuples())
        summary = [f"Chosen: {names or repr(self.model)}, refitted on every row"]
        if math.isnan(self.score):
            summary.insert(0, "No row could be held out, so nothing was compared.")
        else:
            labels = {"Popularity": "popularity", "BuyAgain": "buy again"}
            rules = ", ".join(f"{labels.get(n, n)}: {s:.4f}" for n, s in self.rules.items())
            summary.append(f"Held-out {self.metric}: {self.score:.4f}" + (rules and f" ({rules})"))
        return summary

    def _best_trials(self) -> pd.DataFrame:
        """Each model's chosen or best trial, with the number and the time of all its trials."""
        ranked = self.trials.sort_values(["weight", "score"], ascending=False, kind="stable")
        best = ranked.drop_duplicates("model").sort_index()
        models = self.trials.groupby("model")
        return best.assign(
            trials=best["model"].map(models["score"].count()),
            seconds=best["model"].map(models["seconds"].sum()),
        )


def _table(best: pd.DataFrame) -> str:
    formats = {"score": "{:.4f}".format, "seconds": "{:.1f}".format, "weight": "{:.2f}".format}
    lines = best[_SHOWN].to_string(index=False, na_rep="-", formatters=formats).splitlines()
    remarks = best[["settings", "note"]].fillna("").agg(" ".join, axis=1).str.strip()
    rows = zip(lines, ["best settings", *remarks], strict=True)
    return "\n".join(f"{line}  {remark}".rstrip() for line, remark in rows)
