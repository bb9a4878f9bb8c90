"""The operations on tables, on every backend."""

import pytest
import torch
import torch.nn.functional as F

from graphrec import ops
from graphrec.ops import catalogue, cpu, dense


@pytest.mark.parametrize("shape", [(5, 3), (40, 100), (2, 3, 64), (7,), (0, 4)])
def test_unit(matches, shape):
    matches(ops.unit, lambda x: F.normalize(x, dim=-1), torch.randn(shape))


def test_unit_leaves_zeros_alone(device):
    x = torch.tensor([[0.0, 0.0], [3.0, 4.0]], device=device, requires_grad=True)
    y = ops.unit(x)
    y.sum().backward()
    torch.testing.assert_close(y.cpu(), torch.tensor([[0, 0], [0.6, 0.8]]))
    assert x.grad[0].tolist() == [0, 0]


@pytest.mark.parametrize("shape", [(3, 5), (2, 700, 37), (0, 4)])
@pytest.mark.parametrize("outputs", [1, 70])
@pytest.mark.parametrize("onednn", [False, True])
def test_linear(matches, monkeypatch, shape, outputs, onednn):
    monkeypatch.setattr(dense, "MIN_ONEDNN", 1)
    monkeypatch.setattr(dense, "has_bfloat16", lambda _: False)
    monkeypatch.setattr(
        dense, "_prefers_onednn", lambda: onednn and torch.backends.mkldnn.is_available()
    )
    x, weight, bias = torch.randn(shape), torch.randn(outputs, shape[-1]), torch.randn(outputs)
    matches(ops.linear, F.linear, x, weight, bias)
    matches(ops.linear, F.linear, x, weight)


@pytest.mark.parametrize("shape", [(3, 5), (2, 70, 37)])
def test_linear_is_coarse_in_training_alone(matches, device, monkeypatch, shape):
    monkeypatch.setattr(dense, "MIN_ONEDNN", 1)
    monkeypatch.setattr(dense, "has_bfloat16", lambda _: True)
    x, weight, bias = torch.randn(shape), torch.randn(9, shape[-1]), torch.randn(9)
    matches(ops.linear, F.linear, x, weight, bias, tolerance=0.02)
    matches(ops.linear, F.linear, x, weight, tolerance=0.02)
    with torch.no_grad():
        found = ops.linear(x.to(device), weight.to(device).requires_grad_())
    torch.testing.assert_close(found.cpu(), x @ weight.T)


def test_dropout(device):
    x = torch.ones(1000, 300, device=device, requires_grad=True)
    torch.manual_seed(1)
    y, following = ops.dropout(x, 0.2, True), ops.dropout(x, 0.2, True)
    torch.manual_seed(1)
    assert ops.dropout(x, 0.2, True).equal(y)
    assert y.unique().tolist() == pytest.approx([0, 1.25])
    assert torch.autograd.grad(y.sum(), x)[0].equal(y)

    dropped = (y == 0).float()
    assert float(dropped.mean()) == pytest.approx(0.2, abs=0.004)
    for other in dropped.roll(1, 0), dropped.roll(1, 1), (following == 0).float():
        assert float((dropped * other).mean()) == pytest.approx(0.04, abs=0.002)
    assert ops.dropout(x, 0.2, False).equal(x) and ops.dropout(x, 0.0, True).equal(x)


def interaction(mean, own, weights, biases):
    branches = torch.stack([mean, mean * own]) @ weights.mT + biases[:, None]
    return F.leaky_relu(branches, 0.2).sum(0)


@pytest.mark.parametrize(
    ("nodes", "dim", "width"), [(1, 32, 64), (1600, 64, 32), (9, 5, 3), (0, 32, 32)]
)
def test_interaction(matches, nodes, dim, width):
    inputs = *torch.randn(2, nodes, dim), torch.randn(2, width, dim), torch.randn(2, width)
    matches(lambda *given: ops.interaction(*given, 0.2), interaction, *inputs)


def test_interaction_has_the_same_dropout_in_both_directions(matches, device):
    inputs = *torch.randn(2, 300, 32), torch.randn(2, 32, 32), torch.randn(2, 32)

    def dropped(*given):
        torch.manual_seed(1)
        return ops.interaction(*given, 0.2, 0.25)

    kept = dropped(*(x.to(device) for x in inputs)).cpu() != 0
    assert float(kept.float().mean()) == pytest.approx(0.75, abs=0.02)
    matches(dropped, lambda *given: interaction(*given) * kept / 0.75, *inputs)


def check_logsumexp(matches, device, queries, items, biased=True, tolerance=2e-5):
    weights = torch.rand(len(queries))
    bias = torch.randn(len(items)) if biased else torch.zeros(len(items))
    given = weights.to(device), bias.to(device) if biased else None
    matches(
        lambda q, i: ops.catalogue_logsumexp(q, i, *given),
        lambda q, i: (weights * (q @ i.T + bias).logsumexp(1)).sum(),
        queries,
        items,
        tolerance=tolerance,
    )


@pytest.mark.parametrize(
    ("batch", "items", "dim"),
    [(1, 5, 2), (3, 1, 1), (7, 64, 5), (35, 300, 33), (3, 8300, 2), (0, 4, 2)],
)
@pytest.mark.parametrize("biased", [False, True])
def test_logsumexp(matches, device, batch, items, dim, biased):
    check_logsumexp(matches, device, torch.randn(batch, dim), torch.randn(items, dim), biased)


@pytest.mark.parametrize("products", [cpu.logsumexp, None], ids=["own", "torch"])
def test_logsumexp_in_several_blocks(matches, device, monkeypatch, products):
    monkeypatch.setattr(cpu, "logsumexp", products)
    monkeypatch.setattr(cpu.catalogue, "MAX_TERMS", 3000)
    monkeypatch.setitem(catalogue.MAX_LOGITS, device, 3000)
    check_logsumexp(matches, device, torch.randn(70, 8), torch.randn(100, 8))


@pytest.mark.parametrize("sign", [1, -1])
def test_logsumexp_of_huge_logits(matches, device, sign):
    queries, items = sign * 30 * torch.rand(9, 4) + sign * 20, 5 + torch.rand(700, 4)
    check_logsumexp(matches, device, queries, items, tolerance=5e-4)


def test_logsumexp_in_bfloat16(matches, device, monkeypatch):
    monkeypatch.setattr(catalogue, "MIN_BFLOAT16", 0)
    monkeypatch.setattr(catalogue, "has_bfloat16", lambda _: True)
    monkeypatch.setitem(catalogue.MAX_LOGITS, device, 3000)
    check_logsumexp(matches, device, torch.randn(20, 16), torch.randn(300, 16) / 4, tolerance=0.03)
    if device == "cpu":
        check_logsumexp(matches, device, 9 * torch.randn(20, 16), torch.randn(300, 16))


def test_logsumexp_leaves_out_items_with_a_bias_of_minus_infinity(matches, device):
    bias, weights = torch.zeros(400), torch.ones(5, device=device)
    bias[:300] = -torch.inf
    matches(
        lambda q, i: ops.catalogue_logsumexp(q, i, weights, bias.to(device)),
        lambda q, i: (q @ i[300:].T).logsumexp(1).sum(),
        torch.randn(5, 4),
        torch.randn(400, 4),
    )


@pytest.mark.parametrize("learned", [0, 1])
def test_logsumexp_with_one_side_frozen(matches, device, learned):
    pair, weights = [torch.randn(6, 4), torch.randn(9, 4)], torch.rand(6)

    def sides(x):
        return [x if side == learned else pair[side].to(x) for side in range(2)]

    matches(
        lambda x: ops.catalogue_logsumexp(*sides(x), weights.to(device)),
        lambda x: (weights * F.linear(*sides(x)).logsumexp(1)).sum(),
        pair[learned],
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_logsumexp_does_not_hide_a_diverged_model(device, bad):
    queries, items = torch.ones(4, 3, device=device), torch.ones(70, 3, device=device)
    items[40, 1] = bad
    assert not ops.catalogue_logsumexp(queries, items, queries[:, 0]).isfinite()
