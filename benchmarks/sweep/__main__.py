"""Times every public call, with a ratio for each that implicit, RecTools or RecBole also offers."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import sides, timing
from benchmarks.results import Results

Times = dict[str, dict[str, Any]]
#: Ours, and each peer's.
Measured = tuple[Times, dict[str, Times]]

PEERS = ("implicit", "RecTools", "RecBole")
_RECBOLE = "import recbole.trainer, recbole.model."
IMPORTS = {
    "implicit": {"import a factor model": "import implicit.als"},
    "RecTools": {"import a Transformer model": "from rectools.models import SASRecModel"},
    "RecBole": {
        "import a factor model": _RECBOLE + "general_recommender",
        "import a Transformer model": _RECBOLE + "sequential_recommender",
    },
}

#: Where the peer does less, by the start of the call's name. Shown only if graphrec is slower.
REASONS = {
    "import": "graphrec loads torch, pandas and Numba",
    "split": "graphrec makes three logs, each with its own IDs, and keeps a pair's rows together",
    "to_csr": "graphrec merges repeated pairs",
    "Interactions": "graphrec sorts the IDs and checks every row",
    "fit (Popularity)": "graphrec's fit also orders and stores every user's history",
    "fit (EASE)": "graphrec's fit also orders and stores every user's history",
    "fit, one epoch (MF)": "implicit takes lock-free SGD steps on single rows, not Adam on batches",
    "recommend, one user": "graphrec looks up the ID and the history, and builds a DataFrame",
    "similar": "graphrec looks up the ID and builds a DataFrame",
    "recommend_for (MF)": "ALS solves for a new user in closed form; graphrec takes gradient steps",
    "update": "graphrec takes gradient steps for each user, and leaves the old model as it was",
    "explain": "graphrec looks up the IDs and builds a DataFrame",
    "save": "graphrec also writes the IDs and histories, takes checksums, and waits for the disk",
    "load": "graphrec also reads the IDs and histories, and verifies checksums",
}


def calls(log: str, peers: tuple[str, ...] = ()) -> Measured:
    theirs = {p: timing.fresh(f"peers.{p.lower()}.sweep", rows=sides.rows_file(log)) for p in peers}
    return timing.fresh("sweep.ours.calls", log=log), theirs


def graph_epochs(log: str) -> Measured:
    theirs = timing.fresh("peers.recbole.graph_epochs", rows=sides.rows_file(log))
    return timing.fresh("sweep.ours.graph_epochs", log=log), {"RecBole": theirs}


def alone(function: str, log: str) -> Measured:
    return timing.fresh(f"sweep.ours.{function}", log=log), {}


def features(log: str) -> Measured:
    return timing.fresh("sweep.features.calls", log=log), {}


def tenfold(log: str) -> Measured:
    base, _ = alone("growth", "tiny" if log == "tiny" else "large")
    grown, _ = alone("growth", log)
    for call, side in grown.items():
        side["growth"] = side["seconds"] / base[call]["seconds"]
    return grown, {}


def start_up(_: str) -> Measured:
    theirs: dict[str, Times] = {peer: {} for peer in IMPORTS}
    with tempfile.TemporaryDirectory() as folder:
        for peer, imports in IMPORTS.items():
            python = timing.python_for(peer.lower())
            for call, code in imports.items():
                process = partial(timing.run, [python, "-c", code], folder)
                process()  # The first import may have to write bytecode.
                theirs[peer][call] = {"seconds": timing.once(process)[1], "runs": 1}
    return timing.fresh("sweep.ours.start_up"), theirs


#: For each part: its log and its measurement.
PARTS: dict[str, tuple[str, Callable[[str], Measured]]] = {
    "small": ("small", partial(calls, peers=PEERS)),
    "large": ("large", partial(calls, peers=PEERS)),
    "graph-small": ("small", graph_epochs),
    "graph-large": ("large", graph_epochs),
    "hub": ("hub", calls),
    "long": ("long", calls),
    "features-small": ("small", features),
    "features-large": ("large", features),
    "tenfold": ("tenfold", tenfold),
    "experiments": ("small", partial(alone, "experiments")),
    "commands-small": ("small", partial(alone, "commands")),
    "commands-large": ("large", partial(alone, "commands")),
    "start-up": ("tiny", start_up),
}


def main() -> None:
    options = timing.options(__doc__, PARTS)
    results = Results("sweep")
    for part in options.names or PARTS:
        if options.again:
            sides.forget(results, part=part)
        if results.rows(part=part):
            continue
        log, measure = PARTS[part]
        log = "tiny" if options.tiny else log
        ours, theirs = measure(log)
        if unmatched := {call for times in theirs.values() for call in times} - set(ours):
            raise RuntimeError(f"graphrec's side lacks {sorted(unmatched)}")
        for call, side in ours.items():
            row = sides.compared(
                side, {p: times[call] for p, times in theirs.items() if call in times}
            )
            if row.get("speedup", 1) < 1:
                row["reason"] = next(
                    (why for start, why in REASONS.items() if call.startswith(start)), None
                )
            results.once({"part": part, "log": log, "work": call}, row.copy)


if __name__ == "__main__":
    main()
