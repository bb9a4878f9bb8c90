import numpy as np
import pytest
import torch
import torch.nn.functional as F

from graphrec import losses, ops
from graphrec.ops import draws
from graphrec.sampling import seeded


def clustered(queries, items, dim, own=5, device="cpu"):
    """Unit vectors around eight centres, and for each query up to ``own`` of its nearest items."""
    generator = seeded(0)
    centres = torch.randn(8, dim, generator=generator)
    q, x = (
        F.normalize(centres[torch.arange(n) % 8] + torch.randn(n, dim, generator=generator))
        for n in (queries, items)
    )
    had = torch.zeros(queries, items, dtype=torch.bool)
    had.scatter_(1, (q @ x.T).topk(own).indices, True)
    had[::7] = False
    ptr = F.pad(had.sum(1).cumsum(0), (1, 0))
    edges = ops.Adjacency(ptr.to(device), had.nonzero()[:, 1].to(device), items)
    return (8 * q).to(device).requires_grad_(), x.to(device).requires_grad_(), edges


def drawn(q, x, own, count, seed=0):
    _, *parts = ops.draw_groups(q, x, x.new_ones(len(x)), count, True, seeded(seed, x.device))
    return ops.Groups(*parts, own)


def exact(q, x, own, weights, pulls):
    scores = q @ x.T
    return weights @ scores.logsumexp(1) - pulls @ scores[own.row, own.col]


@pytest.mark.parametrize(("queries", "items", "dim"), [(1, 9, 3), (130, 700, 70), (64, 500, 64)])
def test_the_loss_and_its_gradients_are_those_of_the_dense_formula(device, queries, items, dim):
    q, x, own = clustered(queries, items, dim, device=device)
    groups = drawn(q, x, own, 192)
    weights, pulls = (
        torch.rand(n, generator=seeded(1)).to(device) for n in (queries, len(own.col))
    )
    counts = torch.zeros(len(groups.items), items, device=device)
    counts = counts.scatter_add(1, groups.items, (-groups.log_q).exp())[groups.slots // 64]
    counts[own.row, own.col] = 1
    scores = 1.5 * q.double() @ x.double().T
    expected = weights.double() @ (counts * scores.exp()).sum(1).log()
    expected = expected - pulls.double() @ scores[own.row, own.col]
    found = ops.grouped_softmax(q, x, groups, weights, pulls, 1.5)
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    slopes = (torch.autograd.grad(3 * loss, [q, x]) for loss in (found, expected))
    for ours, theirs in zip(*slopes, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("pool", [draws.POOL, 1500])
def test_the_sampled_gradient_averages_to_the_exact_one(pool, monkeypatch):
    monkeypatch.setattr(draws, "POOL", pool)
    q, x, own = clustered(256, 3000, 16)
    # Without the pull of the own items, which is exact and would hide any error.
    rest = torch.ones(256), torch.zeros(len(own.col))
    truth = torch.cat(torch.autograd.grad(exact(q, x, own, *rest), [q, x]))
    sampled = [ops.grouped_softmax(q, x, drawn(q, x, own, 768, s), *rest) for s in range(64)]
    slopes = torch.stack([torch.cat(torch.autograd.grad(loss, [q, x])) for loss in sampled])
    one, mean = ((found - truth).norm() / truth.norm() for found in (slopes[0], slopes.mean(0)))
    assert mean < 0.15 and mean < one / 5


def test_groups_follow_their_queries_and_beat_draws_that_all_share(monkeypatch):
    q, x, own = clustered(512, 3000, 64)
    rest = torch.ones(512), torch.zeros(len(own.col))
    (truth,) = torch.autograd.grad(exact(q, x, own, *rest), [x])

    def error():
        loss = ops.grouped_softmax(q, x, drawn(q, x, own, 384), *rest)
        return (torch.autograd.grad(loss, [x])[0] - truth).norm()

    grouped = error()
    monkeypatch.setattr(draws, "FLOOR", 1.0)
    assert grouped < error() / 2


def test_a_catalogue_that_is_drawn_whole_gives_the_exact_loss():
    q, x, own = clustered(70, 12, 8)
    rest = torch.ones(70), torch.ones(len(own.col))
    found = ops.grouped_softmax(q, x, drawn(q, x, own, 192), *rest)
    assert found.item() == pytest.approx(exact(q, x, own, *rest).item(), rel=1e-5)


def test_an_item_is_drawn_as_often_as_its_log_q_says():
    shares = torch.rand(400, generator=seeded(0)) ** 6
    found, log_q = draws._systematic((shares / shares.sum()).repeat(4000, 1), 60, seeded(1))
    real = log_q.isfinite()
    assert (found.diff()[real[:, 1:]] > 0).all()
    said = torch.zeros(400).index_put_((found[real],), log_q[real].exp())
    np.testing.assert_allclose(torch.bincount(found[real], minlength=400) / 4000, said, atol=0.03)


def test_shards_of_the_groups_add_up_to_the_batch():
    q, x, own = clustered(200, 900, 8)
    pulls = torch.rand(len(own.col), generator=seeded(0))
    whole, total = ops.grouped_softmax(q, x, drawn(q, x, own, 192), torch.ones(200), pulls), 0
    for rank in range(5):  # There are four groups, so the last worker has none.
        shard = slice(rank, None, 5)
        mine, *parts = ops.draw_groups(q, x, torch.ones(900), 192, True, seeded(0), shard)
        rows, edges = own.select(mine)
        groups = ops.Groups(*parts, rows)
        total += ops.grouped_softmax(q[mine], x, groups, torch.ones(len(mine)), pulls[edges]).item()
    assert total == pytest.approx(whole.item(), rel=1e-5)


def test_a_loss_of_ones_own_gets_each_groups_candidates():
    class Twice(losses.Softmax):
        def __call__(self, *arguments):
            return 2 * super().__call__(*arguments)

    q, x, own = clustered(70, 12, 8)
    weights, shares = own.lengths / own.lengths.sum(), 1 / own.lengths[own.row]
    found = Twice(1.0).grouped(q, x, drawn(q, x, own, 192), weights, shares)
    expected = F.cross_entropy((q @ x.T)[own.row], own.col)
    assert found.item() == pytest.approx(2 * expected.item(), rel=1e-5)
