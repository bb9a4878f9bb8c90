import os
import subprocess
import sys

import pytest
import torch
from torch_geometric.nn import GATv2Conv, GCNConv, SAGEConv

import graphrec as gr
from graphrec.training import checkpoint
from graphrec.training.validation import Validation

RUNS = {
    "sam": (lambda: gr.AttentiveGCN(8), {"sam": 0.1, "batch_size": 16}),
    "large": (lambda: gr.AttentiveGCN(8), {"large": True, "loss": "bpr"}),
    "refit": (lambda: gr.NGCF(8), {"refit": True}),
    "averaged": (lambda: gr.SASRec(dim=8), {"sam": 0.1, "batch_size": 16}),
    "two stages": (lambda: gr.S3Rec(dim=8, pretrain_epochs=3), {}),
}


@pytest.fixture(autouse=True)
def every_epoch_is_written(monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_SHARE", 1e9)


def interrupt_after(count):
    rows = []

    def on_epoch(row):
        rows.append(row)
        if len(rows) == count:
            raise KeyboardInterrupt

    return on_epoch


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("stop", [2, 4])
def test_resuming_is_exact_and_repeats_no_epoch(name, stop, tiny, tmp_path):
    make, arguments = RUNS[name]

    def fit(**more):
        return gr.fit(make(), *tiny[:2], epochs=4, device="cpu", **arguments, **more)

    whole, rest = fit(), []
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path, on_epoch=interrupt_after(stop))
    resumed = fit(checkpoint=tmp_path, on_epoch=rest.append)
    assert len(rest) == len(whole.history) - stop
    assert resumed.history["loss"].tolist() == whole.history["loss"].tolist()
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"lr": 0.5}, "lr"),
        ({"seed": 1}, "seed"),
        ({"sam": 0.1}, "sam"),
        ({"model": gr.MF(8, dropout=0.3)}, "model settings"),
        ({"val": None}, "validation data"),
    ],
)
def test_a_checkpoint_from_other_settings_is_refused_and_kept(change, named, tiny, tmp_path):
    call = {
        "model": gr.MF(8),
        "train": tiny[0],
        "val": tiny[1],
        "epochs": 2,
        "checkpoint": tmp_path,
    }
    gr.fit(**call)
    stored = (tmp_path / "train" / "checkpoint.safetensors").read_bytes()
    with pytest.raises(ValueError, match=f"with other {named}"):
        gr.fit(**call | change)
    assert (tmp_path / "train" / "checkpoint.safetensors").read_bytes() == stored


def test_a_checkpoint_from_other_data_or_a_damaged_one_is_refused(tiny, tmp_path):
    gr.fit(gr.MF(8), tiny[0], epochs=2, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="training data"):
        gr.fit(gr.MF(8), tiny[0] + tiny[1], epochs=2, checkpoint=tmp_path)
    file = tmp_path / "train" / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        gr.fit(gr.MF(8), tiny[0], epochs=2, checkpoint=tmp_path)


def test_a_full_disk_leaves_the_last_checkpoint(tiny, tmp_path, monkeypatch):
    def fit(**more):
        return gr.fit(gr.MF(8), tiny[0], epochs=4, device="cpu", **more)

    def write_half(tensors, path, notes):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fit(
            checkpoint=tmp_path,
            on_epoch=lambda _: patch.setattr(checkpoint, "save_file", write_half),
        )
    rest = []
    assert torch.equal(
        fit(checkpoint=tmp_path, on_epoch=rest.append).model.table, fit().model.table
    )
    assert [row["epoch"] for row in rest] == [2, 3, 4]


def test_a_run_at_a_constant_rate_can_be_extended(tiny, tmp_path):
    def fit(epochs, **more):
        return gr.fit(gr.SASRec(dim=8), *tiny[:2], epochs=epochs, device="cpu", **more).model

    fit(2, checkpoint=tmp_path)
    extended, whole = fit(4, checkpoint=tmp_path), fit(4)
    torch.testing.assert_close(extended.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("model", [gr.MF(8), gr.S3Rec(dim=8)], ids=["falling rate", "two stages"])
def test_a_longer_run_that_cannot_continue_starts_over(model, tiny, tmp_path):
    def fit(epochs, **more):
        return gr.fit(model, *tiny[:2], epochs=epochs, refit=True, device="cpu", **more).model

    fit(2, checkpoint=tmp_path)
    with pytest.warns(UserWarning, match="schedule of 2 epochs, so one of 4 starts over"):
        longer = fit(4, checkpoint=tmp_path)
    torch.testing.assert_close(longer.state_dict(), fit(4).state_dict(), rtol=0, atol=0)
    with pytest.raises(ValueError, match="epoch"):
        fit(3, checkpoint=tmp_path)


def assert_same_run(found, expected):
    torch.testing.assert_close(
        found.model.state_dict(), expected.model.state_dict(), rtol=0, atol=0
    )
    assert found.history.drop(columns="seconds").equals(expected.history.drop(columns="seconds"))


@pytest.mark.parametrize("first", [{"epochs": 10}, {"epochs": 7}, {"epochs": 10, "patience": 1}])
@pytest.mark.filterwarnings("error::UserWarning")
def test_an_extended_run_validates_as_one_longer_run(first, tiny, tmp_path, monkeypatch):
    def fit(**more):
        return gr.fit(gr.SASRec(dim=8, layers=1), *tiny[:2], device="cpu", **more)

    # Items drift from the start, so the earliest weights that were validated are kept.
    monkeypatch.setattr(Validation, "__call__", lambda _, m: -m.items.weight.norm().item())
    rest, done = [], len(fit(checkpoint=tmp_path, **first).history)
    extended = fit(epochs=40, checkpoint=tmp_path, on_epoch=rest.append)
    assert [row["epoch"] for row in rest] == list(range(done + 1, 41))
    assert_same_run(extended, fit(epochs=40))


@pytest.mark.parametrize("model", [gr.MF(8), gr.S3Rec(dim=8)], ids=["falling rate", "two stages"])
@pytest.mark.parametrize("limit", [None, 1e9])
def test_a_run_that_a_time_limit_cut_is_not_taken_for_a_whole_one(model, limit, tiny, tmp_path):
    def fit(**more):
        return gr.fit(model, *tiny[:2], epochs=4, refit=True, device="cpu", **more)

    cut, rest = fit(time_limit=1e-6, checkpoint=tmp_path), []
    assert_same_run(fit(time_limit=1e-6, checkpoint=tmp_path, on_epoch=rest.append), cut)
    assert not rest
    with pytest.warns(UserWarning, match="time_limit=1e-06, so this one starts over"):
        assert_same_run(fit(time_limit=limit, checkpoint=tmp_path), fit())


class Activated(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self._function = function

    def forward(self, x, edge_index):
        return self._function(x)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (GCNConv(8, 8), GCNConv(8, 8, normalize=False)),
        (GATv2Conv(8, 8), GATv2Conv(8, 8, negative_slope=0.5)),
        (SAGEConv(8, 8), SAGEConv(8, 8, normalize=True)),
        (Activated(torch.tanh), Activated(torch.relu)),
        (Activated(lambda x: 2 * x), Activated(lambda x: 3 * x)),
    ],
)
def test_layers_with_other_settings_are_refused(first, second, tiny, tmp_path):
    gr.fit(gr.GraphModel([first], dim=8), tiny[0], epochs=1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="with other model settings"):
        gr.fit(gr.GraphModel([second], dim=8), tiny[0], epochs=1, checkpoint=tmp_path)


def test_another_process_knows_the_same_settings():
    script = """
import graphrec as gr, torch_geometric.nn as nn
from graphrec.training.identity import settings
pair = nn.Sequential("x, e", [(nn.GCNConv(8, 8), "x, e -> x"), lambda x: x.relu()])
layers = [nn.GATv2Conv(-1, 8), nn.SAGEConv(8, 8, aggr=["mean", "max"]), pair, nn.GIN(8, 8, 2)]
models = gr.GraphModel(layers), gr.AttentiveGCN(), gr.PinSage(), gr.S3Rec()
print([settings(model) for model in models])
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-2000] + bytes(1000) + data[-1000:],
        lambda data: data.replace(b'steps\\": 2', b'steps\\": 3'),
    ],
    ids=["weights", "progress"],
)
def test_changed_bytes_are_refused(damage, tiny, tmp_path):
    gr.fit(gr.MF(8), tiny[0], epochs=2, checkpoint=tmp_path)
    file = tmp_path / "train" / "checkpoint.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        gr.fit(gr.MF(8), tiny[0], epochs=2, checkpoint=tmp_path)


class Centred(gr.MF):
    """It keeps a running mean in a buffer of its own, which every step replaces."""

    def build(self, sizes):
        self.register_buffer("mean", torch.zeros(1))
        super().build(sizes)

    def readout(self, levels):
        if self.training:
            self.mean = 0.5 * self.mean + levels[0].detach().mean(0)
        return levels[0] - self.mean


def test_a_models_own_buffers_are_resumed(tiny, tmp_path):
    def fit(**more):
        return gr.fit(Centred(8), *tiny[:2], epochs=4, device="cpu", **more)

    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path, on_epoch=interrupt_after(2))
    assert_same_run(fit(checkpoint=tmp_path), fit())
