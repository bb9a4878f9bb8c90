"""graphrec's side of the rows on serving its own models. One epoch is served as fast as many."""

import statistics
import sys
from functools import partial
from itertools import cycle
from typing import Any

import graphrec as gr
from benchmarks import sides, timing

#: The turns that two sides take, so that a slow spell of the machine falls on both.
TURNS = 7

_FIRST_LIST = "import graphrec as gr; rec = gr.load('model', None, 'cpu'); rec.recommend({user})"


def _fitted(model: gr.Model, log: str) -> gr.Recommender:
    return gr.fit(model, sides.split(log)[0], epochs=1, device="cpu")


def _in_turns(**measures: Any) -> dict[str, dict[str, Any]]:
    """The median of each one's turns, after one that warms up."""
    _, *turns = ({name: one() for name, one in measures.items()} for _ in range(TURNS + 1))
    return {
        name: {
            "seconds": statistics.median(turn[name]["seconds"] for turn in turns),
            "runs": sum(turn[name]["runs"] for turn in turns),
        }
        for name in measures
    }


def everyone(log: str) -> dict[str, Any]:
    """The top 20 of all users from ``MF``, whose item vectors are all equally long."""
    return timing.repeated(partial(_fitted(gr.MF(dim=64), log).recommend, k=20), 4)


def visitor(log: str) -> dict[str, Any]:
    """The top 20 for five items of a user's, and for the user."""
    rec = _fitted(gr.MF(dim=256), log)
    numbers = range(0, len(rec.users), 29)
    rows = (rec.histories.between(number, number + 1).values[:5] for number in numbers)
    users = cycle(rec.users.take(numbers).tolist())
    histories = cycle([{"visitor": rec.items.take(own).tolist()} for own in rows])
    return _in_turns(
        visitor=partial(timing.repeated, lambda: rec.recommend_for(next(histories), 20)),
        known=partial(timing.repeated, lambda: rec.recommend([next(users)], 20)),
    )


def start(log: str) -> dict[str, Any]:
    """A process up to the first list of the default model, and one that imports torch."""
    (rec := _fitted(gr.AttentiveGCN(), log)).save("model")
    code = _FIRST_LIST.format(user=rec.users.ids[:1].tolist())
    return _in_turns(ours=partial(_process, code), torch=partial(_process, "import torch"))


def _process(code: str) -> dict[str, Any]:
    """The time that Python takes to clean up is left out. It would bring the two sides closer."""
    command = [sys.executable, "-c", f"{code}; import os; os._exit(0)"]
    return {"seconds": timing.once(lambda: timing.run(command, "."))[1], "runs": 1}
