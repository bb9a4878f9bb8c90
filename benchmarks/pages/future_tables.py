"""Tables of the benchmark that trains on the past and scores what came next."""

import numpy as np

from benchmarks.pages.markup import Page, Table, mean, mean_duration, number, tuned, where
from benchmarks.results import Results, settings

SETTINGS = settings("future")
RULES = {"popular": "Popular lately", "buy-again": "Buy again", "ease": "EASE with decay"}
TUNED = RULES | {"als": "ALS"}
TIMED = {"rectools": "RecTools", "auto": "`auto`", "auto-half": "`auto`, half the time"}


def scores(page: Page) -> str:
    contenders = TUNED | TIMED
    table = Table("future", "NDCG@20", *contenders.values(), "`auto` over the best rule")
    for data, task in SETTINGS["tasks"].items():
        rows, gain = Results("future").rows(data=data), None
        rules = [row["ndcg@20"] for row in rows if row["contender"] in RULES]
        ours = [row["ndcg@20"] for row in where(rows, contender="auto")]
        if ours and len(rules) == len(RULES) - (not task["repeats"]):
            gain = np.mean(ours) / max(rules) - 1
        cells = (mean(where(rows, contender=name), "ndcg@20") for name in contenders)
        table.add(rows, task["title"], *cells, number(gain, "+.1%"))
    return str(table)


def times(page: Page) -> str:
    table = Table(f"future --contenders {' '.join(TIMED)}", "Fitting + lists", *TIMED.values())
    for data, task in SETTINGS["tasks"].items():
        sides = [Results("future").rows(data=data, contender=name) for name in TIMED]
        cells = (
            " + ".join(mean_duration(runs, f"{part}_seconds") for part in ("fit", "list") if runs)
            for runs in sides
        )
        table.add([run for runs in sides for run in runs], task["title"], *cells)
    return str(table) if table.was_run else table.caption()


def choices(page: Page) -> str:
    table = Table(f"future --contenders {' '.join(TUNED)}", "Task", "Window", *TUNED.values())
    for data, task in SETTINGS["tasks"].items():
        rows = [row for row in Results("future").rows(data=data) if row["contender"] in TUNED]
        cells = (tuned(where(rows, contender=name), SETTINGS["grids"][name]) for name in TUNED)
        table.add(rows, task["title"], f"{rows[0]['unit_days']:.0f} days" if rows else "", *cells)
    return str(table)


PARTS = {"future": scores, "future-times": times, "future-choices": choices}
