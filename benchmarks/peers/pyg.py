"""Training steps in plain PyTorch Geometric. This needs nothing else but NumPy."""

import math
from collections.abc import Callable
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

BATCH, SLOPE = 2048, 0.2


class Graph:
    """The training edges, with items numbered after users."""

    def __init__(self, rows: str, device: str = "cpu") -> None:
        data, self.device = np.load(rows), device
        self.num_users = int(data["user"].max()) + 1
        self.num_nodes = self.num_users + int(data["item"].max()) + 1
        pairs = np.stack([data["user"], data["item"] + self.num_users])[:, data["part"] == 0]
        self.pairs = torch.tensor(pairs, device=device)
        self.edge_index = torch.cat([self.pairs, self.pairs.flip(0)], dim=1)

    def train(self, model: nn.Module, loss: Callable[..., Tensor], runs: int) -> dict[str, Any]:
        """Time Adam on ``loss(users, positives, negatives)``. Negatives are not even checked."""
        adam = torch.optim.Adam(model.parameters(), fused=True)

        def step(_: int) -> None:
            chosen = torch.randint(self.pairs.shape[1], (BATCH,), device=self.device)
            negatives = torch.randint(self.num_users, self.num_nodes, (BATCH,), device=self.device)
            adam.zero_grad()
            loss(*self.pairs[:, chosen], negatives).backward()
            adam.step()

        result = timing.steps(step, count(), runs, self.device)
        epoch = math.ceil(self.pairs.shape[1] / BATCH)
        return result | {"gib": timing.peak_gib(self.device), "steps_per_epoch": epoch}


class Attentive(MessagePassing):
    """The attentive layer, with W₁ applied to each edge as the formula reads, or to each node."""

    def __init__(self, dim: int, per_node: bool) -> None:
        super().__init__(aggr="add")
        self.per_node = per_node
        self.hidden, self.logit = nn.Linear(2 * dim, dim), nn.Linear(dim, 1)
        self.transform = nn.Linear(dim, dim, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        p = q = None
        if self.per_node:
            of_target, of_source = self.hidden.weight.chunk(2, dim=1)
            p, q = F.linear(x, of_target, self.hidden.bias), F.linear(x, of_source)
        target = None if self.per_node else x
        total = self.propagate(edge_index, x=x, target=target, p=p, q=q)
        return F.leaky_relu(self.transform(total), SLOPE)

    def message(self, x_j, target_i, p_i, q_j, index, size_i):
        hidden = p_i + q_j if self.per_node else self.hidden(torch.cat([target_i, x_j], dim=-1))
        logits = F.leaky_relu(self.logit(F.leaky_relu(hidden, SLOPE, inplace=True)), SLOPE)
        return softmax(logits, index, num_nodes=size_i) * x_j


def attentive(rows: str, per_node: bool, runs: int, device: str = "cpu") -> dict[str, Any]:
    """A BPR step of the two-task model, 256 wide with attention 256."""
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # TF32, like ours
    graph = Graph(rows, device)
    edges, _ = add_self_loops(graph.edge_index, num_nodes=graph.num_nodes)
    edges = sort_edge_index(edges, sort_by_row=False)
    table, layer = nn.Embedding(graph.num_nodes, 256), Attentive(256, per_node)
    nn.init.xavier_uniform_(table.weight)

    def loss(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        first = F.dropout(table.weight, 0.1)
        nodes = torch.stack([users, positives, negatives])
        triples = (x[nodes] for x in (first, layer(first, edges)))
        return sum(F.softplus((u * (j - i)).sum(1)).mean() for u, i, j in triples) / 2

    return graph.train(nn.ModuleList([table, layer]).to(device), loss, runs)


def lightgcn(rows: str, runs: int) -> dict[str, Any]:
    """A step of PyG's LightGCN, 64 wide with 3 layers, on a CSR matrix that is normalised once."""
    graph = Graph(rows)
    edges, weights = gcn_norm(graph.edge_index, num_nodes=graph.num_nodes, add_self_loops=False)
    matrix = to_torch_csr_tensor(edges, weights, size=graph.num_nodes)
    model = LightGCN(graph.num_nodes, 64, 3, normalize=False)

    def loss(users: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
        labels = torch.stack([users.repeat(2), torch.cat([positives, negatives])])
        return model.recommendation_loss(*model(matrix, labels).chunk(2), node_id=labels.unique())

    return graph.train(model, loss, runs)
