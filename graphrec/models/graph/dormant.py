"""Layers that are not made until they are needed.

A graph model serves from stored vectors. Making its layers would import PyG, which takes longer
than all the rest of a start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

_asleep = ContextVar("asleep", default=False)


@contextmanager
def sleeping() -> Iterator[None]:
    """A block in which the library's graph models are constructed without their layers."""
    token = _asleep.set(True)
    try:
        yield
    finally:
        _asleep.reset(token)


def is_sleeping() -> bool:
    """Whether this is such a block."""
    return _asleep.get()


class Dormant(nn.ModuleList):
    """Stands in for ``count`` layers, and holds their weights under the same names."""

    def __init__(self, count: int) -> None:
        super().__init__(nn.Module() for _ in range(count))

    def hold(self, state: dict[str, Tensor]) -> None:
        """Take the ``state_dict`` of the layers."""
        for name, tensor in state.items():
            owner: nn.Module = self
            *path, last = name.split(".")
            for step in path:
                if not hasattr(owner, step):
                    owner.add_module(step, nn.Module())
                owner = owner.get_submodule(step)
            owner.register_parameter(last, nn.Parameter(tensor))
