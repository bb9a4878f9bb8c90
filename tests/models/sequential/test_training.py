from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import graphrec as gr
from graphrec.data.feedback import Feedback
from graphrec.data.ragged import Ragged
from graphrec.models.sequential import cl4srec, contrastive, packing, sequences
from graphrec.models.sequential.packing import Steps
from graphrec.sampling import seeded

NAMES = ["SASRec", "HSTU", "GRU4Rec", "BERT4Rec", "S3Rec", "CL4SRec", "DuoRec"]


def with_attributes(log):
    items = list(log.items.ids)
    pairs = {"item": items * 2, "attribute": [i % 3 for i in items] + [3 + i % 2 for i in items]}
    return log.with_attributes(pd.DataFrame(pairs))


def stages(model, log, loss=None, large=False, batch_size=16):
    torch.manual_seed(0)
    data = Feedback.from_log(log)
    model.build(data.sizes)
    recipe = replace(model.recipe(data, loss, large), batch_size=batch_size)
    with torch.no_grad():
        model.start(data, recipe)
    return model.eval().objectives(data, recipe)


def test_an_epoch_asks_for_every_step_of_every_history_once(tiny):
    (objective,) = stages(gr.SASRec(8, max_len=3), tiny[0])
    asked = Counter()
    for items, _, at, targets, _ in objective.batches(0):
        asked.update(zip(items.flatten()[at].tolist(), targets.tolist(), strict=True))
    histories = objective.data.histories
    rows = histories.values.split(histories.lengths.tolist())
    assert histories.lengths.max() > 8
    assert asked == Counter(pair for row in rows for pair in pairwise(row.tolist()))


def test_items_older_than_the_window_are_still_hidden(tiny):
    lists = gr.fit(gr.SASRec(8, max_len=2), tiny[0], epochs=1).recommend(k=30)
    assert lists.merge(tiny[0].to_frame(), on=["user", "item"]).empty


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("loss", ["bce", "cross-entropy"])
def test_held_out_rows_reach_training_by_no_route(name, loss, tiny):
    train, *held_out = tiny
    model, train = getattr(gr, name)(dim=8), with_attributes(train)
    runs = [gr.fit(model, train, val, loss=loss, epochs=1, device="cpu") for val in held_out]
    weights = [dict(rec.model.named_parameters()) for rec in runs]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("loss", "large"), [("bce", False), ("softmax", False), ("softmax", True)])
def test_shards_add_up_and_round_shapes_change_nothing(name, loss, large, tiny):
    for stage in stages(getattr(gr, name)(dim=8), with_attributes(tiny[0]), loss, large):
        whole = stage.loss(next(stage.batches(0)))
        shards = [next(stage.batches(0, slice(n, None, 3))) for n in range(3)]
        torch.testing.assert_close(sum(map(stage.loss, shards)), whole, rtol=1e-4, atol=0)
        stage.padded = not large
        torch.testing.assert_close(stage.loss(next(stage.batches(0))), whole, rtol=1e-4, atol=0)


def test_the_contrastive_loss_is_cross_entropy_over_the_other_views():
    views = torch.randn(6, 4, generator=seeded(0))
    logits = (views @ views.T).fill_diagonal_(-torch.inf)
    expected = F.cross_entropy(logits, torch.tensor([1, 0, 3, 2, 5, 4]))
    actual = contrastive.contrast(views, torch.full((3,), 1 / 6), torch.ones(3, dtype=torch.bool))
    torch.testing.assert_close(actual, expected)


def test_each_augmentation_of_cl4srec(tiny):
    (objective,) = stages(gr.CL4SRec(8), tiny[0])
    row = list(range(10))
    inputs = Ragged.from_lists([row] * 3)
    operators = torch.tensor([cl4srec.CROP, cl4srec.MASK, cl4srec.REORDER])
    view = objective.alter(inputs, operators, seeded(1))
    cropped, masked, reordered = (x.tolist() for x in view.values.split(view.lengths.tolist()))
    assert cropped == row[cropped[0] : cropped[0] + 6]
    assert masked.count(sequences.MASK) == 3
    assert all(item in (place, sequences.MASK) for place, item in enumerate(masked))
    moved = [place for place, item in enumerate(reordered) if item != place]
    assert sorted(reordered) == row and 0 < moved[-1] - moved[0] < 6
    assert inputs.values.tolist() == row * 3


def test_duorecs_partner_is_another_prefix_with_the_same_target(tiny):
    (objective,) = stages(gr.DuoRec(8), tiny[0])
    histories = objective.data.histories
    positions = sequences.places(histories).nonzero()[:, 0]
    partners, targets = objective.partners(positions, seeded(0)), histories.values[positions]
    assert torch.equal(histories.values[partners], targets)
    assert torch.equal(partners != positions, torch.bincount(targets)[targets] > 1)
    assert (objective.before(partners).lengths > 0).all()


def test_s3rec_trains_all_four_tasks_and_its_attribute_loss_is_bce(tiny):
    model = gr.S3Rec(8)
    pretraining, _ = stages(model, with_attributes(tiny[0]))
    gradients = torch.autograd.grad(
        pretraining.loss(next(pretraining.batches(0))), list(model.tasks.parameters())
    )
    assert len(gradients) == 9 and all(gradient.any() for gradient in gradients)

    # Slot 0 is visible with the attributes 1 and 3, and slot 1 is hidden with attribute 4.
    states, tasks, t = torch.randn(2, 8) * 50, model.tasks, torch.tensor
    slots = t([0, 1]), t([False, True]), torch.ones(2)
    own = t([0, 0, 1]), t([False, False, True]), torch.ones(3), t([1, 3, 4])
    queries = torch.stack([tasks.visible_attribute(states[0]), tasks.hidden_attribute(states[1])])
    truth = t([[0.0, 1, 0, 1, 0], [0, 0, 0, 0, 1]])
    expected = F.binary_cross_entropy_with_logits(
        queries @ tasks.attributes.T, truth, reduction="sum"
    )
    actual = pretraining.attribute_loss(states, *slots, *own, torch.arange(5))
    torch.testing.assert_close(actual, expected)


def test_packing_wastes_less_than_a_row():
    rows = Ragged.from_lists([[1] * length for length in [10, 3, 7, 2, 5, 5, 1, 4, 2]])
    steps = Steps.of(torch.tensor([9]), slice(None), torch.device("cpu"), padded=False)
    assert steps.pack([rows])[0][0].shape == (4, 10)


def test_logs_without_times_or_without_steps_are_refused():
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "at": [1, 2]})
    with pytest.raises(ValueError, match="needs a log with times"):
        gr.fit(gr.SASRec(), gr.Interactions(frame))
    with pytest.raises(ValueError, match="two training rows"):
        gr.fit(gr.SASRec(), gr.Interactions(frame, time="at"))


def flat_gradient(stage, batch):
    parts = torch.autograd.grad(stage.loss(batch), stage.parameters(), materialize_grads=True)
    return torch.cat([part.to_dense().flatten() for part in parts])


@pytest.mark.parametrize("large", [False, True])
def test_the_grouped_gradient_is_the_exact_one_on_average(large):
    log = gr.datasets.synthetic(num_users=400, num_items=1000, num_interactions=8000)
    (exact,) = stages(gr.SASRec(16, layers=1), log, batch_size=32)
    batch = next(exact.batches(0))
    expected = flat_gradient(exact, batch)
    recipe = replace(exact.recipe, draws=384, large=large)
    (grouped,) = exact.model.objectives(exact.data, recipe)
    drawn = torch.stack([flat_gradient(grouped, (*batch, torch.tensor(n))) for n in range(30)])
    one, mean = ((x - expected).norm() / expected.norm() for x in (drawn[0], drawn.mean(0)))
    assert mean < 0.06 and mean < one / 3


def test_a_large_step_reads_only_its_own_and_its_drawn_items():
    log = gr.datasets.synthetic(num_users=2000, num_items=4000, num_interactions=20_000)
    (stage,) = stages(gr.SASRec(8, layers=1), log, large=True, batch_size=4)
    table = stage.model.items.weight
    for shard, least, most in ((slice(None), 500, len(table) // 2), (slice(0), 0, 1)):
        (gradient,) = torch.autograd.grad(stage.loss(next(stage.batches(0, shard))), table)
        assert least <= len(gradient.coalesce().values()) <= most


@pytest.mark.parametrize("name", ["SASRec", "HSTU"])
def test_bfloat16_and_rounded_batches_leave_the_gradient_nearly_alone(name, planted, monkeypatch):
    (stage,) = stages(getattr(gr, name)(dim=16, layers=2), planted[0], batch_size=300)
    batch = next(stage.batches(0))
    monkeypatch.setattr(packing, "GRAIN", 1)
    plain = next(stage.batches(0))
    with gr.ops.plain():
        expected = flat_gradient(stage, plain)
    monkeypatch.setattr(gr.ops, "has_bfloat16", lambda device: True)
    assert len(plain[-1]) < len(batch[-1])
    assert 1e-5 < (flat_gradient(stage, batch) - expected).norm() / expected.norm() < 0.02


def test_only_a_cosine_loss_starts_with_items_that_share_users_alike():
    rows = [(user, 5 * (user % 2) + (user + n) % 5, n) for user in range(40) for n in range(4)]
    log = gr.Interactions(pd.DataFrame(rows, columns=["user", "item", "time"]), time="time")
    for loss, apart in (("softmax", True), ("bce", False)):
        items = F.normalize(stages(gr.SASRec(16), log, loss)[0].model.items.weight)
        cosines = (items @ items.T).fill_diagonal_(torch.nan)
        assert (cosines[:5, :5].nanmean() > cosines[:5, 5:].mean() + 0.5) == apart


@pytest.mark.parametrize("name", ["CL4SRec", "DuoRec"])
def test_a_windows_contrast_weighs_as_set_against_one_prediction(name, tiny):
    (objective,) = stages(getattr(gr, name)(8, contrast=0.3), tiny[0])
    _, _, _, of_view, _, _, _, of_prediction = next(objective.batches(0))
    torch.testing.assert_close(2 * of_view, 0.3 * of_prediction[: len(of_view)])
