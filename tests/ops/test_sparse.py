"""The graph operations of every backend against formulas on dense matrices."""

import pytest
import torch
import torch.nn.functional as F

from graphrec import ops
from graphrec.ops import Adjacency

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Which sources each row has. The first has isolated nodes, a hub and a row of exactly one chunk.
generator = torch.Generator().manual_seed(0)
MIXED = torch.zeros(7, 600, dtype=torch.bool)
MIXED[1, :590], MIXED[2, 3], MIXED[4, :256] = True, True, True
MIXED[5, :40] = torch.rand(40, generator=generator) < 0.5
MASKS = {
    "hub row": MIXED,
    "small": torch.rand(9, 6, generator=generator) < 0.4,
    "no edges": torch.zeros(3, 2, dtype=torch.bool),
    "no rows": torch.zeros(0, 2, dtype=torch.bool),
}
CASES = [
    ("hub row", 3),
    ("small", 1),
    ("small", 64),
    ("small", 150),
    ("no edges", 4),
    ("no rows", 4),
]


def graph_of(mask, device="cpu"):
    ptr = F.pad(mask.sum(1).cumsum(0), (1, 0))
    return Adjacency(ptr.to(device), mask.nonzero()[:, 1].to(device), mask.shape[1])


def dense(mask, values, fill=0.0):
    return torch.full(mask.shape, fill, dtype=values.dtype).masked_scatter(mask, values)


@pytest.mark.parametrize(("name", "width"), CASES)
def test_weighted_sum(matches, device, name, width):
    mask = MASKS[name]
    graph = graph_of(mask, device)
    weight = torch.randn(len(graph.col)) * (torch.rand(len(graph.col)) < 0.6)
    x = torch.randn(width, mask.shape[1]).T
    matches(lambda w, x: ops.weighted_sum(graph, w, x), lambda w, x: dense(mask, w) @ x, weight, x)


def test_weighted_sum_follows_a_change_of_constant_weights(matches, device):
    mask = MASKS["small"]
    graph = graph_of(mask, device)
    weight = torch.randn(len(graph.col), device=device)
    for _ in range(2):
        matches(
            lambda x: ops.weighted_sum(graph, weight, x),
            lambda x: dense(mask, weight.cpu().double()) @ x,
            torch.randn(mask.shape[1], 5),
        )
        weight.normal_()


@pytest.mark.parametrize(("name", "width"), CASES)
def test_edge_score(matches, device, name, width):
    mask = MASKS[name]
    graph = graph_of(mask, device)
    matches(
        lambda p, q, w: ops.edge_score(graph, p, q, w, 0.2),
        lambda p, q, w: (F.leaky_relu(p[:, None] + q[None], 0.2) @ w)[mask],
        torch.randn(mask.shape[0], width),
        torch.randn(mask.shape[1], width),
        torch.randn(width),
    )


@pytest.mark.parametrize(("name", "width"), CASES)
def test_edge_dot(matches, device, name, width):
    mask = MASKS[name]
    graph = graph_of(mask, device)
    ends = (torch.randn(count, width) for count in mask.shape)
    matches(lambda p, q: ops.edge_dot(graph, p, q), lambda p, q: (p @ q.T)[mask], *ends)


@pytest.mark.parametrize("name", MASKS)
def test_row_softmax(matches, device, name):
    mask = MASKS[name]
    graph = graph_of(mask, device)
    matches(
        lambda logits: ops.row_softmax(graph, logits),
        lambda logits: dense(mask, logits, -1e9).softmax(1)[mask],
        3 * torch.randn(len(graph.col)) + 500,
    )


def test_row_softmax_gives_nothing_to_dropped_edges(device):
    graph = graph_of(torch.ones(2, 3, dtype=torch.bool), device)
    logits = torch.tensor([0.0, -torch.inf, 0.0] + [-torch.inf] * 3, device=device)
    shares = ops.row_softmax(graph, logits.requires_grad_())
    shares[0].backward()
    assert shares.tolist() == pytest.approx([0.5, 0, 0.5, 0, 0, 0], abs=0, rel=1e-6)
    assert logits.grad.tolist() == pytest.approx([0.25, 0, -0.25, 0, 0, 0], abs=0, rel=1e-6)


def test_a_long_row_with_dropped_stretches(matches, device):
    mask = torch.ones(1, 100_000 if device == "cuda" else 8_500, dtype=torch.bool)
    graph = graph_of(mask, device)
    logits = torch.linspace(0, 9, mask.shape[1])
    logits[200:900] = -torch.inf
    matches(lambda x: ops.row_softmax(graph, x), lambda x: x.softmax(0), logits)


@pytest.mark.parametrize("device", ["numba", pytest.param("cuda", marks=needs_cuda)], indirect=True)
@pytest.mark.parametrize("shape", [(2, 100_000), (100_000, 2)])
def test_attention_at_a_hub(matches, device, shape):
    graph = graph_of(torch.ones(shape, dtype=torch.bool), device)
    matches(
        lambda p, q, w: ops.weighted_sum(
            graph, ops.row_softmax(graph, ops.edge_score(graph, p, q, w, 0.2)), q
        ),
        lambda p, q, w: (F.leaky_relu(p[:, None] + q[None], 0.2) @ w).softmax(1) @ q,
        torch.randn(shape[0], 5),
        torch.randn(shape[1], 5),
        torch.randn(5),
        tolerance=1e-3,
    )


def test_wrong_shapes_are_refused():
    graph = graph_of(MASKS["small"])
    edges = torch.ones(len(graph.col))
    with pytest.raises(ValueError, match=r"x must have shape \[6, 2\]"):
        ops.weighted_sum(graph, edges, torch.ones(5, 2))
    with pytest.raises(ValueError, match="q must have shape"):
        ops.edge_score(graph, torch.ones(9, 2), torch.ones(6, 3), torch.ones(2), 0.2)
    with pytest.raises(ValueError, match="logits must have shape"):
        ops.row_softmax(graph, edges[1:])
    with pytest.raises(ValueError, match="from 0 to 1"):
        Adjacency(torch.tensor([0, 1]), torch.tensor([2]), 2)
    with pytest.raises(ValueError, match="ptr must rise"):
        Adjacency(torch.tensor([0, 3]), torch.tensor([1]), 2)


@pytest.mark.parametrize("name", MASKS)
def test_transposed(device, name):
    mask = MASKS[name]
    graph = graph_of(mask, device)
    (found, order), expected = graph.transposed, graph_of(mask.T, device)
    assert found.ptr.equal(expected.ptr) and found.col.equal(expected.col)
    assert graph.col[order].equal(found.row) and graph.row[order].equal(found.col)


def test_select(device):
    rows = torch.tensor([5, 0, 2, 5])
    graph, expected = graph_of(MIXED, device), graph_of(MIXED[rows], device)
    found, edges = graph.select(rows.to(device))
    assert found.ptr.equal(expected.ptr) and found.col.equal(expected.col)
    assert graph.row[edges].equal(rows.to(device)[found.row])
