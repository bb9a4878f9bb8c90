"""Accuracy tables of the SAMRec protocol."""

import numpy as np
from scipy import stats

from benchmarks import next_item
from benchmarks.pages import figures
from benchmarks.pages.markup import DATA, Page, Row, Table, blocks, estimate, mean, pair, where
from benchmarks.results import Results

ROWS = next_item.ROWS
METRICS = {"hr@10": "HR@10", "ndcg@10": "NDCG@10"}
#: Each row that trains with SAM, and the same row without.
PLAIN = {name: name.replace("SAMRec", "SASRec") for name, row in ROWS.items() if "rho" in row}


def trials(name: str) -> list[Row]:
    """The runs that choose the radius of the row ``name``."""
    runs = Results("next_item").rows(data="beauty", row=name, seed=0, share=1.0)
    return [run for run in runs if run["rho"] in ROWS[name]["rho"]]


def chosen_rho(name: str) -> float | None:
    """The radius with the best validation score; ``None`` until every one has been tried."""
    if name not in PLAIN:
        return 0.0
    if len(tried := trials(name)) < len(ROWS[name]["rho"]):
        return None
    return max(tried, key=lambda run: run["validation"])["rho"]


def runs_of(data: str, name: str, share: float = 1.0) -> list[Row]:
    return Results("next_item").rows(data=data, row=name, rho=chosen_rho(name), share=share)


def label(name: str) -> str:
    rho = chosen_rho(name)
    return f"{name} (ρ = {rho:g})" if rho else name


def models(page: Page) -> str:
    parts = []
    for data in next_item.DATA:
        repeats = ["HR@10, history shown", "NDCG@10, history shown"] if data == "yelp" else []
        command = f"next_item --data {data} --shares 1"
        table = Table(command, "Model", *METRICS.values(), "Published", *repeats)
        for name, row in ROWS.items():
            runs = runs_of(data, name)
            shown = [run["history shown"] for run in runs if "history shown" in run]
            table.add(
                runs,
                label(name),
                *(mean(runs, metric) for metric in METRICS),
                pair(row.get("published", {}).get(data)),
                *(mean(shown, metric) for metric in METRICS if repeats),
            )
        parts += [f"### {DATA[data]}", table]
    return blocks(*parts)


def radii(page: Page) -> str:
    table = Table("next_item --data beauty --shares 1", "Model", "ρ", "Validation NDCG@10")
    for name in PLAIN:
        for rho in ROWS[name]["rho"]:
            runs = where(trials(name), rho=rho)
            radius = f"**{rho:g}**" if rho == chosen_rho(name) else f"{rho:g}"
            table.add(runs, name, radius, mean(runs, "validation"))
    return str(table)


def paired(page: Page) -> str:
    columns = "Data", "Model", "Metric", "Gain from SAM", "Relative", "p", "Seeds"
    table = Table("next_item --shares 1", *columns)
    for name, data in ((name, data) for name in PLAIN for data in next_item.DATA):
        plain = {run["seed"]: run for run in runs_of(data, PLAIN[name])}
        pairs = [(run, plain[run["seed"]]) for run in runs_of(data, name) if run["seed"] in plain]
        if not pairs:
            table.add([], DATA[data], name)
            continue
        for metric, title in METRICS.items():
            sam, without = np.array([[run[metric] for run in both] for both in pairs]).T
            gain = estimate(sam - without, "+.4f"), f"{sam.mean() / without.mean() - 1:+.1%}"
            p = f"{stats.ttest_rel(sam, without).pvalue:.2g}" if len(pairs) > 1 else ""
            runs = [run for both in pairs for run in both]
            table.add(runs, DATA[data], name, title, *gain, p, len(pairs))
    return str(table)


def sharpness(page: Page) -> str:
    table = Table("next_item --data beauty --shares 1", "Model", "Top Hessian eigenvalue")
    for name in (name for name, row in ROWS.items() if row.get("sharpness")):
        runs = [run for run in runs_of("beauty", name) if "sharpness" in run]
        table.add(runs, label(name), mean(runs, "sharpness", ".3g"))
    return str(table)


def efficiency(page: Page) -> str:
    parts, names = [], [name for name, row in ROWS.items() if row.get("curve")]
    for data in next_item.DATA:
        command = f"next_item --data {data} --rows {' '.join(names)}"
        table, lines = Table(command, "Model", "Users trained on", *METRICS.values()), {}
        for name in names:
            for share in next_item.SHARES:
                runs = runs_of(data, name, share)
                table.add(runs, name, f"{share:.0%}", *(mean(runs, m) for m in METRICS))
                if runs:
                    lines.setdefault(name, {})[share] = [run["ndcg@10"] for run in runs]
        if any(len(points) > 1 for points in lines.values()):
            description = f"NDCG@10 on {DATA[data]} by the share of users trained on"
            figure = figures.curves(lines, DATA[data])
            parts += [page.show(f"efficiency-{data}", description, figure), table]
        else:
            parts.append(f"{DATA[data]}: {Table(command).caption()}")
    return blocks(*parts)


PARTS = {
    "next-item": models,
    "sam-radii": radii,
    "sam-paired": paired,
    "sharpness": sharpness,
    "efficiency": efficiency,
}
