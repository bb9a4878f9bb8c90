"""Pictures of results. They need the extra ``graphrec[plot]``.

Each function returns a Matplotlib figure: call ``savefig`` on it, or ``pyplot.show``. Names and IDs
are drawn as they are, and never read as mathematics.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from graphrec import checks, extras

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from graphrec.serving import Recommender

__all__ = ["comparison", "efficiency", "explanation", "landscape", "training"]

MAX_LABEL = 48


def comparison(table: pd.DataFrame, metric: str | None = None, by: str | None = None) -> "Figure":
    """Means and intervals from ``compare``.

    Args:
        metric: By default, the table's first.
        by: ``"users"`` or ``"items"``, for a panel for each of those groups.
    """
    _require(
        table, "the table that compare returns", "model", "group", "metric", "mean", "low", "high"
    )
    if by not in (None, "users", "items"):
        raise ValueError(f"by must be 'users' or 'items', not {by!r}")
    table = _only(table, metric)
    rows = table[table["group"].str.endswith(by or "all")]
    if rows.empty:
        raise ValueError(f"the table has no groups of {by} for this metric: choose another")
    models, groups = list(rows["model"].unique()), rows.groupby("group", sort=False)
    figure, panels = _figure(len(groups), 3.6, 1.2 + 0.4 * len(models), sharey=True)
    for panel, (group, part) in zip(panels, groups, strict=True):
        places = [models.index(model) for model in part["model"]]
        errors = [part["mean"] - part["low"], part["high"] - part["mean"]]
        colours = [f"C{place % 10}" for place in places]
        panel.barh(places, part["mean"], 0.65, xerr=errors, color=colours, capsize=3)
        panel.set(title=group if by else "", xlabel=part["metric"].iloc[0])
        panel.locator_params(axis="x", nbins=5)
    _label_rows(panels[0], models)
    return figure


def training(recommenders: "Recommender | Mapping[str, Recommender]") -> "Figure":
    """The loss and the validation score by epoch, of one recommender or of several by name."""
    named = recommenders if isinstance(recommenders, Mapping) else {"": recommenders}
    curves = {}
    for name, rec in named.items():
        if not isinstance(getattr(rec, "history", None), pd.DataFrame):
            raise TypeError(f"training takes what fit returns, or a dict of those, not {rec!r}")
        trained = rec.history.dropna(subset="loss")
        keys = [key for key in ("member", "stage") if key in trained]
        for labels, rows in trained.groupby(keys, sort=False):
            words = [str(name), *(str(label) for label in labels if label != "train")]
            curves[", ".join(filter(None, words)) or type(rec.model).__name__] = rows
    if not curves:
        raise ValueError("a closed-form model has no training curve: plot a trained one")
    every = pd.concat(curves.values()).dropna(axis=1, how="all")
    columns = ["loss", *(str(column) for column in every if "@" in str(column))]
    figure, panels = _figure(len(columns), 4.5, 3.4)
    for panel, column in zip(panels, columns, strict=True):
        for number, rows in enumerate(curves.values()):
            points = rows.reindex(columns=["epoch", column]).dropna()
            panel.plot(points["epoch"], points[column], ".-", color=f"C{number % 10}")
        panel.set(xlabel="epoch", ylabel=column)
        panel.locator_params(axis="x", integer=True)
    _legend(panels[0], panels[0].lines, curves)
    return figure


def explanation(
    weights: pd.DataFrame, top: int = 15, names: Mapping[Any, str] | pd.Series | None = None
) -> "Figure":
    """The ``top`` items from ``Recommender.explain`` that count most, for or against.

    Args:
        names: What to show in place of an item's ID, such as its title.
    """
    _require(weights, "what Recommender.explain returns", "item", "weight")
    strongest = np.argsort(-weights["weight"].abs().to_numpy(), kind="stable")
    rows = weights.iloc[strongest[: checks.whole("top", top)]].sort_values(
        "weight", ascending=False
    )
    figure, (panel,) = _figure(1, 6.5, 1 + 0.3 * len(rows))
    panel.barh(range(len(rows)), rows["weight"], color=np.where(rows["weight"] < 0, "C3", "C0"))
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set(xlabel="contribution to the score")
    _label_rows(panel, (item if names is None else names.get(item, item) for item in rows["item"]))
    return figure


def landscape(surfaces: pd.DataFrame | Mapping[str, pd.DataFrame]) -> "Figure":
    """Contours of one result of ``loss_landscape``, or of several by name on one colour scale."""
    named = surfaces if isinstance(surfaces, Mapping) else {"": surfaces}
    for surface in named.values():
        _require(surface, "what loss_landscape returns", "a", "b", "loss")
    grids = [surface.pivot(index="b", columns="a", values="loss") for surface in named.values()]
    losses = np.ma.masked_invalid(np.concatenate([grid.to_numpy().ravel() for grid in grids]))
    levels = np.linspace(losses.min(), max(losses.max(), losses.min() + 1e-6), 25)
    figure, panels = _figure(len(grids), 3.8, 3.8, sharey=True)
    for panel, name, grid in zip(panels, named, grids, strict=True):
        contours = panel.contourf(grid.columns, grid.index, grid.to_numpy(), levels)
        panel.plot(0, 0, "w+")
        panel.set(xlabel="first direction", aspect="equal")
        panel.set_title(_short(name), parse_math=False)
    panels[0].set(ylabel="second direction")
    figure.colorbar(contours, ax=list(panels), label="loss", format="%.3g", shrink=0.85)
    return figure


def efficiency(table: pd.DataFrame, metric: str | None = None) -> "Figure":
    """The curves of ``data_efficiency``: the mean over seeds, in a band from lowest to highest."""
    _require(table, "what data_efficiency returns", "model", "share", "metric", "value")
    table = _only(table, metric)
    figure, (panel,) = _figure(1, 4.5, 3.6)
    models = table.groupby("model", sort=False)
    for _, rows in models:
        curve = rows.groupby("share")["value"].agg(["mean", "min", "max"])
        (line,) = panel.plot(100 * curve.index, curve["mean"], "o-")
        band = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        panel.fill_between(100 * curve.index, curve["min"], curve["max"], **band)
    panel.set(xlabel="training data (%)", ylabel=table["metric"].iloc[0])
    _legend(panel, panel.lines, table["model"].unique())
    return figure


def _figure(columns: int, width: float, height: float, **options: Any) -> tuple["Figure", Any]:
    """A figure and its row of panels, each ``width`` inches wide."""
    pyplot = extras.require("matplotlib.pyplot", "plot")
    size = 1.2 + columns * width, height
    figure, panels = pyplot.subplots(
        1, columns, figsize=size, squeeze=False, layout="constrained", **options
    )
    for panel in panels[0]:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels[0]


def _require(table: Any, what: str, *columns: str) -> None:
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table.columns):
        raise TypeError(f"this plot takes {what}, with the columns {', '.join(columns)}")
    if table.empty:
        raise ValueError("the table is empty, so there is nothing to plot")


def _only(table: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    known = list(table["metric"].unique())
    if metric is not None and metric not in known:
        raise KeyError(f"the table has no metric {metric!r}: choose from {', '.join(known)}")
    return table[table["metric"] == (metric or known[0])]


def _short(label: Any) -> str:
    text = str(label)
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 1]}…"


def _label_rows(panel: Any, labels: Iterable[Any]) -> None:
    texts = list(map(_short, labels))
    panel.set_yticks(range(len(texts)), texts, parse_math=False)
    panel.set_ylim(len(texts) - 0.4, -0.6)


def _legend(panel: Any, lines: Iterable[Any], labels: Iterable[Any]) -> None:
    texts = list(map(_short, labels))
    # The names go in afterwards, as `legend` would leave out one that starts with an underscore.
    legend = panel.legend(list(lines), ["name"] * len(texts), frameon=False)
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set(text=text, parse_math=False)
