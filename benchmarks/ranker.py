"""Time and memory of ``Ranker()`` and of ``auto``, on Online Retail and on generated shops.

Each runs in a fresh process, after a fit to a tiny log that loads the kernels.
"""

import argparse
import resource
import statistics
from functools import partial
from typing import Any

import graphrec as gr
from benchmarks import timing
from benchmarks.future.protocol import Window, load
from benchmarks.results import Results
from benchmarks.scale import apart
from graphrec.memory import GIB

#: Users, items and rows.
SHAPES = {"1M": (50_000, 40_000, 1_000_000), "10M": (500_000, 400_000, 10_000_000)}
RUNS = [("Ranker", "retail"), ("Ranker", "1M"), ("Ranker", "10M"), ("auto", "10M")]
#: Lists are made for this many users one by one, and for at most this many at once.
SINGLE, AT_ONCE = 300, 5000


def measure(name: str, data: str) -> dict[str, Any]:
    shop = partial(gr.datasets.synthetic, repeats=0.3, trends=True)
    gr.fit(gr.Ranker(), shop(300, 200), repeats=True, device="cpu").recommend()
    if data in SHAPES:
        log = shop(*SHAPES[data])
    else:
        log = gr.Interactions(
            Window.last(load("online-retail/events.parquet"), True).past, time="time"
        )
    fit = gr.auto if name == "auto" else partial(gr.fit, gr.Ranker())
    rec, fitting = timing.once(lambda: fit(log, repeats=True, device="cpu"))
    users = rec.users.ids[:AT_ONCE]
    listing = timing.once(lambda: rec.recommend(users))[1]
    single = [timing.once(partial(rec.recommend, user))[1] for user in users[:SINGLE]]
    row = {"rows": len(log), "items": log.num_items, "fit_seconds": fitting}
    row |= {"listed": len(users), "list_seconds": listing, "one_seconds": statistics.median(single)}
    row["peak_gib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GIB
    return row | ({"printed": str(rec)} if name == "auto" else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", nargs="+", choices=["retail", *SHAPES], default=["retail", *SHAPES]
    )
    wanted = parser.parse_args().data
    for name, data in RUNS:
        if data in wanted:
            Results("ranker").once(
                {"call": name, "data": data}, partial(apart, measure, name, data)
            )


if __name__ == "__main__":
    main()
