"""Models: graph, sequential, closed-form, and blends of them."""

from graphrec.models.base import Model
from graphrec.models.blend import Blend
from graphrec.models.closed_form import EASE, GFCF, ChebyCF, Popularity, TransitionGraph
from graphrec.models.graph.attentive import AttentiveGCN
from graphrec.models.graph.gcmc import GCMC
from graphrec.models.graph.hoprec import HOPRec
from graphrec.models.graph.layered import LayeredModel
from graphrec.models.graph.lightgcn import LightGCN
from graphrec.models.graph.mf import MF
from graphrec.models.graph.model import GraphModel
from graphrec.models.graph.ngcf import NGCF
from graphrec.models.graph.pinsage import PinSage
from graphrec.models.graph.xsimgcl import XSimGCL
from graphrec.models.sequential import (
    BERT4Rec,
    CL4SRec,
    DuoRec,
    GRU4Rec,
    S3Rec,
    SASRec,
    SequenceModel,
)
from graphrec.models.vectors import VectorModel

__all__ = [
    "EASE",
    "GCMC",
    "GFCF",
    "MF",
    "NGCF",
    "AttentiveGCN",
    "BERT4Rec",
    "Blend",
    "CL4SRec",
    "ChebyCF",
    "DuoRec",
    "GRU4Rec",
    "GraphModel",
    "HOPRec",
    "LayeredModel",
    "LightGCN",
    "Model",
    "PinSage",
    "Popularity",
    "S3Rec",
    "SASRec",
    "SequenceModel",
    "TransitionGraph",
    "VectorModel",
    "XSimGCL",
]
