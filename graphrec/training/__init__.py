"""``fit`` and the one loop behind it."""

from graphrec.training import backtest, blending  # noqa: F401  # These register with `learn`.
from graphrec.training.fitting import fit

__all__ = ["fit"]
