"""Choosing, tuning, comparing and probing models."""

from graphrec.experiments.automatic import AutoRecommender, auto
from graphrec.experiments.comparison import compare
from graphrec.experiments.tuning import Tuning, tune

__all__ = ["AutoRecommender", "Tuning", "auto", "compare", "tune"]
