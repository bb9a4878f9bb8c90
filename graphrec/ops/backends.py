"""Which kernels, if any, an operation runs on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

_state = threading.local()


@contextmanager
def plain() -> Iterator[None]:
    """Run every operation of this thread in plain torch, which has second derivatives."""
    before = getattr(_state, "plain", False)
    _state.plain = True
    try:
        yield
    finally:
        _state.plain = before


def is_fused(x: Tensor) -> bool:
    """Whether operations on ``x`` run on compiled kernels."""
    return not getattr(_state, "plain", False) and x.is_cpu
