import pytest
import torch

from graphrec.nn import TaskWeights


def test_equal_and_given_weights():
    losses = torch.tensor([1.0, 5.0])
    assert TaskWeights(2)(losses) == pytest.approx(3.0)
    assert TaskWeights(2, [3, 1])(losses) == pytest.approx(2.0)


def test_learned_weights_settle_short_of_collapse():
    # At the optimum, w = 1 / (2 (L - λ)) with Σw = 1: for L = (1, 5), λ = (5 - √17) / 2.
    weighting, losses = TaskWeights(2, "learned"), torch.tensor([1.0, 5.0])
    optimiser = torch.optim.SGD(weighting.parameters(), lr=0.3)
    for _ in range(300):
        optimiser.zero_grad()
        weighting(losses).backward()
        optimiser.step()
    torch.testing.assert_close(weighting.weights, 0.5 / (losses - (5 - 17**0.5) / 2))


@pytest.mark.parametrize("weights", ["best", [1.0], [1.0, 0.0], [1.0, float("nan")]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        TaskWeights(2, weights)
