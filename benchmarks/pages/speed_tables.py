"""Tables of time and memory."""

import numpy as np

from benchmarks import reading
from benchmarks.pages import figures
from benchmarks.pages.markup import Page, Row, Table, blocks, duration, number, ratio
from benchmarks.results import Results, settings
from benchmarks.speed.__main__ import COMPARISONS
from benchmarks.sweep.__main__ import PARTS as SWEEP

MEMORY_ONLY = ("four-tasks", "four-tasks-softmax")
#: These have no other library as their peer, and tables of their own.
ALONE = (*MEMORY_ONLY, "index", "visitor", "start", "gowalla-fit")


def latest(benchmark: str, **key: object) -> tuple[list[Row], Row]:
    """The last stored run as a list, and its fields. Both are empty if there is none."""
    runs = Results(benchmark).rows(**key)[-1:]
    return runs, runs[0] if runs else {}


def side_by_side(row: Row) -> list[str]:
    ours, theirs = duration(row.get("ours_seconds")), duration(row.get("peer_seconds"))
    return [ours, row.get("peer") or "", theirs, ratio(row.get("speedup"))]


def gib(value: float | None) -> str:
    return number(value, ".2f", "\N{NO-BREAK SPACE}GiB")


def peers(page: Page) -> str:
    table = Table("speed NAME", "Work and `NAME`", "graphrec", "Fastest peer", "Its time", "Ratio")
    speedups, notes = {}, []
    for name, (_, _, work) in COMPARISONS.items():
        if name in ALONE:
            continue
        runs, row = latest("speed", name=name)
        table.add(runs, f"{work} (`{name}`)", *side_by_side(row))
        if row.get("peer"):
            speedups[work] = row["speedup"]
            others = {peer: time for peer, time in row["all_peers"].items() if peer != row["peer"]}
            facts = [f"{peer} took {duration(time)}" for peer, time in others.items()]
            facts += [f"{row['peer']}: {row['peer_note']}"] if "peer_note" in row else []
            if "ours_agreement" in row:
                facts.append(f"the two sides' lists agree in {row['ours_agreement']:.2%} of places")
            notes += [f"- `{name}`: {'; '.join(facts)}."] if facts else []
    description = "How many times faster graphrec is than the fastest peer"
    plot = page.show("speed", description, figures.ratios(speedups)) if speedups else ""
    return blocks(plot, table, "\n".join(notes))


def memory(page: Page) -> str:
    table = Table("speed NAME", "Work and `NAME`", "Time", "Peak memory", "The peer's")
    for name in ("attentive-step", "attentive-step-gpu", "gowalla-fit", "chebycf", *MEMORY_ONLY):
        runs, row = latest("speed", name=name)
        cells = duration(row.get("ours_seconds")), *map(gib, map(row.get, ("ours_gib", "peer_gib")))
        table.add(runs, f"{COMPARISONS[name][2]} (`{name}`)", *cells)
    return str(table)


def index(page: Page) -> str:
    table = Table("speed index", "Indexed", "Exact", "Ratio", "Exact top 20 found", "Building")
    runs, row = latest("speed", name="index")
    indexed, _, exact, speedup = side_by_side(row)
    found, building = number(row.get("ours_found"), ".1%"), duration(row.get("ours_build_seconds"))
    table.add(runs, indexed, exact, speedup, found, building)
    return blocks(table, f"The model: `{row['ours_note']}`." if runs else "")


def costs(page: Page) -> str:
    table = Table("speed visitor start", "Work and `NAME`", "Time", "Beside", "Its time", "Ratio")
    for name in ("visitor", "start"):
        runs, row = latest("speed", name=name)
        times = ratio(1 / row["speedup"] if runs else None)
        table.add(runs, f"{COMPARISONS[name][2]} (`{name}`)", *side_by_side(row)[:3], times)
    return str(table)


def sizing(page: Page) -> str:
    columns = "Users", "Items", "Rows", "Width", "Mode", "Epoch", "Peak memory", "Estimate"
    table = Table("scale", *columns, "Epochs", "Whole fit", "Recall@20", "Popularity's")
    for name, size in settings("scale").items():
        runs, row = latest("scale", size=name)
        size = size | row
        table.add(
            runs,
            *(f"{size[key]:,}" for key in ("users", "items", "rows", "dim")),
            "large-log" if size["large"] else "whole",
            duration(row.get("epoch_seconds")),
            gib(row.get("peak_gib")),
            gib(row.get("estimate_gib")),
            row.get("epochs", ""),
            duration(row.get("fit_seconds")),
            *(number(row.get(key), ".4f") for key in ("recall@20", "popularity_recall@20")),
        )
    return str(table)


def ranker(page: Page) -> str:
    columns = "Rows", "Items", "Fit", "Peak memory", "One user", "Many users"
    table = Table("ranker", "Call", "Log", *columns)
    for row in Results("ranker").rows():
        table.add(
            [row],
            f"`{row['call']}()`",
            "Online Retail" if row["data"] == "retail" else "generated",
            *(f"{row[key]:,}" for key in ("rows", "items")),
            duration(row["fit_seconds"]),
            gib(row["peak_gib"]),
            duration(row["one_seconds"]),
            f"{row['listed']:,} in {duration(row['list_seconds'])}",
        )
    return str(table)


def files(page: Page) -> str:
    columns = "Rows", "Size", "graphrec", "pandas", "Ratio", "Peak memory over size"
    table = Table("reading read", "CSV file", *columns)
    for shape in reading.SHAPES:
        runs, row = latest("reading", part="read", file=shape)
        size = number(row.get("rows"), ","), number(row.get("file_mib"), ",.0f", " MiB")
        times = duration(row.get("graphrec_seconds")), duration(row.get("pandas_seconds"))
        ratios = ratio(row.get("speedup")), ratio(row.get("peak_over_file"))
        table.add(runs, shape, *size, *times, *ratios)
    return str(table)


def growth(page: Page) -> str:
    table = Table("reading growth", "Call", "Rows", "Time", "At a tenth of the rows", "Growth")
    for row in Results("reading").rows(part="growth"):
        times = duration(row["seconds"]), duration(row["tenth_seconds"])
        table.add([row], f"`{row['call']}`", f"{row['rows']:,}", *times, ratio(row["growth"]))
    return str(table) if table.was_run else table.caption()


def sweep_ratios(page: Page) -> str:
    columns = "graphrec", "Fastest peer", "Its time", "Ratio", "Why graphrec is slower"
    table = Table("sweep small large graph-small graph-large start-up", "Call", "Part", *columns)
    rows = [row for row in Results("sweep").rows() if row["peer"]]
    calls = list(dict.fromkeys(row["work"] for row in rows))
    for row in sorted(rows, key=lambda row: calls.index(row["work"])):
        reason = (row["reason"] or "Not known") if "reason" in row else ""
        table.add([row], row["work"], row["part"], *side_by_side(row), reason)
    if not rows:
        return table.caption()
    speedups = np.array([row["speedup"] for row in rows])
    slower = f"graphrec is slower in {(speedups < 1).sum()} of these {len(rows)} rows"
    return blocks(f"{slower}, and the median ratio is {ratio(np.median(speedups))}.", table)


def sweep_times(page: Page) -> str:
    """A table for each group of parts that time the same calls."""
    groups = [("small", "large", "hub", "long")]
    groups += [(f"{kind}-small", f"{kind}-large") for kind in ("features", "commands")]
    grouped = {part for parts in groups for part in parts}
    groups += [(part,) for part in SWEEP if part not in grouped and "graph" not in part]
    tables = []
    for parts in groups:
        table = Table(f"sweep {' '.join(parts)}", "Call", *(f"`{part}`" for part in parts))
        rows = [row for row in Results("sweep").rows() if row["part"] in parts]
        for call in dict.fromkeys(row["work"] for row in rows):
            own = {row["part"]: row for row in rows if row["work"] == call}
            cells = (_time_and_growth(own.get(part, {})) for part in parts)
            table.add(list(own.values()), call, *cells)
        tables.append(table if table.was_run else table.caption())
    return blocks(*tables)


def _time_and_growth(row: Row) -> str:
    grown = f" ({ratio(row['ours_growth'])} that of `large`)" if "ours_growth" in row else ""
    return duration(row.get("ours_seconds")) + grown


def server(page: Page) -> str:
    columns = "Model", "Server", "Requests a second", "graphrec's over that", "99th percentile"
    table = Table("serving gowalla retail", *columns)
    peers = {"peer_": "implicit", "batched_peer_": "implicit in graphrec's batcher"}
    for name, model in {"gowalla": "Gowalla, 256 wide", "retail": "Online Retail, `auto`"}.items():
        for run in Results("serving").rows(name=name):
            for side, label in ({"": "graphrec"} | peers).items():
                if rate := run.get(f"{side}per_second"):
                    lead = ratio(run["per_second"] / rate) if side else ""
                    tail = duration(run[f"{side}p99_ms"] / 1000)
                    table.add([run], model, label, f"{rate:,.0f}", lead, tail)
    return str(table)


def swaps(page: Page) -> str:
    counts = {"requests": "Requests", "wrong": "Wrong lists", "5xx": "5xx replies"}
    counts["bad_not_refused"] = "Bad ones not refused"
    columns = "Slowest swap", "MiB after the first swap, at most, and after the last"
    table = Table("serving swaps", *counts.values(), *columns)
    for run in Results("serving").rows(name="swaps"):
        memory = ", ".join(f"{n:,}" for n in (run["mib"][0], max(run["mib"]), run["mib"][-1]))
        cells = (f"{run[name]:,}" for name in counts)
        table.add([run], *cells, duration(run["slowest_swap_seconds"]), memory)
    return str(table)


PARTS = {
    "server": server,
    "server-swaps": swaps,
    "peers": peers,
    "memory": memory,
    "index": index,
    "costs": costs,
    "sizing": sizing,
    "ranker": ranker,
    "reading": files,
    "growth": growth,
    "sweep-ratios": sweep_ratios,
    "sweep-times": sweep_times,
}
