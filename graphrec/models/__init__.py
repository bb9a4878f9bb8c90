"""Models: graph, sequential, closed-form, and blends of them."""

from graphrec.models.base import Model
from graphrec.models.closed_form import Popularity

__all__ = [
    "Model",
    "Popularity",
]
