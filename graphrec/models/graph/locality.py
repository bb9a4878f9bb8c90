"""Whether layers can train on sampled neighbours.

A PyG layer is given a sample as a plain ``edge_index``: one-way, and without the true degrees or
the number of edges that each one stands for. It does not say what it needs, so it is tried out.
"""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from graphrec import ops
from graphrec.models.graph.typed import is_typed
from graphrec.nn import Conv
from graphrec.randomness import CPU, seeding

#: The trials are on this many stars. Node ``n`` is in star ``n % _STARS``, whose centre is first.
_STARS = 16
_NODES = 8 * _STARS


@torch.no_grad()
def why_unsampled(convs: Iterable[nn.Module], dim: int) -> str | None:
    """What keeps a stack of layers on a table of width ``dim`` from sampling, if anything."""
    if all(isinstance(conv, Conv) for conv in convs):  # A `Block` gives these the true degrees.
        return None
    if any(map(is_typed, convs)):
        return "a heterogeneous layer is given the whole graph"
    with seeding(0, CPU), ops.plain():
        for conv in convs:
            name, trial = type(conv).__name__, copy.deepcopy(conv).cpu().eval()
            if any(getattr(module, "cached", False) for module in trial.modules()):
                return f"{name} with cached=True would reuse the first sample in every step"
            x = torch.randn(_NODES, dim)
            try:
                dim = trial(x, _stars(7)).shape[1]  # This also gives lazy layers their shapes.
                flaw = None if isinstance(conv, Conv) else _flaw(trial, x)
            except Exception as error:
                flaw = f"could not be tried on a sample ({error})"
            if flaw:
                return f"{name} {flaw}"
    return None


def _flaw(conv: nn.Module, x: Tensor) -> str | None:
    for parameter in conv.parameters():  # A gate that starts at 0 would hide what it lets through.
        parameter.add_(0.1 * torch.randn_like(parameter))
    for module in conv.modules():
        if isinstance(module, _BatchNorm):
            module.train()

    def agree(x: Tensor, whole: Tensor, sample: Tensor) -> bool:
        expected = conv(x, whole)[:_STARS]
        found = conv(x[: int(sample.max()) + 1], sample)[:_STARS]
        return bool((found - expected).abs().max() <= 1e-4 * expected.abs().max())

    inward = _stars(3)[:, : 3 * _STARS]
    if not agree(x, _stars(3), inward):
        return "depends on degrees, or on more of the graph than a node's own neighbours"
    # Where all nodes of a star are alike, a mean, a maximum or attention ignores their number.
    if not agree(x[torch.arange(_NODES) % _STARS], _stars(7), inward):
        return "depends on the number of a node's neighbours, as a sum does"
    return None


def _stars(leaves: int) -> Tensor:
    """The edges of undirected stars, sorted by target: those to the centres come first."""
    outer = torch.arange(_STARS, _STARS * (leaves + 1))
    inward = torch.stack([outer, outer % _STARS])
    edges = torch.cat([inward, inward.flip(0)], dim=1)
    return edges[:, edges[1].argsort(stable=True)]
