"""float64, which Apple's GPUs lack."""

import torch
from torch import Tensor


def widest(device: torch.device) -> torch.dtype:
    """The most precise floating-point type that ``device`` has."""
    return torch.float32 if device.type == "mps" else torch.float64


def double(x: Tensor) -> Tensor:
    """``x`` as float64: on its own device if that has the type, and otherwise on the CPU."""
    return (x if widest(x.device) == torch.float64 else x.cpu()).double()
