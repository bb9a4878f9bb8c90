import pytest
import torch

import graphrec as gr
from graphrec.training import checkpoint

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
