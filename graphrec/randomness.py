"""Torch's global random state, which initialisation and dropout draw from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from graphrec import forking

CPU = torch.device("cpu")
#: All threads share that state, so the blocks below take turns.
_turn = forking.lock()


def derived(*parts: int) -> int:
    """One seed from several numbers."""
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0] >> 1)


@contextmanager
def rewinding(device: torch.device = CPU) -> Iterator[None]:
    """A block after which the random state of the CPU and of ``device`` is as it was before."""
    if device.type == "cpu":
        forked = torch.random.fork_rng(devices=[])
    else:
        forked = torch.random.fork_rng(devices=[device], device_type=device.type)
    with _turn, forked:
        yield


@contextmanager
def seeding(seed: int, device: torch.device) -> Iterator[None]:
    """A block whose draws follow from ``seed``, and which leaves the caller's state alone."""
    with rewinding(device):
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(seed)
        yield
