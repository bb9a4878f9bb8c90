"""``fit`` and the one loop behind it."""

from graphrec.training.fitting import fit

__all__ = ["fit"]
