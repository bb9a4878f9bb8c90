"""Logs as PyTorch Geometric graphs, and back."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData, TemporalData

from graphrec.data.arrays import first_occurrences, is_sorted, select
from graphrec.data.interactions import Interactions, require_times

INTERACTS = ("user", "interacts", "item")
HAS = ("item", "has", "attribute")


def bipartite(edge_index: Tensor, num_users: int, num_items: int) -> HeteroData:
    """The graph of users and items with these edges."""
    graph = HeteroData()
    graph["user"].num_nodes = num_users
    graph["item"].num_nodes = num_items
    graph[INTERACTS].edge_index = edge_index
    return graph


def add_attributes(graph: HeteroData, edge_index: Tensor, num_attributes: int) -> None:
    """Give ``graph`` attribute nodes, and these edges from items to them."""
    graph["attribute"].num_nodes = num_attributes
    graph[HAS].edge_index = edge_index


def to_hetero(log: Interactions) -> HeteroData:
    """See :meth:`Interactions.to_hetero`."""
    if log.times is None or is_sorted(log.times):
        first = first_occurrences(log.pair_keys())
    else:
        order, first = log.time_order(), np.zeros(len(log), dtype=bool)
        first[order] = first_occurrences(log.pair_keys()[order])
    ends = log.user_numbers, log.item_numbers
    edge_index = torch.from_numpy(np.stack(ends if first.all() else select(first, *ends)))
    graph = bipartite(edge_index, log.num_users, log.num_items)
    graph["user"].ids = np.array(log.users.ids)
    graph["item"].ids = np.array(log.items.ids)
    if log.times is not None:
        graph[INTERACTS].time = _ticks(*select(first, log.times))
        graph[INTERACTS].time_dtype = str(log.take([]).to_frame()["time"].dtype)
    if log.attributes is not None:
        edges, names = log.attributes.edges(log.items)
        add_attributes(graph, torch.from_numpy(edges), len(names))
        graph["attribute"].ids = np.array(names.ids)
    return graph


def to_frames(graph: HeteroData) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The interactions of ``graph``, and its items' attributes if it has any."""
    if not isinstance(graph, HeteroData):
        raise TypeError(f"the graph must be a HeteroData, not {type(graph).__name__}")
    kinds = [kind for kind in graph.edge_types if (kind[0], kind[2]) == ("user", "item")]
    if len(kinds) != 1:
        raise ValueError(
            f'the graph needs exactly one edge type from "user" to "item" nodes, and has '
            f"{graph.edge_types}: rename its nodes, or pick one type with edge_type_subgraph"
        )
    edges = graph[kinds[0]]
    frame = _edge_frame(graph, kinds[0])
    if "time" in edges:
        frame["time"] = _array(edges.time)
        if "time_dtype" in edges:
            frame["time"] = frame["time"].astype(edges.time_dtype)
    described = HAS in graph.edge_types and graph[HAS].num_edges
    return frame, _edge_frame(graph, HAS) if described else None


def to_temporal(log: Interactions) -> TemporalData:
    """See :meth:`Interactions.to_temporal`."""
    require_times(log, "to_temporal")
    order = log.time_order()
    return TemporalData(
        src=torch.from_numpy(log.user_numbers[order]),
        dst=torch.from_numpy(log.item_numbers[order] + log.num_users),
        t=_ticks(np.asarray(log.times)[order]),
    )


def _ticks(times: np.ndarray) -> Tensor:
    """``times`` as a tensor. Dates count their own unit from 1970."""
    return torch.from_numpy(times.view(np.int64) if times.dtype.kind == "M" else times)


def _edge_frame(graph: HeteroData, kind: tuple[str, str, str]) -> pd.DataFrame:
    ends = zip((kind[0], kind[2]), _array(graph[kind].edge_index), strict=True)
    return pd.DataFrame(
        {
            node: _array(graph[node].ids)[numbers]
            if node in graph.node_types and "ids" in graph[node]
            else numbers
            for node, numbers in ends
        }
    )


def _array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
