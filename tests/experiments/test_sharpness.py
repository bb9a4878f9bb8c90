import copy

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import graphrec as gr
from graphrec.experiments.efficiency import fit_share
from graphrec.experiments.landscape import filter_normalised
from graphrec.experiments.surface import Surface

MODELS = {
    "sequence": lambda: gr.SASRec(dim=4, layers=1, max_len=4),
    "graph": lambda: gr.AttentiveGCN(dim=3, attention_dim=2),
}


@pytest.fixture(scope="module")
def log():
    return gr.datasets.synthetic(num_users=10, num_items=8, num_interactions=40)


@pytest.mark.parametrize("name", MODELS)
def test_sharpness_is_the_top_eigenvalue_of_a_dense_hessian(name, log):
    rec = gr.fit(MODELS[name](), log, epochs=5, device="cpu")
    before = copy.deepcopy(rec.model.state_dict())
    actual = gr.sharpness(rec, log)
    torch.testing.assert_close(rec.model.state_dict(), before, rtol=0, atol=0)

    # Differences of gradients in float64, so that no second derivative is trusted.
    surface = Surface(rec, log, batches=1, seed=0)
    surface.objective.model.double()
    parameters, (batch,) = surface.parameters, surface.batches
    centre = parameters_to_vector(parameters).detach()

    def gradient(at):
        vector_to_parameters(at, parameters)
        parts = torch.autograd.grad(surface.objective.loss(batch), parameters)
        return torch.cat([part.flatten() for part in parts])

    steps = 1e-7 * torch.eye(len(centre), dtype=torch.double)
    hessian = torch.stack([gradient(centre + h) - gradient(centre - h) for h in steps]) / 2e-7
    assert actual == pytest.approx(torch.linalg.eigvalsh(hessian)[-1].item(), rel=5e-3)


def test_sharpness_needs_a_trained_model_and_its_log(log, tiny):
    with pytest.raises(ValueError, match="closed-form"):
        gr.sharpness(gr.fit(gr.Popularity(), log), log)
    with pytest.raises(ValueError, match="not the log"):
        gr.sharpness(gr.fit(gr.MF(2), log, epochs=1), tiny[0])


def test_directions_are_filter_normalised():
    weight = torch.tensor([[3.0, 4], [0, 0], [0, 2]])
    direction = filter_normalised(torch.tensor([[2.0, 0], [1, 1], [0, -9]]), weight)
    torch.testing.assert_close(direction, torch.tensor([[5.0, 0], [0, 0], [0, -2]]))
    assert not filter_normalised(torch.ones(3), torch.ones(3)).any()


def test_the_landscape_is_centred_on_the_fitted_loss(log):
    rec = gr.fit(gr.MF(8, dropout=0), log, epochs=60)
    grid = gr.loss_landscape(rec, log, points=3).set_index(["a", "b"])["loss"]
    assert len(grid) == 9 and grid.idxmin() == (0, 0)
    assert grid[0, 0] == pytest.approx(rec.history["loss"].iloc[-1], rel=1e-2)


def test_a_share_trains_on_some_users_and_serves_all(planted):
    train, val, _ = planted
    rec = fit_share(gr.MF(4), train, val, 0.2, epochs=1)
    assert (rec.model.trained_as >= 0).sum() == 60 and len(rec.users) == 300


def test_data_efficiency_ends_at_the_plain_fit(planted):
    curve = gr.data_efficiency({"EASE": gr.EASE()}, planted, shares=[0.1, 1], seeds=1)
    less, whole = curve.query("metric == 'hr@10'")["value"]
    assert less < whole
    np.testing.assert_allclose(
        whole, gr.evaluate(gr.fit(gr.EASE(), *planted[:2]), planted[2], 10)["hr@10"]
    )


def test_data_efficiency_takes_what_compare_takes(tiny):
    curve = gr.data_efficiency([gr.EASE()], (tiny[0], None, tiny[2]), shares=[1], seeds=[5])
    assert set(zip(curve["model"], curve["seed"], strict=True)) == {("EASE", 5)}


def test_a_log_with_fewer_users_is_not_the_training_log(tiny):
    train = tiny[0]
    with pytest.raises(ValueError, match="not the log"):
        gr.sharpness(gr.fit(gr.MF(4), train, epochs=1), train.take(train.user_numbers > 0))
