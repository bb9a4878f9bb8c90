"""Recording the forward and backward pass as a CUDA graph, to spare the host its launches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphrec.randomness import rewinding
from graphrec.training.sam import Gradients


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor
    gradients: list[Tensor]


class Replay:
    """``gradients`` with one recording for each shape of batch. A call overwrites earlier results.

    A replay draws fresh dropout from the device's global generator, as the plain call would.
    """

    def __init__(self, gradients: Gradients, device: torch.device) -> None:
        self.gradients, self.device = gradients, device
        self.recordings: dict[tuple[Any, ...], _Recording] = {}
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream(device)

    def __call__(self, batch: tuple[Any, ...]) -> tuple[Tensor, list[Tensor]]:
        key = tuple(part.shape if isinstance(part, Tensor) else part for part in batch)
        if key not in self.recordings:
            self.recordings[key] = self._record(batch)
        recording = self.recordings[key]
        for place, tensor in zip(recording.inputs, _tensors(batch), strict=True):
            place.copy_(tensor, non_blocking=True)
        recording.graph.replay()
        return recording.loss.clone(), recording.gradients

    def _record(self, batch: tuple[Any, ...]) -> _Recording:
        parts = [part.clone() if isinstance(part, Tensor) else part for part in batch]
        batch = batch._make(parts) if hasattr(batch, "_make") else tuple(parts)
        graph, main = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.device)
        with rewinding(self.device):
            # A plain pass first compiles kernels and fills caches, which a recording must not do.
            self.stream.wait_stream(main)
            with torch.cuda.stream(self.stream):
                self.gradients(batch)
            main.wait_stream(self.stream)
            recording = torch.cuda.graph(graph, self.pool, self.stream, "thread_local")
            with _no_collection(), recording:
                loss, gradients = self.gradients(batch)
        return _Recording(graph, _tensors(batch), loss, gradients)


def _tensors(batch: tuple[Any, ...]) -> list[Tensor]:
    return [part for part in batch if isinstance(part, Tensor)]


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an old CUDA graph breaks a recording, and the collector could do so at any time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
