"""The part of the graph that a batch needs."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from graphrec.nn import Block
from graphrec.ops import Adjacency
from graphrec.sampling import sample_neighbours


class View(NamedTuple):
    """The way from the table to the nodes of a batch.

    Attributes:
        blocks: One for each layer. The targets of one are the sources of the next.
        inputs: The rows of the table that are the first sources; ``None`` for all.
        outputs: The batch's places among the last targets; ``None`` for all, in order.
        typed: The whole graph, for heterogeneous layers.
    """

    blocks: list[Block]
    inputs: Tensor | None = None
    outputs: Tensor | None = None
    typed: dict[tuple[str, str, str], Tensor] | None = None


def whole_view(graph: Block, layers: int, nodes: Tensor, trim: bool) -> View:
    """Every neighbour of every node; with ``trim``, the last layer for ``nodes`` alone."""
    if not layers:
        return View([], inputs=nodes)
    if not trim:
        return View([graph] * layers, outputs=nodes)
    targets, outputs = nodes.unique(return_inverse=True)
    return View([graph] * (layers - 1) + [graph.select(targets)], outputs=outputs)


def sampled_view(graph: Block, fanouts: list[int], nodes: Tensor, generator: Generator) -> View:
    """At most ``fanouts[hop]`` neighbours of each node, starting from ``nodes``."""
    targets, outputs = nodes.unique(return_inverse=True)
    blocks: list[Block] = []
    for fanout in fanouts:
        ptr, edges, weight = sample_neighbours(graph.adjacency, targets, fanout, generator)
        if graph.weight is not None:
            weight = weight * graph.weight[edges]
        reached = torch.cat([targets, graph.adjacency.col[edges]])
        sources, places = reached.unique(return_inverse=True)
        adjacency = Adjacency(ptr, places[len(targets) :], len(sources))
        attr = None if graph.edge_attr is None else graph.edge_attr[edges]
        own = places[: len(targets)]
        blocks.insert(0, Block(adjacency, graph.degree[sources], weight, own, edge_attr=attr))
        targets = sources
    return View(blocks, targets, outputs)
