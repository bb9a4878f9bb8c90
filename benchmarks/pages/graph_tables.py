"""Accuracy tables of the blends, ``auto``, the attentive model and the multi-task paper."""

from functools import partial

import numpy as np

from benchmarks import paper
from benchmarks.pages.markup import (
    DATA,
    Page,
    Table,
    blocks,
    duration,
    mean,
    mean_duration,
    number,
    pair,
    tuned,
    where,
)
from benchmarks.results import Results, settings

METRICS = {"recall": "Recall", "ndcg": "NDCG", "hr": "HR"}


def blends(kind: str, page: Page) -> str:
    protocol, published = settings("best")[kind], settings("published")
    metrics = {f"{m}@{protocol['k']}": f"{METRICS[m]}@{protocol['k']}" for m in protocol["metrics"]}
    parts = []
    for data in protocol["data"]:
        runs = Results("best").rows(data=data)
        table = Table(f"best --data {data}", "Model", *metrics.values(), "Weight", "Chosen")
        table.add(runs, "**Blend** of the members below", *(mean(runs, m) for m in metrics))
        for name in runs[0]["members"] if runs else protocol["members"]:
            own = [run["members"][name] for run in runs]
            scores = [mean(own, metric) for metric in metrics]
            choice = tuned(own, protocol["members"][name].get("grid", {}))
            table.add(runs, f"{name} alone", *scores, mean(own, "weight", ".2f"), choice)
        for name, figures in published.get(data, {}).items():
            table.add([], f"*Published: {name}*", *(f"*{value:.4f}*" for value in figures))
        parts += [f"### {DATA[data]}", table]
    return blocks(*parts)


def automatic(page: Page) -> str:
    columns = "`auto`", "EASE", "ALS", "Over the better", "Time", "`auto` chose"
    table, gains = Table("auto", "NDCG@20", *columns), []
    for data in settings("auto")["data"]:
        rows = Results("auto").rows(data=data)
        ours, *peers = (where(rows, contender=name) for name in ("auto", "ease", "als"))
        gain = None
        if ours and all(peers):
            gain = ours[0]["ndcg@20"] / max(peer[0]["ndcg@20"] for peer in peers) - 1
            gains.append(gain)
        members = [member for run in ours for member in run["choice"] if member["weight"] > 0]
        choice = " + ".join(member["model"] for member in members)
        choice = f"Blend: {choice}" if len(members) > 1 else choice
        scores = [mean(runs, "ndcg@20") for runs in (ours, *peers)]
        table.add(rows, DATA[data], *scores, number(gain, "+.1%"), mean_duration(ours), choice)
    if len(gains) > 1:
        table.add([], f"Mean of {len(gains)}", "", "", "", f"{np.mean(gains):+.1%}")
    return str(table)


def baselines(page: Page) -> str:
    table = Table("auto --contenders ease als", "Chosen", "EASE", "ALS")
    grids = settings("auto")["grids"]
    for data in settings("auto")["data"]:
        ease, als = (Results("auto").rows(data=data, contender=name) for name in ("ease", "als"))
        table.add(ease + als, DATA[data], tuned(ease, grids["ease"]), tuned(als, grids["als"]))
    return str(table)


def attentive(page: Page) -> str:
    table = Table("attentive", "Run", "Model", "Recall@20", "NDCG@20", "Training", "Whole fit")
    for name, run in settings("attentive").items():
        runs = Results("attentive").rows(run=name)
        times = mean_duration(runs), mean_duration(runs, "fit_seconds")
        table.add(runs, name, run["model"], mean(runs, "recall@20"), mean(runs, "ndcg@20"), *times)
    return str(table)


def new_users(page: Page) -> str:
    columns = "Recall@20, kept out", "Recall@20, trained on", "Share kept"
    table = Table('attentive --runs "new users"', *columns)
    runs = Results("attentive").rows(run="new users")
    shares = [{"share": run["folded_in"] / run["trained_on"]} for run in runs]
    table.add(runs, mean(runs, "folded_in"), mean(runs, "trained_on"), mean(shares, "share", ".1%"))
    return str(table)


def explanations(page: Page) -> str:
    table = Table("attentive --runs explanations", "The top item matters more", "Pairs a run")
    runs = Results("attentive").rows(run="explanations")
    table.add(runs, mean(runs, "share", ".1%"), runs[0]["pairs"] if runs else "")
    return str(table)


def defaults(page: Page) -> str:
    table = Table("speed gowalla-fit chebycf movielens", "Model", "Recall@20", "NDCG@20", "Time")
    for name, side, label in [
        ("gowalla-fit", "ours", "Gowalla: `AttentiveGCN()`"),
        ("chebycf", "ours", "Gowalla: `ChebyCF()`"),
        ("movielens", "ours", "MovieLens latest-small: `AttentiveGCN()`"),
        ("movielens", "peer", "MovieLens latest-small: implicit's ALS, tuned"),
    ]:
        runs = Results("speed").rows(name=name)
        time = duration(runs[0][f"{side}_seconds"]) if runs else ""
        scores = mean(runs, f"{side}_recall@20"), mean(runs, f"{side}_ndcg@20")
        table.add(runs, label, *scores, time)
    return str(table)


def paper_tables(profile: str, page: Page) -> str:
    parts, missing, rows = [], [], settings("paper")["rows"]
    for data in paper.DATA:
        stored = Results("paper").rows(profile=profile, data=data)
        run = {name: runs for name in rows if (runs := where(stored, row=name))}
        if len(run) < len(rows):
            left = "; ".join(name for name in rows if name not in run)
            missing.append(f"{DATA[data]} ({left})" if run else DATA[data])
        if not run:
            continue
        published = [pair(rows[name]["published"].get(data)) for name in run]
        columns = ["Recall@20", "NDCG@20", "Legacy NDCG@20"]
        columns += ["Published recall / legacy"] if any(published) else []
        table = Table(f"paper --profile {profile} --data {data}", "Model", *columns)
        for (name, runs), theirs in zip(run.items(), published, strict=True):
            scores = [mean(runs, metric) for metric in paper.METRICS]
            table.add(runs, name, *scores, *([theirs or "none"] if any(published) else []))
        parts += [f"#### {DATA[data]}", table]
    return blocks(*parts, *([f"Not run: {'; '.join(missing)}."] if missing else []))


PARTS = {
    "blends-top-n": partial(blends, "graph"),
    "blends-next-item": partial(blends, "sequence"),
    "blends-text": partial(blends, "text"),
    "auto": automatic,
    "auto-baselines": baselines,
    "defaults": defaults,
    "attentive": attentive,
    "new-users": new_users,
    "explanations": explanations,
    "paper-full": partial(paper_tables, "full"),
    "paper-noise": partial(paper_tables, "noise"),
    "paper-quick": partial(paper_tables, "quick"),
}
