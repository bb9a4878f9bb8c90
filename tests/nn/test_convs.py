"""Both paths of every layer against its formula on a dense matrix."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric import EdgeIndex
from torch_geometric.nn import LGConv
from torch_geometric.utils import to_torch_csr_tensor

from graphrec import nn, ops

NODES, DIM = 40, 6
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def leaky(x):
    return F.leaky_relu(x, 0.2)


def affine(layer, x):
    return F.linear(x, layer.weight, layer.bias)


def row_mean(a):
    return a / a.sum(1, keepdim=True).clamp(min=1)


def attentive(conv, x, a):
    pairs = torch.cat([x[:, None].expand(-1, NODES, -1), x[None].expand(NODES, -1, -1)], dim=-1)
    logits = leaky(affine(conv.logit, leaky(affine(conv.hidden, pairs)))).squeeze(-1)
    attention = logits.masked_fill(a + torch.eye(NODES).to(a) == 0, -torch.inf).softmax(1)
    return leaky(affine(conv.transform, attention @ x))


def light(conv, x, a):
    scale = torch.where(a.sum(1) > 0, a.sum(1) ** -0.5, 0)
    return scale[:, None] * a * scale @ x


def ngcf(conv, x, a):
    mean = row_mean(a + torch.eye(NODES).to(a)) @ x
    return leaky(affine(conv.transform, mean)) + leaky(affine(conv.interact, mean * x))


def gcmc(conv, x, a):
    return affine(conv.output, leaky(affine(conv.transform, row_mean(a) @ x)))


def gcmc_symmetric(conv, x, a):
    return affine(conv.output, leaky(affine(conv.transform, light(conv, x, a))))


def pinsage(conv, x, a):
    pooled = row_mean(a) @ affine(conv.neighbour, x).relu()
    return F.normalize(affine(conv.combine, torch.cat([x, pooled], dim=1)).relu())


LAYERS = {
    attentive: lambda: nn.AttentiveConv(DIM, 5, 7, edge_dropout=0.5),
    light: lambda: nn.LightConv(noise=0.1),
    ngcf: lambda: nn.NGCFConv(DIM, 5),
    gcmc: lambda: nn.GCMCConv(DIM, 5),
    gcmc_symmetric: lambda: nn.GCMCConv(DIM, 5, symmetric=True),
    pinsage: lambda: nn.PinSageConv(DIM, 15),
}
FORMS = {
    "edge_index": lambda edges: edges,
    "EdgeIndex": lambda edges: EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col")[0],
    "csr": lambda edges: to_torch_csr_tensor(edges.flip(0), size=(NODES, NODES)),
}


@pytest.fixture
def matrix():
    """Directed, so that a transposed layer fails. Node 0 is a hub; the last two are isolated."""
    torch.manual_seed(0)
    a = (torch.rand(NODES, NODES) < 0.1).float()
    a[0] = a[:, 0] = 1
    a[-2:] = a[:, -2:] = 0
    return a.fill_diagonal_(0)


def edges_of(matrix):
    edges = matrix.nonzero().T.flip(0)
    return edges[:, torch.randperm(edges.shape[1])]


def layer(formula):
    conv = LAYERS[formula]().eval()
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return conv


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("formula", LAYERS, ids=lambda formula: formula.__name__)
def test_values_and_gradients_follow_the_formula(formula, form, device, matrix):
    conv, fused_calls = layer(formula).to(device), []
    conv.register_message_and_aggregate_forward_hook(lambda *_: fused_calls.append(1))
    x = torch.randn(NODES, DIM, device=device, requires_grad=True)
    actual = conv(x, FORMS[form](edges_of(matrix).to(device)))
    expected = formula(conv, x, matrix.to(device))
    assert bool(fused_calls) == (form != "edge_index")
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    inputs, direction = [x, *conv.parameters()], torch.randn_like(expected)
    gradients = [torch.autograd.grad(out, inputs, direction) for out in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("formula", LAYERS, ids=lambda formula: formula.__name__)
def test_a_selection_gives_the_rows_of_the_whole(formula, matrix):
    conv, x, nodes = layer(formula), torch.randn(NODES, DIM), torch.tensor([39, 0, 17])
    block = nn.Block.from_edges(*edges_of(matrix), NODES).select(nodes)
    expected = formula(conv, x, matrix)[nodes]
    torch.testing.assert_close(conv(x, block), expected, rtol=1e-4, atol=1e-5)
    with ops.plain():
        torch.testing.assert_close(conv(x, block), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("formula", [attentive, ngcf, pinsage], ids=lambda f: f.__name__)
def test_a_weight_of_two_is_a_repeated_edge(formula):
    conv, x = layer(formula), torch.randn(3, DIM)
    repeated = nn.Block.from_edges(torch.tensor([1, 1, 2]), torch.tensor([0, 0, 0]), 3)
    single = nn.Block.from_edges(torch.tensor([1, 2]), torch.tensor([0, 0]), 3)
    weighted = nn.Block(single.adjacency, repeated.degree, torch.tensor([2.0, 1.0]))
    torch.testing.assert_close(conv(x, weighted), conv(x, repeated))


def test_light_conv_equals_pygs(matrix):
    x, edges = torch.randn(NODES, DIM), edges_of(matrix.maximum(matrix.T))
    torch.testing.assert_close(nn.LightConv()(x, edges), LGConv()(x, edges))


def test_noise_has_the_set_length_and_keeps_signs(matrix):
    x, edges, conv = torch.randn(NODES, DIM), edges_of(matrix), nn.LightConv(noise=0.2)
    noisy, clean = conv(x, edges)[:-2], conv.eval()(x, edges)[:-2]
    torch.testing.assert_close((noisy - clean).norm(dim=1), torch.full((NODES - 2,), 0.2))
    assert (noisy.abs() >= clean.abs()).all()


def test_loops_in_the_graph_count_once(matrix):
    conv, x = layer(attentive), torch.randn(NODES, DIM)
    looped = edges_of(matrix + torch.eye(NODES))
    torch.testing.assert_close(conv(x, looped), attentive(conv, x, matrix))


def test_edge_dropout_keeps_self_loops(matrix):
    conv, x = nn.AttentiveConv(DIM, DIM, edge_dropout=1 - 1e-9), torch.randn(NODES, DIM)
    block = nn.Block.from_edges(*edges_of(matrix), NODES)
    torch.testing.assert_close(conv(x, block), leaky(affine(conv.transform, x)))


def test_node_numbers_out_of_range_are_refused():
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.LightConv()(torch.ones(3, 2), torch.tensor([[0, 3], [1, 0]]))


def test_the_edge_index_path_uses_torch_scatter_where_it_is_installed(matrix, monkeypatch):
    torch_scatter = pytest.importorskip("torch_scatter")
    calls, segment_csr = [], torch_scatter.segment_csr
    monkeypatch.setattr(
        torch_scatter, "segment_csr", lambda *a, **k: calls.append(1) or segment_csr(*a, **k)
    )
    conv, x = layer(attentive), torch.randn(NODES, DIM)
    torch.testing.assert_close(conv(x, edges_of(matrix)), attentive(conv, x, matrix))
    assert calls


@pytest.mark.parametrize("form", ["edge_index", "EdgeIndex"])
def test_a_layer_typed_at_a_prompt_has_both_paths(form, matrix):
    # Such a class has no source for PyG to read.
    def convolve(self, x, block):
        return self.gather(x, block, block.mean_weights)

    conv, x = type("Typed", (nn.Conv,), {"convolve": convolve})(), torch.randn(NODES, DIM)
    torch.testing.assert_close(conv(x, FORMS[form](edges_of(matrix))), row_mean(matrix) @ x)


def test_the_residual_path_adds_the_input(matrix):
    conv, x = nn.AttentiveConv(DIM, DIM, residual=True), torch.randn(NODES, DIM)
    torch.testing.assert_close(conv(x, edges_of(matrix)), x + attentive(conv, x, matrix))


@pytest.mark.parametrize("fused", [False, True])
def test_attention_adds_a_term_for_each_edges_features(matrix, fused):
    conv, x = nn.AttentiveConv(DIM, 5, 7, edge_dim=3), torch.randn(NODES, DIM)
    conv.edge.data.normal_()
    features, targets, sources = torch.randn(NODES, NODES, 3), *matrix.nonzero().T
    edges = torch.stack([sources, targets])
    graph = EdgeIndex(edges, sort_order="col") if fused else edges
    found = conv(x, graph, edge_attr=features[targets, sources])

    pairs = torch.cat([x[:, None].expand(-1, NODES, -1), x[None].expand(NODES, -1, -1)], dim=-1)
    logits = leaky(affine(conv.logit, leaky(affine(conv.hidden, pairs)))).squeeze(-1)
    logits = logits + (features @ conv.edge) * (1 - torch.eye(NODES))
    expected = logits.masked_fill(matrix + torch.eye(NODES) == 0, -torch.inf).softmax(1) @ x
    torch.testing.assert_close(found, leaky(affine(conv.transform, expected)))
