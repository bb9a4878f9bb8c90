"""New users' vectors, against the loss that they are meant to lower."""

import pickle

import pytest
import torch
import torch.nn.functional as F

import graphrec as gr
from graphrec.models import fold_in


def loss(x, means, items, sharpness=10.0, kappa=1.1):
    return (kappa * (sharpness * x @ items.T).logsumexp(1) - sharpness * (x * means).sum(1)).mean()


@pytest.mark.parametrize("count", [500, 20_000])
def test_a_few_steps_close_most_of_the_gap_to_the_optimum(count):
    torch.manual_seed(0)
    centres = torch.randn(30, 32)
    items = F.normalize(centres[torch.randint(30, (count,))] + torch.randn(count, 32) + 0.5)
    means = items[:100].view(20, 5, 32).mean(1)
    best = F.normalize(means).requires_grad_()
    optimiser = torch.optim.Adam([best], lr=0.03)
    for _ in range(60):
        optimiser.zero_grad()
        loss(F.normalize(best), means, items).backward()
        optimiser.step()
    found = fold_in.fold_in(means, fold_in.Rivals.of(items), 10.0, 1.1)
    start, ours, least = (loss(F.normalize(x), means, items) for x in (means, found, best.detach()))
    assert ours - least < (start - least) / 4


@pytest.mark.parametrize("count", [45, 5000])
def test_the_kernel_takes_the_steps_of_plain_torch(count):
    torch.manual_seed(0)
    items = torch.randn(count, 19) * torch.rand(count, 1)
    means = torch.cat([torch.randn(3, 19), torch.zeros(1, 19)])
    arguments = means, fold_in.Rivals.of(items), 7.0, 1.2
    with gr.ops.plain():
        expected = fold_in.fold_in(*arguments)
    torch.testing.assert_close(fold_in.fold_in(*arguments), expected, rtol=0, atol=1e-4)


def test_clusters_of_equal_items_give_the_exact_softmax():
    torch.manual_seed(0)
    items = torch.randn(7, 8)[torch.randint(7, (6000,))]
    rivals, x = fold_in.Rivals.of(items), torch.randn(8)
    assert len(rivals.vectors) == fold_in.CLUSTERS
    found = (rivals.vectors @ x + rivals.log_counts).logsumexp(0)
    torch.testing.assert_close(found, (items @ x).logsumexp(0), rtol=1e-4, atol=1e-4)


def test_what_visitors_are_fitted_against_goes_with_a_forgotten_item():
    rec = gr.fit(gr.MF(8), gr.datasets.synthetic(40, 30), epochs=1)
    first, second = rec.items.ids[:2]
    rec.recommend_for({"visitor": [second]})
    vector = rec.embeddings().items.loc[first].to_numpy().tobytes()
    assert vector in pickle.dumps(rec)
    assert vector not in pickle.dumps(rec.forget(items=[first]))
