"""A search over a few settings that takes few trials and no further package."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Settings = dict[str, Any]


def climb(
    score: Callable[[Settings], float],
    grid: Mapping[str, Sequence[Any]],
    rounds: int = 1,
    stop: Callable[[], bool] = lambda: False,
) -> Settings:
    """The best settings found by walking along one axis of ``grid`` at a time, while that helps.

    The walk starts in the middle of every axis, and scores no point twice.

    Args:
        grid: The values of each setting in order, with the setting that matters most first.
        rounds: Passes over the settings.
        stop: Asked before each trial but the first; true ends the search.
    """

    def settings(point: tuple[int, ...]) -> Settings:
        return {name: values[n] for (name, values), n in zip(grid.items(), point, strict=True)}

    best = tuple((len(values) - 1) // 2 for values in grid.values())
    scores = {best: score(settings(best))}
    for axis, values in [*enumerate(grid.values())] * rounds:
        for step in (1, -1):
            while 0 <= best[axis] + step < len(values):
                point = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if point not in scores:
                    if stop():
                        return settings(best)
                    scores[point] = score(settings(point))
                if not scores[point] > scores[best]:
                    break
                best = point
    return settings(best)
