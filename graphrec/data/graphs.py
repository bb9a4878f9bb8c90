"""Logs as PyTorch Geometric graphs, and back."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData, TemporalData

from graphrec.data.arrays import is_sorted, select, sort_runs, stable_order
from graphrec.data.attributes import Attributes
from graphrec.data.catalogue import Catalogue
from graphrec.data.log import Log
from graphrec.data.signals import Signals
from graphrec.data.vocabulary import Vocabulary

#: The relation of a log without kinds.
ANY = "interacts"
ROLES = "item", "user"


def assemble(
    edges: dict[str, Tensor], num_users: int, num_items: int, catalogue: Catalogue
) -> HeteroData:
    """The graph with these edges of each kind from users to items, and the attribute nodes."""
    graph, (described, labels) = HeteroData(), catalogue.nodes
    graph["user"].num_nodes, graph["item"].num_nodes = num_users, num_items
    for kind, edge_index in edges.items():
        graph["user", kind, "item"].edge_index = edge_index
    for role, ends in described.items():
        graph["attribute"].num_nodes = len(labels)
        graph[role, "has", "attribute"].edge_index = torch.from_numpy(ends)
    return graph


def to_hetero(log: Log) -> HeteroData:
    """See :meth:`Interactions.to_hetero`."""
    signals, catalogue, kinds = log._signals, Catalogue.of(log), {ANY: slice(None)}
    if signals is not None and signals.kinds is not None:
        kinds = {name: signals.kinds == number for number, name in enumerate(signals.names)}
    columns = {kind: _edges(log, rows) for kind, rows in kinds.items()}
    edges = {kind: own.pop("edge_index") for kind, own in columns.items()}
    graph = assemble(edges, log.num_users, log.num_items, catalogue)
    for kind, own in columns.items():
        graph["user", kind, "item"].update(own | ({"kind": kind} if log.kinds else {}))
    for role, (table, ids) in catalogue.tables.items():
        graph[role].ids = np.array(ids.ids)
        if table is not None:
            graph["attribute"].ids = np.array(catalogue.nodes[1])
            graph[role].update({"x": x} if (x := _numbers(table, ids)).shape[1] else {})
    return graph


def _edges(log: Log, rows: Any) -> dict[str, Any]:
    """The columns of one edge for each pair among ``rows``."""
    keys, times = log.pair_keys()[rows], None if log.times is None else log.times[rows]
    by_time = None if times is None or is_sorted(times) else stable_order(times)
    order, starts = sort_runs(keys if by_time is None else keys[by_time])
    order = order if by_time is None else by_time[order]  # by pair, and then by time
    first = np.ones(len(order), dtype=bool)
    first[order[~starts]] = False
    ends = log.user_numbers[rows], log.item_numbers[rows]
    edges: dict[str, Any] = {
        "edge_index": torch.from_numpy(np.stack(ends if first.all() else select(first, *ends)))
    }
    if times is not None:
        edges["time"] = _ticks(*select(first, times))
        edges["time_dtype"] = str(log.take([]).to_frame()["time"].dtype)
    if log._signals is not None:
        edges |= _pair_signals(log._signals.take(rows).take(order), starts, order[starts].argsort())
    return edges


def _pair_signals(signals: Signals, starts: np.ndarray, places: np.ndarray) -> dict[str, Tensor]:
    """The total weight and the last liking of the runs of rows at these ``places``."""
    found = {}
    if signals.weights is not None:
        found["edge_weight"] = np.bincount(starts.cumsum() - 1, signals.weights).astype(np.float32)
    if signals.liked is not None:
        found["liked"] = signals.liked[np.roll(starts, -1)]
    return {name: torch.from_numpy(values[places]) for name, values in found.items()}


def _numbers(table: Attributes, ids: Vocabulary) -> Tensor:
    """The numbers and vectors of ``ids``, side by side. A missing one is its column's mean."""
    rows, parts = table.ids.numbers(ids), [np.zeros((len(ids), 0), np.float32)]
    for column in table.columns.values():
        values = column.values[:, None] if column.type == "number" else column.vectors
        if values is not None and len(values):
            filled = np.tile(values.mean(0), (len(table.ids) + 1, 1))
            filled[column.owners] = values
            parts.append(filled[rows])
    return torch.from_numpy(np.hstack(parts, dtype=np.float32))


def to_frames(graph: HeteroData) -> tuple[pd.DataFrame, list[tuple[str, pd.DataFrame]]]:
    """The interactions of ``graph``, and tables of the attributes of each role."""
    if not isinstance(graph, HeteroData):
        raise TypeError(f"the graph must be a HeteroData, not {type(graph).__name__}")
    kinds = [kind for kind in graph.edge_types if (kind[0], kind[2]) == ("user", "item")]
    if not kinds:
        raise ValueError(
            f'the graph needs an edge type from "user" to "item" nodes, and has '
            f"{graph.edge_types}: rename its nodes"
        )
    named = len(kinds) > 1 or "kind" in graph[kinds[0]]
    parts = [_rows(graph, kind).assign(**{"kind": kind[1]} if named else {}) for kind in kinds]
    has = [(role, "has", "attribute") for role in ROLES]
    described = [kind for kind in has if kind in graph.edge_types and graph[kind].num_edges]
    tables = [(kind[0], _edge_frame(graph, kind)) for kind in described]
    tables += [(role, _features(graph, role)) for role in ROLES if _has_features(graph, role)]
    return pd.concat(parts, ignore_index=True), tables


def _has_features(graph: HeteroData, role: str) -> bool:
    """Whole numbers in ``x`` are most often the nodes' rows in a table of embeddings."""
    x = graph[role].get("x") if role in graph.node_types else None
    return isinstance(x, Tensor) and x.is_floating_point() and x.numel() > 0


def _features(graph: HeteroData, role: str) -> pd.DataFrame:
    x = _array(graph[role].x.to_dense().float()).reshape(len(graph[role].x), -1)
    return pd.DataFrame({role: _ids(graph, role, np.arange(len(x))), "x": list(x)})


def _rows(graph: HeteroData, kind: tuple[str, str, str]) -> pd.DataFrame:
    edges, frame = graph[kind], _edge_frame(graph, kind)
    for column, name in (("time", "time"), ("weight", "edge_weight"), ("liked", "liked")):
        if name in edges:
            frame[column] = _array(edges[name])
    return frame.astype({"time": edges.time_dtype} if {"time", "time_dtype"} <= {*edges} else {})


def to_temporal(log: Log) -> TemporalData:
    """See :meth:`Interactions.to_temporal`."""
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
    return pd.DataFrame({node: _ids(graph, node, numbers) for node, numbers in ends})


def _ids(graph: HeteroData, node: str, numbers: np.ndarray) -> np.ndarray:
    named = node in graph.node_types and "ids" in graph[node]
    return _array(graph[node].ids)[numbers] if named else numbers


def _array(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
