"""Kinds of event, attributes and new items, with default settings.

python -m benchmarks.side [taobao new-items top-n attention] [--data ...] [--seeds N]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import graphrec as gr
from benchmarks.results import Results
from benchmarks.side import attention, new_items, protocol

#: A run's data and contender, and what makes it from a seed.
Job = tuple[str, str, Callable[[int], dict[str, Any]]]


class Uncounted(gr.Ranker):
    """A ranker whose network is told nothing about how often an item was viewed or bought."""

    def _slate(self, *arguments: Any) -> Any:
        slate = super()._slate(*arguments)
        slate.features[..., -self.items.shape[1] :] = 0
        return slate


def timed(task: protocol.Task, fit: Callable[..., gr.Recommender], seed: int) -> dict[str, Any]:
    start = time.perf_counter()
    rec = fit(task.train, seed=seed, **task.arguments)
    return {"seconds": time.perf_counter() - start} | task.scores(rec)


def taobao() -> Iterator[Job]:
    fits = {
        "auto": gr.auto,
        "ranker": partial(gr.fit, gr.Ranker()),
        "uncounted": partial(gr.fit, Uncounted()),
    }
    for name, fit in fits.items():
        yield "taobao", name, lambda seed, fit=fit: timed(protocol.taobao(), fit, seed)


def arrivals() -> Iterator[Job]:
    for data in protocol.DESCRIBED:
        for name, run in new_items.CONTENDERS.items():
            if (data, name) != ("citeulike", "encoder"):  # Its text has lost the words' order.
                yield data, name, partial(run, data)


def top_n() -> Iterator[Job]:
    def run(attributes: bool, seed: int) -> dict[str, Any]:
        task, model = protocol.beauty(), gr.AttentiveGCN(attributes=attributes)
        gr.fit(model.altered({"dim": 8}), gr.datasets.synthetic(50, rich=True))  # to compile
        train = task.train if attributes else gr.Interactions(task.train.to_frame())
        return timed(protocol.Task(train, task.test, {}), partial(gr.fit, model), seed)

    yield "beauty", "with", partial(run, True)
    yield "beauty", "without", partial(run, False)


def arms() -> Iterator[Job]:
    for data in protocol.TASKS:
        for arm in attention.ARMS:
            yield data, arm, partial(attention.run, data, arm)


PARTS = {"taobao": taobao, "new-items": arrivals, "top-n": top_n, "attention": arms}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", nargs="+", choices={*protocol.TASKS, *protocol.DESCRIBED})
    parser.add_argument("--contenders", nargs="+")
    parser.add_argument("--seeds", type=int, help="by default 3, and 5 for attention")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for part in options.parts or PARTS:
        for seed in range(options.seeds or (5 if part == "attention" else 3)):
            for data, name, run in PARTS[part]():
                wanted = data in (options.data or [data]) and name in (options.contenders or [name])
                if wanted and not (seed and name == "neighbours"):  # That draws nothing.
                    key = {"part": part, "data": data, "contender": name, "seed": seed}
                    Results("side").once(key, partial(run, seed), device)


if __name__ == "__main__":
    main()
