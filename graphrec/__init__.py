"""Accurate, fast and easy recommenders on PyTorch Geometric.

Names load on first use, so that ``import graphrec`` does not wait for torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphrec import forking  # noqa: F401  (It must be in place before any fork.)

# A training step allocates and frees tensors of tens of megabytes. Without huge pages, the page
# faults on them cost about as much as the arithmetic.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__version__ = "0.1.0"

if TYPE_CHECKING:
    from graphrec import experiments, losses, models, nn, ops, plots  # noqa: F401
    from graphrec.data import Interactions, datasets, read, split  # noqa: F401
    from graphrec.evaluation import Report, evaluate  # noqa: F401
    from graphrec.experiments import *  # noqa: F403
    from graphrec.models import *  # noqa: F403
    from graphrec.models.sequential.padded import Padded  # noqa: F401
    from graphrec.serving import Recommender, load  # noqa: F401
    from graphrec.training import fit  # noqa: F401

_MODULES = {
    "datasets": "data.datasets",
    "split": "data.split",
    "losses": "losses",
    "models": "models",
    "experiments": "experiments",
    "nn": "nn",
    "ops": "ops",
    "plots": "plots",
}
_NAMES = {
    "data": "Interactions read",
    "models": "Model GraphModel LayeredModel "
    "AttentiveGCN MF HOPRec NGCF GCMC PinSage LightGCN XSimGCL "
    "SequenceModel SASRec HSTU GRU4Rec BERT4Rec S3Rec CL4SRec DuoRec "
    "Popularity BuyAgain EASE ChebyCF GFCF TransitionGraph AttributeKNN Blend Ranker",
    "models.sequential.padded": "Padded",
    "serving": "Recommender load",
    "evaluation": "Report evaluate",
    "training": "fit",
    "experiments": "auto check_model compare tune data_efficiency sharpness loss_landscape",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(f"graphrec.{_MODULES[name]}")
    elif name in _HOMES:
        value = getattr(import_module(f"graphrec.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'graphrec' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
