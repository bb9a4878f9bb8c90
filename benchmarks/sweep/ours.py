"""graphrec's calls. Each function maps the names of calls to their times."""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch_geometric.nn import SAGEConv

import graphrec as gr
from benchmarks import sides, timing
from benchmarks.speed.ours import Training

Times = dict[str, dict[str, Any]]

GRAPH = ("AttentiveGCN", "MF", "HOPRec", "NGCF", "GCMC", "PinSage", "LightGCN", "XSimGCL")
SEQUENCE = ("SASRec", "GRU4Rec", "BERT4Rec", "S3Rec", "CL4SRec", "DuoRec")
CLOSED_FORM = ("Popularity", "EASE", "ChebyCF", "GFCF", "TransitionGraph")
#: One model for each way of scoring.
SERVED = ("AttentiveGCN", "MF", "SASRec", "Popularity", "EASE", "ChebyCF", "TransitionGraph")

_FIRST_CALL = """
import graphrec as gr
gr.fit(gr.AttentiveGCN(dim=64), gr.datasets.synthetic(num_users=200), epochs=1).recommend()
"""


def times(calls: dict[str, Callable[[], Any]], suffix: str = "") -> Times:
    """The median time of each call."""
    return {name + suffix: timing.repeated(call, 0.03) for name, call in calls.items()}


def _single(call: Callable[[], Any]) -> dict[str, Any]:
    return {"seconds": timing.once(call)[1], "runs": 1}


def calls(log: str) -> Times:
    """The data calls, training of each model, and serving."""
    warnings.filterwarnings("ignore", "set aside")
    train, _, test = sides.split(log)
    result, fitted = _data(log), {}
    gr.fit(gr.AttentiveGCN(dim=64), sides.split("tiny")[0], epochs=1, device="cpu")  # loads kernels
    for name in (*GRAPH, "GraphModel", *SEQUENCE):
        result |= _training(name, train, fitted)
    for name in CLOSED_FORM:
        model = getattr(gr, name)()
        gr.fit(model, sides.split("tiny")[0], device="cpu")
        fitted[name], seconds = timing.once(partial(gr.fit, model, train, device="cpu"))
        result[f"fit ({name})"] = {"seconds": seconds, "runs": 1}
    served = {name: fitted[name] for name in SERVED}
    blend = gr.Blend([served["MF"].model, served["EASE"].model], [1, 1])
    for name, rec in (served | {"Blend": served["MF"].with_model(blend)}).items():
        result |= times(_serving(rec, test), f" ({name})")
    return result | times(_vectors(served["MF"], test))


def _data(log: str) -> Times:
    whole = sides.generated(log)
    frame, graph = whole.to_frame(), whole.to_hetero()
    frame.to_csv("log.csv", index=False)
    train, val, _ = sides.split(log)
    return times(
        {
            "read": lambda: gr.read("log.csv", user="user", item="item", time="time"),
            "Interactions": lambda: gr.Interactions(frame, time="time"),
            "k_core": lambda: whole.k_core(5),
            "split.per_user": lambda: gr.split.per_user(whole),
            "split.leave_last_out": lambda: gr.split.leave_last_out(whole),
            "split.by_time": lambda: gr.split.by_time(whole),
            "a + b": lambda: train + val,
            "to_frame": whole.to_frame,
            "to_csr": whole.to_csr,
            "to_hetero": whole.to_hetero,
            "from_hetero": lambda: gr.Interactions.from_hetero(graph),
            "to_temporal": whole.to_temporal,
        }
    )


def graph_epochs(log: str) -> Times:
    """An epoch of each graph model that RecBole has."""
    train, result = sides.split(log)[0], {}
    for name in ("LightGCN", "NGCF", "GCMC"):
        call = f"fit, one epoch ({name})"
        result[call] = _training(name, train, {}, runs=10)[call]
    return result


def _training(
    name: str, train: gr.Interactions, fitted: dict[str, gr.Recommender], runs: int = 3
) -> Times:
    """The start and an epoch, 64 wide, under the peers' loss and batch size where they have one."""
    layers = [[SAGEConv(64, 64)]] if name == "GraphModel" else []
    options: dict[str, Any] = {}
    if name in SEQUENCE:
        train = train.with_attributes(
            train.items.ids.to_frame(name="item").assign(kind=lambda frame: frame["item"] % 20)
        )
        options = {} if name == "BERT4Rec" else {"loss": "cross-entropy"}
    elif name in ("MF", "NGCF", "GCMC", "LightGCN"):
        options = {"loss": "bpr", "batch_size": 2048}
    model = getattr(gr, name)(*layers, dim=64)
    training, start = timing.once(partial(Training, model, train, **options))
    epoch = timing.per_epoch(training.steps(runs), training.objective.steps_per_epoch)
    if name in SERVED:
        fitted[name] = training.finish()
    return {
        f"fit, start ({name})": {"seconds": start, "runs": 1},
        f"fit, one epoch ({name})": epoch,
    }


def _serving(rec: gr.Recommender, test: gr.Interactions) -> dict[str, Callable[[], Any]]:
    number = int(rec.histories.lengths.argmax())
    user, busiest, item = rec.users.ids[0], rec.users.ids[number], rec.items.ids[0]
    history = rec.items.take(rec.histories.between(0, 1).values)
    news, folder = test.take(test.user_numbers < 100), tempfile.mkdtemp(dir=".")
    return {
        "recommend, all users": rec.recommend,
        "recommend, one user": lambda: rec.recommend([user]),
        "recommend, the busiest user": lambda: rec.recommend([busiest]),
        "recommend_for": lambda: rec.recommend_for({"visitor": history}),
        "similar": lambda: rec.similar([item]),
        "explain": lambda: rec.explain(user, item),
        "explain, the busiest user": lambda: rec.explain(busiest, item),
        "update, 100 users": lambda: rec.update(news),
        "save": lambda: rec.save(folder),
        "load": lambda: gr.load(folder, device="cpu"),
    }


def _vectors(rec: gr.Recommender, test: gr.Interactions) -> dict[str, Callable[[], Any]]:
    lists, half = rec.recommend(k=20), rec.items.ids[::2]
    return {
        "evaluate (MF)": lambda: gr.evaluate(rec, test),
        "evaluate, given lists": lambda: gr.evaluate(lists, test),
        "recommend, allow and deny (MF)": lambda: rec.recommend(allow=half, deny=lists),
        "embeddings (MF)": rec.embeddings,
        "with_index (MF)": rec.with_index,
    }


def growth(log: str) -> Times:
    """The calls whose time must follow the size of the log, on untrained vectors."""
    warnings.filterwarnings("ignore", "set aside")
    train, _, test = sides.split(log)
    rec = Training(gr.MF(dim=64), train, "bpr").finish()
    lists, news = gr.fit(gr.Popularity(), train).recommend(k=20), test.take(test.user_numbers < 100)
    work = {
        "save (MF)": lambda: rec.save("model"),
        "load (MF)": lambda: gr.load("model", device="cpu"),
        "update, 100 users (MF)": lambda: rec.update(news),
        "evaluate, given lists": lambda: gr.evaluate(lists, test),
    }
    return {name: timing.repeated(call, 0.6) for name, call in work.items()}


def experiments(log: str) -> Times:
    """The calls that fit several times."""
    train, val, _ = split = sides.split(log)
    blend = gr.Blend([gr.EASE(), gr.ChebyCF()])
    work = {
        "fit (Blend)": lambda: gr.fit(blend, train, val),
        "tune, 5 trials (EASE)": lambda: gr.tune(gr.EASE(), train, val, trials=5),
        "compare, 2 models": lambda: gr.compare([gr.EASE(), gr.Popularity()], split, seeds=2),
        "auto, budget 5 s": lambda: gr.auto(train, "top-n", budget=5),
    }
    return {name: _single(call) for name, call in work.items()}


def process(*arguments: str, python: str = sys.executable, **environment: str) -> dict[str, Any]:
    """The time of a new process."""
    return _single(lambda: timing.run([python, *arguments], ".", **environment))


def commands(log: str) -> Times:
    """Whole runs of the command, from the start of Python to its end."""
    train, _, test = sides.split(log)
    train.to_frame().to_csv("train.csv", index=False)
    test.to_frame().to_csv("test.csv", index=False)
    lines = ("fit train.csv --out model --model EASE", "recommend model", "evaluate model test.csv")
    return {f"graphrec {line}": process("-m", "graphrec", *line.split()) for line in lines}


def start_up() -> Times:
    """Imports, the first call with a cold kernel cache and a warm one, and the demo."""
    cache = {"NUMBA_CACHE_DIR": os.fspath(Path("kernels").resolve())}
    return {
        "import": process("-c", "import graphrec"),
        "import a Transformer model": process("-c", "from graphrec import SASRec, fit"),
        "import a factor model": process("-c", "from graphrec import MF, fit"),
        "first fit and lists, cold cache": process("-c", _FIRST_CALL, **cache),
        "first fit and lists, warm cache": process("-c", _FIRST_CALL, **cache),
        "graphrec --help": process("-m", "graphrec", "--help"),
        "graphrec demo": process("-m", "graphrec", "demo"),
    }
