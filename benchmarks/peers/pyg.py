"""Training steps in plain PyTorch Geometric. Each has a whole form and trimmed ones."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import LightGCN, MessagePassing
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, softmax, sort_edge_index, to_torch_csr_tensor

from benchmarks import timing
from benchmarks.peers import trimming

BATCH, SLOPE = 2048, 0.2

#: The loss of users, positives and negatives, by its form.
Losses = dict[str, Callable[..., Tensor]]


class Graph:
    """The training edges, with items numbered after users."""

    def __init__(self, rows: str, device: str = "cpu") -> None:
        data, self.device = np.load(rows), device
        self.num_users = int(data["user"].max()) + 1
        self.num_nodes = self.num_users + int(data["item"].max()) + 1
        pairs = np.stack([data["user"], data["item"] + self.num_users])[:, data["part"] == 0]
        self.pairs = torch.tensor(pairs, device=device)
        self.edge_index = torch.cat([self.pairs, self.pairs.flip(0)], dim=1)

    def batch(self) -> tuple[Tensor, ...]:
        """Users, positives and negatives. Negatives are not even checked."""
        chosen = torch.randint(self.pairs.shape[1], (BATCH,), device=self.device)
        negatives = torch.randint(self.num_users, self.num_nodes, (BATCH,), device=self.device)
        return *self.pairs[:, chosen], negatives


class Attentive(MessagePassing):
    """The attentive layer, with W₁ applied to each node and not to each edge."""

    def __init__(self, dim: int) -> None:
        super().__init__(aggr="add")
        self.hidden, self.logit = nn.Linear(2 * dim, dim), nn.Linear(dim, 1)
        self.transform = nn.Linear(dim, dim, bias=False)

    def ends(self, x: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        of_target, of_source = self.hidden.weight.chunk(2, dim=1)
        return F.linear(targets, of_target, self.hidden.bias), F.linear(x, of_source)

    def forward(self, x: Tensor, targets: Tensor, edge_index: Tensor) -> Tensor:
        p, q = self.ends(x, targets)
        total = self.propagate(edge_index, x=(x, None), pq=(q, p), size=(len(x), len(targets)))
        return F.leaky_relu(self.transform(total), SLOPE)

    def message(self, x_j, pq_i, pq_j, index, size_i):
        return self.attention(pq_i, pq_j, index, size_i) * x_j

    def attention(self, p: Tensor, q: Tensor, index: Tensor, size: int) -> Tensor:
        logits = self.logit(F.leaky_relu(p + q, SLOPE, inplace=True)).float()
        return softmax(F.leaky_relu(logits, SLOPE), index, num_nodes=size)

    def bagged(self, x: Tensor, targets: Tensor, edge_index: Tensor) -> Tensor:
        """The same on sorted edges, summed by a call that holds no message for each edge."""
        (p, q), (sources, index) = self.ends(x, targets), edge_index
        ends = p.index_select(0, index), q.index_select(0, sources)
        shares = self.attention(*ends, index, len(targets))[:, 0]
        starts = torch.searchsorted(index, torch.arange(len(targets), device=x.device))
        total = F.embedding_bag(sources, x, starts, mode="sum", per_sample_weights=shares)
        return F.leaky_relu(self.transform(total), SLOPE)


def _attentive(graph: Graph) -> tuple[nn.Module, Losses]:
    """The two-task model under BPR, 256 wide with attention 256."""
    edges, _ = add_self_loops(graph.edge_index, num_nodes=graph.num_nodes)
    edges = sort_edge_index(edges, sort_by_row=False)
    table, layer = nn.Embedding(graph.num_nodes, 256), Attentive(256)
    nn.init.xavier_uniform_(table.weight)

    def bpr(*tasks: Iterable[Tensor]) -> Tensor:
        return sum(F.softplus((u * (j - i)).sum(1)).mean() for u, i, j in tasks) / 2

    def whole(*batch: Tensor) -> Tensor:
        x, nodes = F.dropout(table.weight, 0.1, table.training), torch.stack(batch)
        return bpr(x[nodes], layer(x, x, edges)[nodes])

    def trimmed(convolve: Callable[..., Tensor], *batch: Tensor) -> Tensor:
        x, (nodes, deal) = F.dropout(table.weight, 0.1, table.training), trimming.distinct(*batch)
        places = nodes.new_full((graph.num_nodes,), -1)
        places[nodes] = torch.arange(len(nodes), device=graph.device)
        ends, own = places[edges[1]], x.index_select(0, nodes)
        kept = (ends >= 0).nonzero()[:, 0]
        return bpr(deal(own), deal(convolve(x, own, torch.stack([edges[0, kept], ends[kept]]))))

    cut = {"trimmed": partial(trimmed, layer), "bagged": partial(trimmed, layer.bagged)}
    return nn.ModuleList([table, layer]).to(graph.device), {"whole": whole} | cut


def _lightgcn(graph: Graph) -> tuple[nn.Module, Losses]:
    """PyG's LightGCN, 64 wide with 3 layers, on a CSR matrix that is normalised once."""
    edges, weights = gcn_norm(graph.edge_index, num_nodes=graph.num_nodes, add_self_loops=False)
    matrix = to_torch_csr_tensor(edges, weights, size=graph.num_nodes)
    neighbours = trimming.Neighbours(edges, weights, graph.num_nodes)
    model = LightGCN(graph.num_nodes, 64, 3, normalize=False)

    def whole(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        labels = torch.stack([users.repeat(2), torch.cat([positives, negatives])])
        return model.recommendation_loss(*model(matrix, labels).chunk(2), node_id=labels.unique())

    def trimmed(*batch: Tensor) -> Tensor:
        nodes, deal = trimming.distinct(*batch)
        u, i, j = deal(neighbours.light(model.embedding.weight, 3, nodes))
        return model.recommendation_loss((u * i).sum(1), (u * j).sum(1), node_id=nodes)

    return model, {"whole": whole, "trimmed": trimmed}


MODELS = {"AttentiveGCN": _attentive, "LightGCN": _lightgcn}


def step(
    rows: str, model: str, form: str, runs: int, device: str = "cpu", bfloat16: bool = False
) -> dict[str, Any]:
    """A step of fused Adam, with a batch of 2,048."""
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # TF32, like ours
    graph = Graph(rows, device)
    module, losses = MODELS[model](graph)
    adam = torch.optim.Adam(module.parameters(), fused=True)

    def once(_: int) -> None:
        adam.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            loss = losses[form](*graph.batch())
        loss.backward()
        adam.step()

    result = timing.steps(once, count(), runs, device)
    epoch = math.ceil(graph.pairs.shape[1] / BATCH)
    return result | {"gib": timing.peak_gib(device), "steps_per_epoch": epoch}


def disagreement(rows: str, model: str) -> float:
    """How far the forms differ on one batch."""
    graph = Graph(rows)
    (module, losses), batch = MODELS[model](graph), graph.batch()
    return trimming.disagreement(module, *(partial(loss, *batch) for loss in losses.values()))
