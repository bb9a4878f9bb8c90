"""Adam, SAM and averaging, against torch's optimiser and closed forms."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.models.objective import Recipe
from graphrec.training.adam import Adam
from graphrec.training.sam import sharpness_aware
from graphrec.training.step import Stepper

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Quadratic:
    replayable = False

    def __init__(self, **recipe):
        self.recipe = Recipe(gr.losses.BPR(), epochs=1, lr=0.1, batch_size=1, **recipe)
        self.w = torch.tensor([1.0, -2.0], requires_grad=True)

    def parameter_groups(self):
        return [{"params": [self.w], "lr": 0.1}]

    def loss(self, batch):
        return (torch.tensor([3.0, 0.5]) * self.w**2).sum() / 2


def gradients_of(loss, parameters):
    return lambda batch: (value := loss(), list(torch.autograd.grad(value, parameters)))


def test_without_sam_a_step_is_torchs_adam():
    ours, theirs = Quadratic(weight_decay=0.1, sam=0.0), Quadratic()
    stepper, optimiser = Stepper(ours), torch.optim.Adam([theirs.w], 0.05, weight_decay=0.1)
    for _ in range(5):
        stepper(None, factor=0.5)
        optimiser.zero_grad()
        theirs.loss(None).backward()
        optimiser.step()
    torch.testing.assert_close(ours.w, theirs.w)


def test_sparse_gradients_follow_torchs_sparse_adam(monkeypatch):
    monkeypatch.setattr("graphrec.training.adam.NUMBERS_AT_ONCE", 3)
    start = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    adam, optimiser = (
        Adam([{"params": [ours], "lr": 0.1}], 0),
        torch.optim.SparseAdam([theirs], 0.1),
    )
    for rows in ([0, 2, 2], [1], [2, 4]):
        loss = F.embedding(torch.tensor(rows), theirs, sparse=True).square().sum()
        theirs.grad = torch.autograd.grad(loss, theirs)[0]
        adam.step([theirs.grad], 1.0)
        optimiser.step()
    torch.testing.assert_close(ours, theirs)
    assert torch.equal(ours[[3, 5]], start[[3, 5]])


@pytest.mark.parametrize("rho", [0.0, 0.3])
@pytest.mark.parametrize("sparse", [False, True])
def test_sam_on_a_quadratic(rho, sparse):
    hessian, w = torch.tensor([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]]), torch.tensor([1.0, -2, 0.5])
    table, rest = w[:2, None].clone().requires_grad_(), w[2:].clone().requires_grad_()

    def loss():
        x = torch.cat([F.embedding(torch.arange(2), table, sparse=sparse)[:, 0], rest])
        return x @ hessian @ x / 2

    value, gradients = sharpness_aware(gradients_of(loss, [table, rest]), [table, rest], rho)(None)
    expected = hessian @ (w + rho * F.normalize(hessian @ w, dim=0))
    torch.testing.assert_close(torch.cat([g.to_dense().flatten() for g in gradients]), expected)
    assert value == w @ hessian @ w / 2
    assert torch.equal(torch.cat([table[:, 0], rest]), w)


def test_both_passes_of_sam_share_their_dropout():
    w, masks = torch.ones(8, 8, requires_grad=True), []

    def loss():
        dropped = gr.ops.dropout(w, 0.5, True)
        masks.append(dropped != 0)
        return dropped.sum()

    step = sharpness_aware(gradients_of(loss, [w]), [w], 0.1)
    step(None), step(None)
    assert torch.equal(masks[0], masks[1]) and not torch.equal(masks[1], masks[2])


def test_the_average_forgets_the_start_and_then_decays_as_set():
    objective = Quadratic(average=0.15)
    stepper, path = Stepper(objective), []
    for _ in range(3):
        stepper(None)
        path.append(objective.w.detach().clone())
    with stepper.averaged():
        expected = 0.15 * (path[0] + 8 * path[1]) / 9 + 0.85 * path[2]
        torch.testing.assert_close(objective.w, expected)
    assert torch.equal(objective.w, path[2])


def cuda_objective(model, log, loss, **changes):
    torch.manual_seed(0)
    data = Feedback.from_log(log).to("cuda")
    recipe = replace(model.recipe(data, loss, False), **changes)
    model.build(data.sizes)
    with torch.no_grad():
        model.cuda().start(data, recipe)
    return model.train().objectives(data, recipe)[-1]


CUDA_CASES = [("AttentiveGCN", "bpr"), ("AttentiveGCN", "softmax"), ("SASRec", "bce")]


@needs_cuda
@pytest.mark.parametrize(("name", "loss"), CUDA_CASES)
def test_cuda_replay_gives_the_losses_of_plain_steps(name, loss, planted):
    runs = []
    for replayable in (True, False):
        objective = cuda_objective(getattr(gr, name)(dim=24), planted[0], loss, sam=0.1, lr=1e-3)
        assert objective.replayable
        objective.replayable = replayable
        stepper = Stepper(objective)
        runs.append(torch.stack([stepper(next(objective.batches(n))) for n in range(5)]))
    torch.testing.assert_close(*runs, rtol=2e-3, atol=0)


@needs_cuda
@pytest.mark.parametrize(("name", "loss"), CUDA_CASES)
def test_cuda_steps_never_wait_for_the_device(name, loss, planted):
    objective = cuda_objective(getattr(gr, name)(dim=24), planted[0], loss, sam=0.1, average=0.9)
    stepper, batches = Stepper(objective), list(objective.batches(0))
    first = torch.stack([stepper(batch) for batch in batches])
    torch.cuda.set_sync_debug_mode("error")
    try:
        again = objective.batches(0) if name == "AttentiveGCN" else batches
        second = torch.stack([stepper(batch) for batch in again])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert second.isfinite().all() and not torch.equal(first, second)
