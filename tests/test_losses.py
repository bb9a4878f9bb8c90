import math

import pytest
import torch
import torch.nn.functional as F

from graphrec import losses


def test_bpr_of_a_hopeless_pair_is_its_gap():
    query = torch.tensor([[1.0]], requires_grad=True)
    loss = losses.BPR()(query, torch.tensor([[-100.0]]), torch.tensor([[100.0]]), torch.ones(1))
    assert loss.item() == 200
    assert torch.autograd.grad(loss, query)[0].item() == 200


def test_bce_is_torchs():
    positive, negative = torch.tensor([0.3, -2.0]), torch.tensor([1.0, -4.0])
    bce = torch.nn.BCEWithLogitsLoss(reduction="none")
    expected = bce(positive, torch.ones(2)) + bce(negative, torch.zeros(2))
    torch.testing.assert_close(losses.BCE().of_scores(positive, negative), expected)


@pytest.mark.parametrize("loss", [losses.CrossEntropy(), losses.Softmax(0.2)])
def test_softmax_is_torchs_cross_entropy(loss):
    torch.manual_seed(0)
    queries, items, targets = torch.randn(5, 4), torch.randn(9, 4), torch.tensor([0, 3, 3, 8, 1])
    cosines = F.cosine_similarity(queries[:, None], items[None], dim=-1)
    expected = F.cross_entropy(cosines / 0.2 if loss.cosine else queries @ items.T, targets)
    queries, items = loss.embed(queries), loss.embed(items)
    actual = loss(queries, items[targets], items, torch.full((5,), 0.2))
    torch.testing.assert_close(actual, expected, rtol=1e-2, atol=0)


def test_kappa_and_log_q_on_paper():
    # Two candidates, both scoring 0, each standing for 4 items: the sum is 8.
    x, log_q = torch.zeros(2, 3), torch.full((2,), math.log(1 / 4))
    loss = losses.Softmax(kappa=1.5)(x[:1], x[:1], x, torch.ones(1), log_q)
    assert loss.item() == pytest.approx(1.5 * math.log(8), rel=1e-2)


def test_an_unknown_loss_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'warp'.*'bpr'"):
        losses.resolve("warp", losses.Softmax())
