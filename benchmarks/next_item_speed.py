"""The time of the default SASRec's fit, and of an epoch of HSTU beside RecTools' HSTU."""

import itertools
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import graphrec as gr
from benchmarks import next_item, sides, timing
from benchmarks.results import Results

Row = dict[str, Any]

#: RecTools runs at each batch size and precision, and its fastest form counts.
BATCH_SIZES, PRECISIONS = (8, 32, 128), ("32-true", "bf16-mixed")


def _split(log: str) -> tuple[gr.Interactions, ...]:
    return sides.split(log) if log == "tiny" else next_item.load(log)


def default_fit(log: str, attributes: bool) -> Row:
    """The time of ``fit``, validation included, and scores on test."""
    (train, val, test), model = _split(log), gr.SASRec(attributes=attributes)
    gr.fit(model, train.take(range(min(len(train), 2000))), epochs=1, device="cpu")
    rec, seconds = timing.once(lambda: gr.fit(model, train, val, device="cpu"))
    report = gr.evaluate(rec, test, 10, ["hr", "ndcg"])
    return {"seconds": seconds, "runs": 1, "epochs": len(rec.history), **report}


def epoch(rows: str) -> Row:
    """A whole epoch of the default HSTU, once its kernels are loaded."""
    log = gr.Interactions(pd.read_csv(rows, parse_dates=["time"]), time="time")
    gr.fit(gr.HSTU(), log.take(range(2000)), epochs=1, device="cpu")
    rec = gr.fit(gr.HSTU(), log, epochs=1, device="cpu")
    return {"seconds": rec.history["seconds"].sum(), "runs": 1}


def sasrec_fit(attributes: bool, log: str) -> Row:
    ours = timing.fresh("next_item_speed.default_fit", log=log, attributes=attributes)
    return sides.compared(ours, {})


def hstu_epoch(log: str) -> Row:
    """RecTools trains on each user's latest rows alone, so both sides get only those."""
    size, frame = gr.HSTU().settings(), _split(log)[0].to_frame()
    latest = frame.sort_values("time", kind="stable").groupby("user").tail(size["max_len"] + 1)
    with tempfile.TemporaryDirectory() as folder:
        rows = str(Path(folder, "rows.csv"))
        latest.assign(time=pd.to_datetime(latest["time"], unit="s")).to_csv(rows, index=False)
        theirs = partial(timing.fresh, "peers.rectools_hstu.epoch", rows=rows, size=size)
        peers = {
            f"RecTools, batches of {batch}, {precision}": theirs(batch=batch, precision=precision)
            for batch, precision in itertools.product(BATCH_SIZES, PRECISIONS)
        }
        return sides.compared(timing.fresh("next_item_speed.epoch", rows=rows), peers)


#: For each name: the log, the comparison, and the work in words.
COMPARISONS = {
    "sasrec-fit": ("beauty", partial(sasrec_fit, True), "`SASRec()` fitted to Beauty"),
    "sasrec-fit-bare": (
        "beauty",
        partial(sasrec_fit, False),
        "`SASRec(attributes=False)` fitted to Beauty",
    ),
    "hstu-epoch": ("ml-1m", hstu_epoch, "An epoch of `HSTU()` on MovieLens 1M"),
}


def main() -> None:
    options, results = timing.options(__doc__, COMPARISONS), Results("next_item_speed")
    for name in options.names or COMPARISONS:
        log, compare, work = COMPARISONS[name]
        if options.again:
            sides.forget(results, name=name)
        run = partial(compare, "tiny" if options.tiny else log)
        results.once({"name": name, "work": work}, run)


if __name__ == "__main__":
    main()
