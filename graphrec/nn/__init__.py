"""``MessagePassing`` layers, usable alone in any PyG program."""

from graphrec.nn.attentive_conv import AttentiveConv
from graphrec.nn.block import Block
from graphrec.nn.conv import Conv, Dense
from graphrec.nn.gcmc_conv import GCMCConv
from graphrec.nn.light_conv import LightConv
from graphrec.nn.ngcf_conv import NGCFConv
from graphrec.nn.pinsage_conv import PinSageConv
from graphrec.nn.task_weights import TaskWeights

__all__ = [
    "AttentiveConv",
    "Block",
    "Conv",
    "Dense",
    "GCMCConv",
    "LightConv",
    "NGCFConv",
    "PinSageConv",
    "TaskWeights",
]
