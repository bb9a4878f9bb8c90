"""Accurate, fast and easy recommenders on PyTorch Geometric.

Names load on first use, so that ``import graphrec`` does not wait for torch.
"""

import os
from typing import TYPE_CHECKING

from graphrec import forking  # noqa: F401  (It must be in place before any fork.)
from graphrec.extras import on_demand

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

_MODULES = "data.datasets", "data.split", "losses", "models", "experiments", "nn", "ops", "plots"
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

__all__, __getattr__ = on_demand(__name__, _NAMES, _MODULES)


def __dir__() -> list[str]:
    return sorted(__all__)
