"""Reading a large CSV against pandas, and how data preparation grows with the log.

    python -m benchmarks.reading [--rows 10000000] [--repeats 3] [read | growth]

Each reading runs in a fresh process, whose peak memory includes the interpreter and its imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import graphrec as gr
from benchmarks.results import Results

MIB = 2**20

# What each reader does before the clock starts, and while it runs.
READERS = {
    "graphrec": ("from graphrec.data import read; import bs4, clevercsv", "read(path)"),
    "pandas": (
        "import pandas as pd",
        "frame = pd.read_csv(path); codes = [pd.factorize(frame[c]) for c in ('user', 'item')]",
    ),
}
# VmHWM is the peak of this program alone; getrusage would count that of its parent too.
PROGRAM = """
import json, re, sys, time
{}
path = sys.argv[1]
start, cpu = time.perf_counter(), time.process_time()
{}
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps(dict(seconds=seconds, cpu_seconds=cpu, peak_mib=peak)))
"""
SHAPES: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "integer IDs, Unix times": lambda frame: frame,
    "integer IDs, no times": lambda frame: frame[["user", "item"]],
    "text IDs, ISO times": lambda frame: pd.DataFrame(
        {
            "user": "customer-" + frame["user"].astype(str),
            "item": "SKU" + frame["item"].astype(str),
            "time": frame["time"].astype("datetime64[s]"),
        }
    ),
}


def generate(rows: int) -> gr.Interactions:
    return gr.datasets.synthetic(rows * 3 // 100, rows * 4 // 100, rows)


def write(frame: pd.DataFrame, path: Path) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(",".join(frame.columns).encode() + b"\n")
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), file, options)


def compare_readers(frame: pd.DataFrame, shape: str, repeats: int) -> dict[str, float]:
    """The best time and the highest peak of each reader. They take turns."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in READERS}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        write(SHAPES[shape](frame), path)
        row = {"file_mib": path.stat().st_size / MIB}
        for _ in range(repeats):
            for name, steps in READERS.items():
                command = [sys.executable, "-c", PROGRAM.format(*steps), str(path)]
                runs[name].append(json.loads(subprocess.check_output(command)))
    for name, measured in runs.items():
        for figure, pick in (("seconds", min), ("cpu_seconds", min), ("peak_mib", max)):
            row[f"{name}_{figure}"] = pick(run[figure] for run in measured)
    return row | {
        "speedup": row["pandas_seconds"] / row["graphrec_seconds"],
        "peak_over_file": row["graphrec_peak_mib"] / row["file_mib"],
    }


def preparation(log: gr.Interactions) -> dict[str, Callable[[], Any]]:
    """The calls whose time should grow in step with ``log``."""
    frame = log.to_frame()
    train, _, test = gr.split.per_user(log, val=0)
    lists = pd.DataFrame(
        {
            "user": test.users.ids.repeat(20),
            "item": np.random.default_rng(0).choice(log.items.ids, 20 * test.num_users),
            "rank": np.tile(np.arange(1, 21), test.num_users),
        }
    )
    return {
        "Interactions": partial(gr.Interactions, frame, time="time"),
        "k_core": partial(log.k_core, 10),
        "per_user": partial(gr.split.per_user, log),
        "leave_last_out": partial(gr.split.leave_last_out, log),
        "by_time": partial(gr.split.by_time, log),
        "train + test": lambda: train + test,
        "to_csr": log.to_csr,
        "to_hetero": log.to_hetero,
        "to_temporal": log.to_temporal,
        "evaluate": partial(gr.evaluate, lists, test),
    }


def best_seconds(call: Callable[[], Any], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def growth(small: Callable[[], Any], large: Callable[[], Any], repeats: int) -> dict[str, float]:
    small()  # the first call pays for imports
    tenth, full = best_seconds(small, repeats), best_seconds(large, repeats)
    return {"tenth_seconds": tenth, "seconds": full, "growth": full / tenth}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", nargs="?", choices=["read", "growth"], help="by default, both")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    results, log = Results("reading"), generate(options.rows)
    size = {"rows": options.rows, "runs": options.repeats}
    if options.part != "growth":
        for shape in SHAPES:
            run = partial(compare_readers, log.to_frame(), shape, options.repeats)
            results.once({"part": "read", "file": shape} | size, run)
    if options.part != "read":
        small, large = preparation(generate(options.rows // 10)), preparation(log)
        for call in large:
            run = partial(growth, small[call], large[call], options.repeats)
            results.once({"part": "growth", "call": call} | size, run)


if __name__ == "__main__":
    main()
