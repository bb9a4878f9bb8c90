"""Tuning a baseline, and noticing when its grid was too narrow."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphrec.experiments.search import climb

Choice = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


def walk(score: Callable[[Choice], float], grid: Grid, start: Choice, rounds: int) -> Choice:
    """``climb``, from the values in ``start`` on the axes that it names."""
    padded = dict(grid)
    for name, value in start.items():
        before = grid[name].index(value)
        after = len(grid[name]) - 1 - before
        padded[name] = [None] * (after - before) + list(grid[name]) + [None] * (before - after)
    return climb(lambda one: -math.inf if None in one.values() else score(one), padded, rounds)


def edges(choice: Choice, grid: Grid) -> list[str]:
    """The settings at an end of their axis. Nothing lies beyond 0 or infinity, so those pass."""
    ends = (name for name, axis in grid.items() if choice[name] in (axis[0], axis[-1]))
    return [name for name in ends if choice[name] not in (0, math.inf)]
