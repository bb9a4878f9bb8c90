"""Running PyG's heterogeneous layers, which take a dictionary of node types and one of edges."""

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv
from torch_geometric.transforms import ToUndirected

from graphrec.data.feedback import Sizes
from graphrec.data.graphs import ANY

Edges = dict[tuple[str, str, str], Tensor]


def is_typed(conv: nn.Module) -> bool:
    """Whether ``conv`` is a ``HeteroConv``, holds one, or was made by ``to_hetero``."""
    return any(isinstance(part, HeteroConv | torch.fx.GraphModule) for part in conv.modules())


def edges_of(graph: HeteroData) -> Edges:
    """Each type's edges, and their reverses under the names that ``ToUndirected`` gives them."""
    return ToUndirected()(graph).edge_index_dict


def smallest(sizes: Sizes) -> Edges:
    """One edge of each of those types, between the first nodes."""
    forward = [("user", kind, "item") for kind in sizes.kinds or [ANY]]
    described = {"item": sizes.item_features, "user": sizes.user_features}
    forward += [(role, "has", "attribute") for role, width in described.items() if width]
    back = [(target, f"rev_{name}", source) for source, name, target in forward]
    return {kind: torch.zeros(2, 1, dtype=torch.long) for kind in forward + back}


def require_types(conv: nn.Module, edges: Edges) -> None:
    """Raise if ``conv`` has a layer for an edge type that the graph lacks, which would be idle."""
    layers = [part.convs for part in conv.modules() if isinstance(part, HeteroConv)]
    wanted = [kind for layer in layers for kind in layer.keys()]  # noqa: SIM118
    if strange := [kind for kind in wanted if tuple(kind) not in edges]:
        raise ValueError(f"the graph has no edge type {strange[0]}: its types are {list(edges)}")


def convolve(conv: nn.Module, nodes: dict[str, Tensor], edges: Edges) -> dict[str, Tensor]:
    """The next level. A type of node that ``conv`` sends nothing to stays as it is."""
    return nodes | {kind: x for kind, x in conv(nodes, edges).items() if x is not None}
