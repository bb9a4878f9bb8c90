"""Tables of the next-item models. Each has what was run, above one line for what was not."""

import itertools

import numpy as np
from scipy import stats

from benchmarks import next_item
from benchmarks.pages import figures, markup
from benchmarks.pages.markup import (
    Page,
    Row,
    Table,
    blocks,
    duration,
    estimate,
    mean,
    pair,
    ratio,
    where,
)
from benchmarks.results import Results

ROWS = next_item.ROWS
DATA = markup.DATA | {"ml-1m": "MovieLens 1M"}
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


def shown(table: Table, missing: list[str]) -> str:
    """``table`` unless it is empty, and a line that names what is ``missing`` from it."""
    if not table.was_run:
        return table.caption()
    return f"{table} Not run: {'; '.join(missing)}." if missing else str(table)


def models_on(data: str) -> str:
    repeats = ["HR@10, history shown", "NDCG@10, history shown"] if data == "yelp" else []
    command = f"next_item --data {data} --shares 1"
    table, missing = Table(command, "Model", *METRICS.values(), "Published", *repeats), []
    for name in next_item.rows_on(data):
        if not (runs := runs_of(data, name)):
            missing.append(name)
            continue
        unhidden = [run["history shown"] for run in runs if "history shown" in run]
        table.add(
            runs,
            label(name),
            *(mean(runs, metric) for metric in METRICS),
            pair(ROWS[name].get("published", {}).get(data)) or "none",
            *(mean(unhidden, metric) for metric in METRICS if repeats),
        )
    return blocks(f"### {DATA[data]}", shown(table, missing))


def models(page: Page) -> str:
    return blocks(*map(models_on, next_item.DATA))


def radii(page: Page) -> str:
    columns = "Model", "ρ", "Validation NDCG@10", "Best epoch"
    table, missing = Table("next_item --data beauty --shares 1", *columns), []
    for name in PLAIN:
        for rho in ROWS[name]["rho"]:
            if runs := where(trials(name), rho=rho):
                radius = f"**{rho:g}**" if rho == chosen_rho(name) else f"{rho:g}"
                table.add(runs, name, radius, mean(runs, "validation"), mean(runs, "epoch", ".0f"))
            else:
                missing.append(f"{name} at {rho:g}")
    return shown(table, missing)


def paired(page: Page) -> str:
    columns = "Data", "Model", "Metric", "Gain from SAM", "Relative", "p", "Seeds"
    table, missing = Table("next_item --shares 1", *columns), []
    for name, data in itertools.product(PLAIN, next_item.REVIEWS):
        plain = {run["seed"]: run for run in runs_of(data, PLAIN[name])}
        pairs = [(run, plain[run["seed"]]) for run in runs_of(data, name) if run["seed"] in plain]
        if not pairs:
            missing.append(f"{name} on {DATA[data]}")
            continue
        for metric, title in METRICS.items():
            sam, without = np.array([[run[metric] for run in both] for both in pairs]).T
            gain = estimate(sam - without, "+.4f"), f"{sam.mean() / without.mean() - 1:+.1%}"
            p = f"{stats.ttest_rel(sam, without).pvalue:.2g}" if len(pairs) > 1 else "none"
            runs = [run for both in pairs for run in both]
            table.add(runs, DATA[data], name, title, *gain, p, len(pairs))
    return shown(table, missing)


def sharpness(page: Page) -> str:
    table = Table("next_item --data beauty --shares 1", "Model", "Top Hessian eigenvalue")
    missing = []
    for name in (name for name, row in ROWS.items() if row.get("sharpness")):
        if runs := [run for run in runs_of("beauty", name) if "sharpness" in run]:
            table.add(runs, label(name), mean(runs, "sharpness", ".3g"))
        else:
            missing.append(name)
    return shown(table, missing)


def efficiency(page: Page) -> str:
    names = [name for name, row in ROWS.items() if row.get("curve")]
    command = f"next_item --data beauty --rows {' '.join(names)}"
    table, missing = Table(command, "Model", "Users trained on", *METRICS.values()), []
    lines: dict[str, dict[float, list[float]]] = {}
    for name, share in itertools.product(names, next_item.SHARES):
        if runs := runs_of("beauty", name, share):
            table.add(runs, name, f"{share:.0%}", *(mean(runs, metric) for metric in METRICS))
            lines.setdefault(name, {})[share] = [run["ndcg@10"] for run in runs]
        else:
            missing.append(f"{name} at {share:.0%}")
    if not any(len(points) > 1 for points in lines.values()):
        return shown(table, missing)
    description = "NDCG@10 on Beauty by the share of users trained on"
    figure = page.show("efficiency-beauty", description, figures.curves(lines, "Beauty"))
    return blocks(figure, shown(table, missing))


def speed(page: Page) -> str:
    table = Table("next_item_speed", "Work", "Time", "Result")
    for run in Results("next_item_speed").rows():
        if run["peer"]:
            peer = f"{run['peer']}: {duration(run['peer_seconds'])}"
            result = f"{ratio(run['speedup'])} as fast as {peer}"
        else:
            result = ", ".join(f"{title} {run[f'ours_{m}']:.4f}" for m, title in METRICS.items())
        table.add([run], run["work"], duration(run["ours_seconds"]), result)
    return shown(table, [])


PARTS = {
    "next-item": models,
    "next-item-speed": speed,
    "sam-radii": radii,
    "sam-paired": paired,
    "sharpness": sharpness,
    "efficiency": efficiency,
}
