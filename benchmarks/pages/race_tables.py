"""Recall against seconds, beside implicit's ALS."""

import numpy as np

from benchmarks.pages import figures
from benchmarks.pages.markup import DATA, Page, Row, Table, blocks, chosen, duration, mean, where
from benchmarks.results import Results, settings

SETTINGS = settings("race")
SIZES = {"ALS": SETTINGS["factors"], "MF": [*SETTINGS["limits"], None], "AttentiveGCN": [None]}


def _seconds(runs: list[Row]) -> float:
    return float(np.median([run["seconds"] for run in runs]))


def _label(run: Row) -> str:
    if run["contender"] == "ALS":
        return f"ALS: {chosen(run['choice'], SETTINGS['grid'])}"
    limit = "" if run["size"] is None else f", with a `time_limit` of {run['size']} T"
    return f"`{run['contender']}()`{limit}"


def race(page: Page) -> str:
    table, panels = Table("race", "Data", "Model", "Recall@20", "Fit", "In T"), {}
    for data in SETTINGS["data"]:
        rows = Results("race").rows(data=data)
        if not (widest := where(rows, contender="ALS", size=SETTINGS["factors"][-1])):
            continue
        lines = panels[DATA[data]] = {}
        for name, sizes in SIZES.items():
            groups = list(filter(None, (where(rows, contender=name, size=size) for size in sizes)))
            lines[name] = [(_seconds(g), np.mean([run["recall@20"] for run in g])) for g in groups]
            for runs in groups:
                times = duration(_seconds(runs)), f"{_seconds(runs) / _seconds(widest):.2f}"
                table.add(runs, DATA[data], _label(runs[0]), mean(runs, "recall@20"), *times)
    if not panels:
        return table.caption()
    return blocks(page.show("race", "Recall against seconds", figures.race(panels)), table)


PARTS = {"race": race}
