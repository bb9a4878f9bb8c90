"""Choosing, tuning, comparing and probing models."""

from graphrec.experiments.automatic import auto
from graphrec.experiments.comparison import compare
from graphrec.experiments.contract import check_model
from graphrec.experiments.efficiency import data_efficiency
from graphrec.experiments.hessian import sharpness
from graphrec.experiments.landscape import loss_landscape
from graphrec.experiments.record import AutoRecommender
from graphrec.experiments.tuning import Tuning, tune

__all__ = [
    "AutoRecommender",
    "Tuning",
    "auto",
    "check_model",
    "compare",
    "data_efficiency",
    "loss_landscape",
    "sharpness",
    "tune",
]
