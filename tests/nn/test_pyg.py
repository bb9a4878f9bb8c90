"""The layers inside PyG's own machinery. ``test_convs.py`` holds the plain call to its formula."""

import copy

import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.explain import DummyExplainer, Explainer, GNNExplainer
from torch_geometric.utils import to_torch_csr_tensor

import graphrec as gr
from graphrec import nn

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

USERS, ITEMS, DIM = 7, 9, 4
LAYERS = {
    "attentive": lambda width=DIM: nn.AttentiveConv(width, 5, 3),
    "light": lambda width=DIM: nn.LightConv(),
    "ngcf": lambda width=DIM: nn.NGCFConv(width, 5, dropout=0),
    "gcmc": lambda width=DIM: nn.GCMCConv(width, 5, dropout=0, symmetric=True),
    "pinsage": lambda width=DIM: nn.PinSageConv(width, 12),
}
each_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
both_paths = pytest.mark.parametrize("fused", [False, True], ids=["message", "fused"])


@pytest.fixture
def pairs():
    """From users to items, in no order. The last item has no edge."""
    torch.manual_seed(0)
    edges = (torch.rand(USERS, ITEMS - 1) < 0.4).nonzero().T
    return edges[:, torch.randperm(edges.shape[1])]


def undirected(pairs):
    edges = pairs + torch.tensor([[0], [USERS]])
    return torch.cat([edges, edges.flip(0)], dim=1)


def called(conv, x, edges, weight=None, fused=False, **more):
    if fused:
        edges, order = EdgeIndex(edges).sort_by("col")
        weight = None if weight is None else weight[order]
    return conv(x, edges, weight, **more)


@each_layer
@both_paths
def test_a_bipartite_call_is_the_items_half_of_the_whole_graph(make, fused, pairs):
    conv, x, weight = make(), torch.randn(USERS + ITEMS, DIM), torch.rand(pairs.shape[1])
    expected = conv(x, undirected(pairs), weight.repeat(2))[USERS:]
    torch.testing.assert_close(called(conv, (x[:USERS], x[USERS:]), pairs, weight, fused), expected)
    matrix = to_torch_csr_tensor(pairs.flip(0), weight, (ITEMS, USERS))
    torch.testing.assert_close(conv((x[:USERS], x[USERS:]), matrix), expected)


@each_layer
def test_targets_that_are_left_out_are_zeros(make, pairs):
    conv, users = make(), torch.randn(USERS, DIM)
    expected = conv((users, torch.zeros(ITEMS, DIM)), pairs)
    torch.testing.assert_close(conv((users, None), pairs, size=(USERS, ITEMS)), expected)


@pytest.mark.parametrize("widths", [(DIM, 6), (-1, -1), -1])
def test_targets_of_another_width_are_mapped_to_that_of_the_sources(widths, pairs):
    conv, users, items = nn.NGCFConv(widths, 5, 0), torch.randn(USERS, DIM), torch.randn(ITEMS, 6)
    found, plain = conv((users, items), pairs), LAYERS["ngcf"]()
    plain.load_state_dict(conv.state_dict(), strict=False)
    torch.testing.assert_close(found, plain((users, items @ conv.align.weight.T), pairs))
    with pytest.raises(ValueError, match=r"in_channels=\(4, 6\)"):
        plain((users, items), pairs)


@each_layer
@both_paths
def test_a_weight_is_a_count_of_edges(make, fused, pairs):
    conv, x, edges = make(), torch.randn(USERS + ITEMS, DIM), undirected(pairs)
    counts = torch.randint(3, (edges.shape[1],))
    weight = counts.float().requires_grad_()
    found = called(conv, x, edges, weight, fused)
    torch.testing.assert_close(found, conv(x, edges.repeat_interleave(counts, dim=1)))
    assert torch.autograd.grad(found.sum(), weight)[0].isfinite().all()


@each_layer
def test_weights_get_their_gradient(make, pairs):
    conv, x, edges = make(), torch.randn(USERS + ITEMS, DIM), undirected(pairs)
    weight, exact = (
        (0.5 + torch.rand(edges.shape[1])).requires_grad_(),
        copy.deepcopy(conv).double(),
    )
    (found,) = torch.autograd.grad(called(conv, x, edges, weight, fused=True).sum(), weight)
    steps = 1e-6 * torch.eye(len(weight)).double()
    totals = [[exact(x.double(), edges, weight + s * t).sum() for t in steps] for s in (1, -1)]
    expected = (torch.stack(totals[0]) - torch.stack(totals[1])) / 2e-6
    torch.testing.assert_close(found.double(), expected, rtol=1e-3, atol=1e-4)


def test_weighted_light_conv_equals_pygs(pairs):
    x, weight = torch.randn(ITEMS, DIM), torch.rand(pairs.shape[1])
    torch.testing.assert_close(nn.LightConv()(x, pairs, weight), pyg.LGConv()(x, pairs, weight))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edge_weight": torch.ones(2, 3)}, "features go in edge_attr"),
        ({"edge_weight": -torch.ones(2)}, "none negative"),
        ({"edge_attr": torch.ones(3, 1)}, r"shape \[2, features\]"),
        ({"x": (torch.ones(3, 2), None)}, "pass size="),
        ({"x": (torch.ones(3, 2), torch.ones(1, 2))}, r"edge_index\[1\] .* from 0 to 0"),
        ({"edge_index": torch.zeros(3, 2, dtype=torch.long)}, r"\[2, edges\]"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    good = {"x": torch.ones(3, 2), "edge_index": torch.tensor([[0, 2], [1, 0]])}
    with pytest.raises(ValueError, match=message):
        nn.LightConv()(**good | arguments)


@each_layer
@both_paths
def test_a_lazy_layer_takes_its_width_from_the_input_or_from_a_state(make, fused, pairs):
    conv, x, edges = make(-1), torch.randn(USERS + ITEMS, DIM), undirected(pairs)
    loaded, sized = copy.deepcopy(conv), make()
    found = called(conv, x, edges, fused=fused)
    assert not any(map(torch.nn.parameter.is_lazy, conv.parameters()))
    loaded.load_state_dict(conv.state_dict())
    assert not sized.load_state_dict(conv.state_dict(), strict=False).missing_keys
    torch.testing.assert_close([loaded(x, edges), sized(x, edges)], [found, found])


def test_a_model_of_lazy_layers_trains_and_is_saved(tiny, tmp_path):
    model = gr.GraphModel([nn.AttentiveConv(-1, 6), nn.PinSageConv((-1, -1), 3)], dim=4)
    rec = gr.fit(model, tiny[0], epochs=2)
    rec.save(tmp_path)
    assert gr.load(tmp_path).recommend().equals(rec.recommend())


class Stack(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


@each_layer
@pytest.mark.parametrize("way", ["HeteroConv", "to_hetero"])
def test_each_edge_type_gets_a_layer(make, way, pairs):
    x = {"user": torch.randn(USERS, DIM), "item": torch.randn(ITEMS, 6)}
    edges = {("user", "had", "item"): pairs, ("item", "rev_had", "user"): pairs.flip(0)}
    if way == "HeteroConv":
        typed = pyg.HeteroConv({kind: make((-1, -1)) for kind in edges})
    else:
        typed = pyg.to_hetero(Stack(make((-1, -1))), (list(x), list(edges)))
    found = typed(x, edges)
    convs = [part for part in typed.modules() if isinstance(part, nn.Conv)]
    for conv, ((source, _, target), own) in zip(convs, edges.items(), strict=True):
        torch.testing.assert_close(found[target], conv((x[source], x[target]), own))


@each_layer
def test_a_layer_compiles_to_one_graph(make, pairs):
    conv, x, edges = make(), torch.randn(USERS + ITEMS, DIM, requires_grad=True), undirected(pairs)
    torch.compiler.reset()
    compiled = torch.compile(conv, fullgraph=True, backend="eager")
    results = [one(x, edges, torch.arange(edges.shape[1]) % 3.0) for one in (compiled, conv)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), x) for one in results))


def explainer(model, algorithm):
    task = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    return Explainer(model, algorithm, "model", task, edge_mask_type="object")


@each_layer
def test_a_mask_stops_its_own_edge_and_no_other(make, pairs):
    loops = torch.tensor([[2, 5], [2, 5]])
    edges = torch.cat([loops, undirected(pairs)], dim=1)
    conv, x = make(), torch.randn(USERS + ITEMS, DIM)
    masked, whole = explainer(Stack(conv), DummyExplainer()).get_masked_prediction, conv(x, edges)
    for edge in range(2, edges.shape[1]):
        mask = (torch.arange(edges.shape[1]) != edge).float()
        changed = ((masked(x, edges, edge_mask=mask) - whole).abs() > 1e-5).any(1)
        assert changed.nonzero().flatten().tolist() == [edges[1, edge]]


def test_gnn_explainer_finds_the_mask_that_it_finds_for_pygs_layer(pairs):
    x, edges, masks = torch.randn(USERS + ITEMS, DIM), undirected(pairs), []
    for conv in (nn.LightConv(), pyg.LGConv()):
        torch.manual_seed(0)
        masks.append(explainer(Stack(conv), GNNExplainer(epochs=5))(x, edges, index=3).edge_mask)
    torch.testing.assert_close(*masks)
    assert (masks[0] > 0).equal(edges[1] == 3)
