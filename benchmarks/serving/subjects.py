"""The models under test, the processes that serve them, and the lists that they should give."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import graphrec as gr
from benchmarks import sides, timing
from benchmarks.future.protocol import load

#: Fitted models are kept here between runs.
MODELS = Path(tempfile.gettempdir(), "graphrec-serving")
#: The users who are asked about, in turn. The server keeps no lists, so a repeat is no cheaper.
SAMPLE = 4096
#: Scores that are this close may come in either order, as float32 sums do.
TOLERANCE = 1e-4


def _saved(name: str, fit: Any) -> Path:
    if not (MODELS / name / "graphrec.json").exists():
        fit().save(MODELS / name)
    return MODELS / name


def vectors(log: str, seed: int = 0) -> Path:
    """A short fit of ``MF``, 256 wide. A longer one would be served no faster or slower."""
    return _saved(
        f"{log}-{seed}", lambda: gr.fit(gr.MF(dim=256), sides.split(log)[0], epochs=3, seed=seed)
    )


def automatic(tiny: bool) -> Path:
    """What ``auto`` makes of all the purchases in Online Retail."""
    if tiny:
        return _saved("tiny-auto", lambda: gr.auto(sides.generated("tiny"), budget=3))
    return _saved(
        "retail",
        lambda: gr.auto(gr.Interactions(load("online-retail/events.parquet"), time="time")),
    )


class Server(NamedTuple):
    pid: int
    port: int


@contextmanager
def started(*module: Any) -> Iterator[Server]:
    """Run ``python -m module``, from when it has printed its URL."""
    command = [sys.executable, "-m", *map(str, module)]
    with subprocess.Popen(command, cwd=timing.ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (found := re.search(r"http://[\d.]+:(\d+)", process.stdout.readline())):
                raise RuntimeError(f"{' '.join(command)} did not start")
            yield Server(process.pid, int(found[1]))
        finally:
            process.terminate()


def ours(folder: Path) -> Any:
    return started("graphrec", "serve", folder, "--port", 0)


def sample(rec: gr.Recommender) -> list[Any]:
    return np.random.default_rng(0).permutation(rec.users.ids)[:SAMPLE].tolist()


class Truth:
    """Each user's best items and their scores, somewhat deeper than any list that is asked for."""

    DEPTH = 32

    def __init__(self, lists: dict[Any, dict[Any, float]]) -> None:
        self.lists = lists

    @classmethod
    def of_vectors(cls, rec: gr.Recommender) -> "Truth":
        """From NumPy's product and sort."""
        users, items = rec.embeddings()
        table, ids, lists = items.to_numpy().T, items.index.to_numpy(), {}
        people = users.index.tolist()
        values, ptr = rec.histories.values.numpy(), rec.histories.ptr.numpy()
        for some in np.array_split(users.index.get_indexer(sample(rec)), 16):
            for number, scores in zip(some, users.iloc[some].to_numpy() @ table, strict=True):
                scores[values[ptr[number] : ptr[number + 1]]] = -np.inf
                best = np.argpartition(-scores, cls.DEPTH)[: cls.DEPTH]
                best = best[np.argsort(-scores[best])]
                pairs = zip(ids[best].tolist(), scores[best].tolist(), strict=True)
                lists[people[number]] = dict(pairs)
        return cls(lists)

    @classmethod
    def of_library(cls, rec: gr.Recommender) -> "Truth":
        lists: dict[Any, dict[Any, float]] = {}
        for user, item, score, _ in rec.recommend(sample(rec), cls.DEPTH).itertuples(index=False):
            lists.setdefault(user, {})[item] = score
        return cls(lists)

    def agrees(self, content: Any, user: Any, k: int, deny: Any = ()) -> bool:
        """Whether a reply has ``k`` distinct items, each with its score, and those the best."""
        true = {item: score for item, score in self.lists[user].items() if item not in deny}
        got = {entry["item"]: entry["score"] for entry in content["items"]}
        return len(got) == len(content["items"]) == k and all(
            abs(true.get(item, np.inf) - score) + abs(score - best) < TOLERANCE
            for (item, score), best in zip(got.items(), true.values(), strict=False)
        )
