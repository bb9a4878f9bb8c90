"""From the forms in which PyG gives a layer its graph, to a :class:`Block`."""

from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import is_torch_sparse_tensor, to_edge_index

from graphrec.nn.block import Block


def as_block(
    graph: Tensor | Block,
    x: Tensor,
    sizes: list[int],
    weight: Tensor | None,
    attr: Tensor | None,
    keep_loops: bool,
) -> Block:
    """``graph`` over the rows of ``x``. ``sizes`` counts the nodes, or sources and targets."""
    if isinstance(graph, Block):
        if len(sizes) > 1 or weight is not None or attr is not None:
            raise ValueError("a Block has its own targets, weights and features: pass it one x")
        return graph
    edges: Tensor = graph
    if fused := is_torch_sparse_tensor(graph):
        entries, values = to_edge_index(graph)
        edges, weight = entries.flip(0), values if weight is None else weight
    elif isinstance(graph, EdgeIndex):
        fused, edges = graph.is_sorted_by_col, graph.as_tensor()
    if not torch.compiler.is_compiling():  # The kernels check no bounds, but compiled code does.
        _check(edges, sizes, weight, attr)
    sources, targets = edges.long().unbind()
    weight = None if weight is None else weight.to(x.dtype)
    if len(sizes) > 1:
        return replace(Block.between(sources, targets, sizes, weight, attr), fused=fused)
    if not keep_loops:  # With a weight of 0, they leave the other edges their places.
        weight = (sources != targets).to(x.dtype) * (1 if weight is None else weight)
    return replace(Block.from_edges(sources, targets, len(x), weight, attr), fused=fused)


def _check(edges: Tensor, sizes: list[int], weight: Tensor | None, attr: Tensor | None) -> None:
    if edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        raise ValueError(f"edge_index must be [2, edges] whole numbers, not {list(edges.shape)}")
    for row, size in enumerate((sizes[0], sizes[-1])):
        if ((edges[row] < 0) | (edges[row] >= size)).any():
            raise ValueError(f"edge_index[{row}] must hold node numbers from 0 to {size - 1}")
    count = edges.shape[1]
    if weight is not None and (weight.shape != (count,) or (weight < 0).any()):
        raise ValueError(
            f"edge_weight must be {count} numbers, one for each edge, and none negative; "
            "features go in edge_attr="
        )
    if attr is not None and (attr.dim() != 2 or len(attr) != count):
        raise ValueError(f"edge_attr must have shape [{count}, features], not {list(attr.shape)}")
