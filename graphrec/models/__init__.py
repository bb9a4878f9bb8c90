"""Models: graph, sequential, closed-form, and those that are made of others.

Each loads on first use, so that a program waits only for those that it needs.
"""

from typing import TYPE_CHECKING

from graphrec.extras import on_demand

if TYPE_CHECKING:
    from graphrec.models.base import Model  # noqa: F401
    from graphrec.models.blend import Blend  # noqa: F401
    from graphrec.models.closed_form import *  # noqa: F403
    from graphrec.models.graph.attentive import AttentiveGCN  # noqa: F401
    from graphrec.models.graph.gcmc import GCMC  # noqa: F401
    from graphrec.models.graph.hoprec import HOPRec  # noqa: F401
    from graphrec.models.graph.layered import LayeredModel  # noqa: F401
    from graphrec.models.graph.lightgcn import LightGCN  # noqa: F401
    from graphrec.models.graph.mf import MF  # noqa: F401
    from graphrec.models.graph.model import GraphModel  # noqa: F401
    from graphrec.models.graph.ngcf import NGCF  # noqa: F401
    from graphrec.models.graph.pinsage import PinSage  # noqa: F401
    from graphrec.models.graph.xsimgcl import XSimGCL  # noqa: F401
    from graphrec.models.ranker.model import Ranker  # noqa: F401
    from graphrec.models.sequential import *  # noqa: F403
    from graphrec.models.vectors import VectorModel  # noqa: F401

_NAMES = {
    "base": "Model",
    "blend": "Blend",
    "closed_form": "Popularity BuyAgain EASE ChebyCF GFCF TransitionGraph AttributeKNN",
    "graph.attentive": "AttentiveGCN",
    "graph.gcmc": "GCMC",
    "graph.hoprec": "HOPRec",
    "graph.layered": "LayeredModel",
    "graph.lightgcn": "LightGCN",
    "graph.mf": "MF",
    "graph.model": "GraphModel",
    "graph.ngcf": "NGCF",
    "graph.pinsage": "PinSage",
    "graph.xsimgcl": "XSimGCL",
    "ranker.model": "Ranker",
    "sequential": "SequenceModel SASRec HSTU GRU4Rec BERT4Rec S3Rec CL4SRec DuoRec",
    "vectors": "VectorModel",
}

if not TYPE_CHECKING:
    __all__, __getattr__ = on_demand(__name__, _NAMES)
else:
    __all__: list[str]
