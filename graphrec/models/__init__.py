"""Models: graph, sequential, closed-form, and blends of them."""

from graphrec.models.base import Model

__all__ = [
    "Model",
]
