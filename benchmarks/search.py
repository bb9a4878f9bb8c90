"""Noticing when a baseline's grid was too narrow."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Choice = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


def edges(choice: Choice, grid: Grid) -> list[str]:
    """The settings at an end of their axis. Nothing lies beyond 0 or infinity, so those pass."""
    ends = (name for name, axis in grid.items() if choice[name] in (axis[0], axis[-1]))
    return [name for name in ends if choice[name] not in (0, math.inf)]
