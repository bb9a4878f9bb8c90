"""Next-item models, which read each user's items in time order."""

from graphrec.models.sequential.base import SequenceModel
from graphrec.models.sequential.bert4rec import BERT4Rec
from graphrec.models.sequential.cl4srec import CL4SRec
from graphrec.models.sequential.duorec import DuoRec
from graphrec.models.sequential.gru4rec import GRU4Rec
from graphrec.models.sequential.hstu import HSTU
from graphrec.models.sequential.s3rec import S3Rec
from graphrec.models.sequential.sasrec import SASRec

__all__ = [
    "HSTU",
    "BERT4Rec",
    "CL4SRec",
    "DuoRec",
    "GRU4Rec",
    "S3Rec",
    "SASRec",
    "SequenceModel",
]
