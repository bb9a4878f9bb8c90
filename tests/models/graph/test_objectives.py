"""The losses of graph models against their papers' formulas, written out densely."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.nn import SAGEConv

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.models.graph import objectives
from graphrec.models.graph.views import View, sampled_view
from graphrec.sampling import seeded


@pytest.fixture
def data(tiny):
    return Feedback.from_log(tiny[0])


def objective_of(model, data, loss, large=False, batch_size=16):
    torch.manual_seed(0)
    recipe = replace(model.recipe(data, loss, large), batch_size=batch_size)
    model.build(data.sizes)
    with torch.no_grad():
        model.start(data, recipe)
        model.table.normal_()
    return model.eval().objectives(data, recipe)[0]


def levels_of(model, data):
    """Every level, by the layers' ``message`` path on a plain ``edge_index``."""
    edges = torch.stack([data.seen.rows, data.seen.values + data.num_users])
    levels = [model.table]
    for conv in model.convs:
        levels.append(conv(levels[-1], torch.cat([edges, edges.flip(0)], dim=1)))
    return levels


def seen_matrix(data):
    matrix = torch.zeros(data.num_users, data.num_items)
    matrix[data.seen.rows, data.seen.values] = 1
    return matrix


def bpr(x, nodes):
    users, positives, negatives = x[nodes].chunk(3)
    return -F.logsigmoid((users * positives).sum(1) - (users * negatives).sum(1)).mean()


def assert_same_loss(actual, expected, model, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    gradients = [torch.autograd.grad(loss, model.table)[0] for loss in (actual, expected)]
    torch.testing.assert_close(gradients[0].to_dense(), gradients[1], rtol=0, atol=tolerance)


@pytest.mark.parametrize("batch_size", [16, 200])
def test_multi_task_bpr_is_the_mean_over_the_levels(data, batch_size):
    model = gr.AttentiveGCN(8, tasks=3)
    objective = objective_of(model, data, "bpr", batch_size=batch_size)
    assert objective.in_place == (batch_size == 200)
    batch = next(objective.batches(0))
    expected = sum(bpr(x, batch.nodes) for x in levels_of(model, data)) / 3
    assert_same_loss(objective.loss(batch), expected, model)


@pytest.mark.parametrize(
    ("model", "readout"),
    [
        (gr.NGCF(8, 2), lambda x: torch.cat([x[0], F.normalize(x[1]), F.normalize(x[2])], 1)),
        (gr.LightGCN(8, 2), lambda x: (x[0] + x[1] + x[2]) / 3),
        (gr.GCMC(8), lambda x: x[1]),
        (gr.GraphModel([SAGEConv(8, 3)], dim=8), lambda x: torch.cat(x, 1)),
    ],
    ids=["NGCF", "LightGCN", "GCMC", "stock"],
)
@pytest.mark.parametrize("batch_size", [3, 16, 200])
def test_single_task_models_use_their_papers_readout(model, readout, batch_size, data):
    objective = objective_of(model, data, "bpr", batch_size=batch_size)
    batch, vectors = next(objective.batches(0)), readout(levels_of(model, data))
    lengths = 3 * vectors[batch.nodes].square().sum(1).mean()
    penalty = 0.01 / 2 * lengths if isinstance(model, gr.GCMC) else 0
    assert_same_loss(objective.loss(batch), bpr(vectors, batch.nodes) + penalty, model)
    objective.publish()
    torch.testing.assert_close(torch.cat([model.users, model.items]), vectors)


def test_an_epoch_of_pairs_is_every_edge_once_with_unseen_negatives(data):
    batches = objective_of(gr.MF(4), data, "bpr").batches(0)
    users, positives, negatives = torch.cat([b.nodes.view(3, -1) for b in batches], dim=1)
    seen, counts = seen_matrix(data), torch.zeros(data.num_users, data.num_items)
    counts.index_put_((users, positives - data.num_users), torch.tensor(1.0), accumulate=True)
    assert torch.equal(counts, seen)
    assert not seen[users, negatives - data.num_users].any()


@pytest.mark.parametrize("trim", [True, False])
def test_catalogue_softmax_with_given_task_weights(data, trim):
    model = gr.AttentiveGCN(8, task_weights=[3, 1])
    objective = objective_of(model, data, gr.losses.Softmax(0.2, kappa=1.2))
    objective.trim = trim
    batch, expected, scores = next(objective.batches(0)), 0, 0
    users = batch.nodes[: len(batch.weights)]
    seen = seen_matrix(data)[users]
    for weight, x in zip([0.75, 0.25], levels_of(model, data), strict=True):
        cosines = F.normalize(x[users]) @ F.normalize(x[data.num_users :]).T
        per_pair = 1.2 * (cosines / 0.2).logsumexp(1, keepdim=True) - cosines / 0.2
        expected, scores = expected + weight * per_pair[seen > 0].mean(), scores + weight * cosines
    assert_same_loss(objective.loss(batch), expected, model, tolerance=1e-2)
    objective.publish()
    torch.testing.assert_close(model.users[users] @ model.items.T, 2 * scores)


@pytest.mark.parametrize("make", [gr.AttentiveGCN, gr.LightGCN, gr.NGCF, gr.PinSage])
def test_a_sample_with_room_for_every_neighbour_is_exact(make, data):
    model, nodes = make(8), torch.tensor([5, 60, 5, 0])
    graph, layers = objective_of(model, data, "bpr").graph, len(model.convs)
    sampled = model(sampled_view(graph, [100] * layers, nodes, seeded(0)))
    torch.testing.assert_close(sampled, [x[nodes] for x in model(View([graph] * layers))])


def test_sampled_softmax_estimates_the_whole_one(data, monkeypatch):
    monkeypatch.setattr(objectives, "MAX_POSITIVES", 4)
    losses = []
    for large in (False, True):
        objective = objective_of(gr.MF(8), data, gr.losses.Softmax(0.3), large, batch_size=100)
        losses.append(sum(objective.loss(next(objective.batches(n))) for n in range(50)) / 50)
    torch.testing.assert_close(*losses, rtol=0.01, atol=0)


@pytest.mark.parametrize("batch_size", [16, 60])
def test_hoprec_gates_and_weights_each_hop(data, batch_size):
    model = gr.HOPRec(4, hops=2, negatives=3)
    objective = objective_of(model, data, "bpr", batch_size=batch_size)
    batch, seen, total = next(objective.batches(0)), seen_matrix(data), 0
    for user, first, second, *negatives in batch.nodes.view(6, -1).T.tolist():
        assert (seen[:, first - data.num_users] * seen[:, second - data.num_users]).any()
        for hop, item in enumerate([first, second], start=1):
            for negative in negatives:
                gap = model.table[user] @ (model.table[item] - model.table[negative])
                total = total + (gap <= 1 / hop) * F.softplus(-gap) / hop / 3
    assert_same_loss(objective.loss(batch), total / len(batch.weights), model)


def test_xsimgcl_contrasts_distinct_users_and_distinct_items(data):
    model = gr.XSimGCL(8, layers=2)
    objective = objective_of(model, data, "bpr", batch_size=64)
    batch, (_, first, second) = next(objective.batches(0)), levels_of(model, data)
    output = (first + second) / 2
    expected = bpr(output, batch.nodes)
    for nodes in map(torch.unique, batch.nodes.chunk(3)[:2]):
        logits = F.normalize(output[nodes]) @ F.normalize(first[nodes]).T / 0.15
        expected = expected + 0.2 * F.cross_entropy(logits, torch.arange(len(nodes)))
    assert_same_loss(objective.loss(batch), expected, model, tolerance=1e-2)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("loss", ["bpr", "softmax"])
@pytest.mark.parametrize("workers", [2, 20])
def test_the_shards_of_a_batch_add_up(data, loss, large, workers):
    objective = objective_of(gr.AttentiveGCN(8, task_weights="learned"), data, loss, large)
    shards = [next(objective.batches(0, slice(n, None, workers))) for n in range(workers)]
    whole = objective.loss(next(objective.batches(0)))
    torch.testing.assert_close(sum(map(objective.loss, shards)), whole)
