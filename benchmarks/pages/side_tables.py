"""Tables of the benchmarks on kinds of event, attributes and new items."""

import numpy as np
from scipy import stats

from benchmarks.pages.markup import (
    DATA,
    Page,
    Table,
    estimate,
    mean,
    mean_duration,
    tuned,
    where,
)
from benchmarks.results import Results, settings
from benchmarks.side.protocol import DESCRIBED

SETTINGS = settings("side")
PURCHASES = {"auto": "`auto`", "ranker": "`Ranker()`", "uncounted": "The same, with no item counts"}
ARRIVALS = {
    "neighbours": "TF-IDF neighbours",
    "lightfm": "LightFM, tuned",
    "attentive": "`AttentiveGCN()`",
    "encoder": "The same, with `encoder=`",
}
ARMS = {"attention": "Attention", "mean": "Mean", "none": "No layer"}


def purchases(page: Page) -> str:
    table = Table("side taobao", "Model", "HR@10", "NDCG@10")
    for name, label in PURCHASES.items():
        runs = Results("side").rows(part="taobao", contender=name)
        table.add(runs, label, mean(runs, "hr@10"), mean(runs, "ndcg@10"))
    for name, figures in settings("published")["taobao"].items():
        table.add([], f"*Published: {name}*", *(f"*{value:.4f}*" for value in figures))
    return str(table)


def top_n(page: Page) -> str:
    table = Table("side top-n", "`AttentiveGCN()` on Beauty", "Recall@20", "NDCG@20", "Fit")
    sides = [Results("side").rows(part="top-n", contender=name) for name in ("without", "with")]
    for runs, label in zip(sides, ("Without attributes", "With attributes"), strict=True):
        table.add(runs, label, mean(runs, "recall@20"), mean(runs, "ndcg@20"), mean_duration(runs))
    if all(sides):
        names = "recall@20", "ndcg@20", "seconds"
        before, after = (np.mean([[run[n] for n in names] for run in runs], 0) for runs in sides)
        *gains, time = after / before
        table.add([], "Change", *(f"{gain - 1:+.1%}" for gain in gains), f"{time:.2f}×")
    return str(table)


def arrivals(page: Page) -> str:
    table = Table("side new-items", "Data", "Model", "Recall@20", "Chosen")
    for data in DESCRIBED:
        for name, label in ARRIVALS.items():
            if runs := Results("side").rows(part="new-items", data=data, contender=name):
                choice = tuned(runs, SETTINGS["grids"][name]) if name in SETTINGS["grids"] else ""
                table.add(runs, DATA[data], label, mean(runs, "recall@20"), choice)
    return str(table)


def mixed(page: Page) -> str:
    columns = "Old items' NDCG@20", "Change", "Places with a new item", "Lists with one"
    table = Table("side new-items --contenders mixed", "Data", *columns)
    for data in DESCRIBED:
        runs = Results("side").rows(part="new-items", data=data, contender="mixed")
        shares = (mean(runs, name, ".1%") for name in ("places", "lists"))
        table.add(runs, DATA[data], mean(runs, "before"), mean(runs, "change", "+.2%"), *shares)
    return str(table)


def attention(page: Page) -> str:
    table = Table("side attention", "Data", "Layer", "NDCG", "Attention's lead", "p", "Chosen")
    for data, grid in SETTINGS["attention"]["grids"].items():
        rows = Results("side").rows(part="attention", data=data)
        metric = "ndcg@10" if data == "taobao" else "ndcg@20"
        ours = {run["seed"]: run[metric] for run in where(rows, contender="attention")}
        for name, label in ARMS.items():
            runs, lead, p = where(rows, contender=name), "", ""
            gaps = [ours[run["seed"]] - run[metric] for run in runs if run["seed"] in ours]
            if name != "attention" and len(gaps) > 1:
                lead, p = estimate(gaps, "+.4f"), f"{stats.ttest_1samp(gaps, 0).pvalue:.2g}"
            table.add(runs, DATA[data], label, mean(runs, metric), lead, p, tuned(runs, grid))
    return str(table)


PARTS = {
    "side-purchases": purchases,
    "side-top-n": top_n,
    "side-arrivals": arrivals,
    "side-mixed": mixed,
    "side-attention": attention,
}
