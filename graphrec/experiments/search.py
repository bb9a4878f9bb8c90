"""A search over a few settings that takes few trials and no further package."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Settings = dict[str, Any]


def climb(
    score: Callable[[Settings], float],
    grid: Mapping[str, Sequence[Any]],
    rounds: int = 1,
    stop: Callable[[], bool] = lambda: False,
    start: Mapping[str, Any] | None = None,
) -> Settings:
    """The best settings found by walking along one axis of ``grid`` at a time, while that helps.

    The walk scores no point twice.

    Args:
        grid: The values of each setting in order, with the setting that matters most first.
        rounds: Passes over the settings.
        stop: Asked before each trial but the first; true ends the search.
        start: Where the walk starts, each value in the place of the nearest on its axis. By
            default, that is the middle of every axis.
    """
    grid, first = {name: list(values) for name, values in grid.items()}, []
    for name, values in grid.items():
        first.append((len(values) - 1) // 2)
        if start is not None and start.get(name) is not None:
            distances = [abs(value - start[name]) for value in values]
            first[-1] = distances.index(min(distances))
            values[first[-1]] = start[name]

    def settings(point: tuple[int, ...]) -> Settings:
        return {name: values[n] for (name, values), n in zip(grid.items(), point, strict=True)}

    best = tuple(first)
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
