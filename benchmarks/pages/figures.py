"""The plots of the result pages."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from benchmarks.pages.markup import half_width, ratio


def ratios(speedups: Mapping[str, float]) -> Figure:
    """A bar for each speed-up, from 1 on a log scale."""
    figure = Figure((7.5, 0.9 + 0.3 * len(speedups)), layout="constrained")
    panel, values = figure.subplots(), np.array(list(speedups.values()))
    colours = ["C0" if value >= 1 else "C1" for value in values]
    bars = panel.barh(list(speedups), values - 1, left=1, color=colours, height=0.6)
    panel.bar_label(bars, list(map(ratio, values)), padding=3)
    panel.axvline(1, color="black", linewidth=0.8)
    panel.set(xscale="log", xlabel="The peer's time over graphrec's")
    panel.set_xlim(min(1, values.min() / 3), max(10, values.max() * 3))
    panel.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:g}×"))
    panel.xaxis.set(minor_formatter=NullFormatter())
    panel.invert_yaxis()
    panel.spines[["top", "right"]].set_visible(False)
    return figure


def curves(lines: Mapping[str, Mapping[float, Sequence[float]]], title: str) -> Figure:
    """For each model, the mean NDCG@10 and its interval by the share of users."""
    figure = Figure((6, 3.4), layout="constrained")
    panel = figure.subplots()
    for name, points in lines.items():
        means, errors = ([f(values) for values in points.values()] for f in (np.mean, half_width))
        panel.errorbar(list(points), means, errors, marker="o", capsize=3, label=name)
    panel.set(title=title, xlabel="Users trained on", ylabel="Test NDCG@10")
    panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panel.legend(frameon=False, loc="lower right")
    panel.spines[["top", "right"]].set_visible(False)
    return figure


def race(panels: Mapping[str, Mapping[str, Sequence[tuple[float, float]]]]) -> Figure:
    """For each data set, each model's points of seconds and recall."""
    figure = Figure((4 * len(panels), 3.4), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for panel, (title, lines) in zip(axes, panels.items(), strict=True):
        for name, points in lines.items():
            label = "implicit's ALS" if name == "ALS" else f"graphrec's {name}"
            colour = {"color": "grey"} if name == "ALS" else {}
            panel.plot(*np.array(points).reshape(-1, 2).T, marker="o", label=label, **colour)
        panel.set(title=title, xlabel="Seconds to fit", ylabel="Test Recall@20", xlim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].legend(frameon=False, loc="lower right")
    return figure
