"""``MessagePassing`` layers, usable alone in any PyG program. Each loads on first use."""

from typing import TYPE_CHECKING

from graphrec.extras import on_demand

if TYPE_CHECKING:
    from graphrec.nn.attentive_conv import AttentiveConv  # noqa: F401
    from graphrec.nn.block import Block  # noqa: F401
    from graphrec.nn.conv import Conv  # noqa: F401
    from graphrec.nn.dense import Dense  # noqa: F401
    from graphrec.nn.gcmc_conv import GCMCConv  # noqa: F401
    from graphrec.nn.light_conv import LightConv  # noqa: F401
    from graphrec.nn.ngcf_conv import NGCFConv  # noqa: F401
    from graphrec.nn.pinsage_conv import PinSageConv  # noqa: F401
    from graphrec.nn.task_weights import TaskWeights  # noqa: F401

_NAMES = {
    "attentive_conv": "AttentiveConv",
    "block": "Block",
    "conv": "Conv",
    "dense": "Dense",
    "gcmc_conv": "GCMCConv",
    "light_conv": "LightConv",
    "ngcf_conv": "NGCFConv",
    "pinsage_conv": "PinSageConv",
    "task_weights": "TaskWeights",
}

if not TYPE_CHECKING:
    __all__, __getattr__ = on_demand(__name__, _NAMES)
