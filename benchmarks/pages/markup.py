"""Runs as Markdown. Whatever was not measured becomes an empty cell."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.search import Grid, edges

Row = dict[str, Any]

DATA = {
    "gowalla": "Gowalla",
    "yelp2018": "Yelp2018",
    "yelp2018-first": "Yelp2018, first release",
    "amazon-book": "Amazon-book",
    "beauty": "Beauty",
    "beauty-text": "Beauty, with titles and attributes",
    "sports": "Sports",
    "toys": "Toys",
    "yelp": "Yelp",
    "movielens": "MovieLens latest-small",
    "taobao": "Taobao",
    "citeulike": "CiteULike-t",
    "retail": "Online Retail",
}


@dataclass
class Page:
    """A page's text, and its figures by the path that the text gives them."""

    text: str = ""
    figures: dict[str, Figure] = field(default_factory=dict)

    def show(self, name: str, description: str, figure: Figure) -> str:
        self.figures[f"plots/{name}.png"] = figure
        return f"![{description}](plots/{name}.png)"


def where(rows: Iterable[Row], **key: Any) -> list[Row]:
    return [row for row in rows if all(row.get(name) == key[name] for name in key)]


def half_width(values: Sequence[float]) -> float:
    """Half of the 95% interval of the mean, from Student's t; 0 for a single value."""
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else 0.0


def estimate(values: Sequence[float], form: str = ".4f") -> str:
    """The mean, with its interval where there are several values."""
    if not len(values):
        return ""
    interval = f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{half_width(values):{form.lstrip('+')}}"
    return f"{np.mean(values):{form}}" + (interval if len(values) > 1 else "")


def mean(runs: Iterable[Row], name: str, form: str = ".4f") -> str:
    return estimate([run[name] for run in runs if name in run], form)


def pair(published: Sequence[float] | None) -> str:
    return " / ".join(f"{value:.4f}" for value in published or [])


def number(value: float | None, form: str, unit: str = "") -> str:
    return "" if value is None else f"{value:{form}}{unit}"


def rounded(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{rounded(value)}×"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{rounded(seconds * scale)}\N{NO-BREAK SPACE}{unit}"


def mean_duration(runs: Sequence[Row], name: str = "seconds") -> str:
    return duration(np.mean([run[name] for run in runs])) if runs else ""


def chosen(choice: Row, grid: Grid) -> str:
    """Settings in words, with a dagger on each that is at an end of its axis."""
    marks = dict.fromkeys(edges(choice, grid), "†")
    return ", ".join(f"{name} {value}{marks.get(name, '')}" for name, value in choice.items())


def tuned(runs: Sequence[Row], grid: Grid) -> str:
    return chosen(runs[0]["choice"], grid) if runs else ""


class Table:
    """A table above its command and hardware. With several machines, each gets a letter."""

    def __init__(self, command: str, *columns: str) -> None:
        self.command, self.columns = command, columns
        self.rows: list[tuple[Sequence[Any], Sequence[Row]]] = []

    def add(self, runs: Sequence[Row], *cells: Any) -> None:
        """A line that reports ``runs``; cells that are left out at its end are empty."""
        self.rows.append(([*cells, *[""] * (len(self.columns) - len(cells))], runs))

    @property
    def was_run(self) -> bool:
        return any(runs for _, runs in self.rows)

    def __str__(self) -> str:
        lines = [[*self.columns, "Runs"], ["---"] * (len(self.columns) + 1)]
        lines += [[*cells, self._count(runs)] for cells, runs in self.rows]
        grid = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        return blocks(grid, self.caption())

    def caption(self) -> str:
        letters = self._letters()
        hardware = "; ".join(f"({letters[m]}) {m}" if len(letters) > 1 else m for m in letters)
        place = f"Hardware: {hardware}." if letters else "Not run."
        return f"Command: `python -m benchmarks.{self.command}`. {place}"

    def _letters(self) -> dict[str, str]:
        machines = sorted({run["hardware"] for _, runs in self.rows for run in runs})
        return dict(zip(machines, ascii_uppercase, strict=False))

    def _count(self, runs: Sequence[Row]) -> str:
        letters, counts = self._letters(), Counter()
        for run in runs:
            counts[letters[run["hardware"]]] += run.get("runs", 1)
        form = "{1:,} on {0}" if len(letters) > 1 else "{1:,}"
        return " + ".join(form.format(*count) for count in sorted(counts.items()))


def blocks(*parts: Any) -> str:
    return "\n\n".join(map(str, parts))
