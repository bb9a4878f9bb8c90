"""Time and memory of the default attentive model as the log grows, on synthetic logs.

Each size runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import graphrec as gr
from benchmarks.results import Results, settings
from graphrec.data.feedback import Feedback
from graphrec.memory import GIB

SIZES = settings("scale")
TESTED_USERS = 2000


def measure(users: int, items: int, rows: int, dim: int, large: bool) -> dict[str, Any]:
    log = gr.datasets.synthetic(users, items, rows, seed=0)
    # The last row of a few users is held out, so that nearly the whole log trains.
    held_out = log.to_frame().groupby("user").tail(1).sample(TESTED_USERS, random_state=0).index
    tested = np.isin(np.arange(len(log)), held_out)
    train, test = log.take(~tested), log.take(tested)
    gr.fit(gr.AttentiveGCN(8), gr.datasets.synthetic(50), large=True, device="cpu")  # to compile
    model, start = gr.AttentiveGCN(dim), time.perf_counter()
    rec = gr.fit(model, train, large=large, device="cpu")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "epochs": len(rec.history),
        "epoch_seconds": rec.history["seconds"].median(),
        "fit_seconds": seconds,
        "peak_gib": peak * 1024 / GIB,
        "estimate_gib": model.memory(Feedback.from_log(train), rec.recipe)[0] / GIB,
        "recall@20": gr.evaluate(rec, test)["recall@20"],
        "popularity_recall@20": gr.evaluate(gr.fit(gr.Popularity(), train), test)["recall@20"],
    }


def apart(work: Callable[..., dict[str, Any]], *arguments: Any, **named: Any) -> dict[str, Any]:
    """The result of ``work`` in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments, **named).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    for name in parser.parse_args().sizes:
        Results("scale").once({"size": name} | SIZES[name], partial(apart, measure, **SIZES[name]))


if __name__ == "__main__":
    main()
