import json
import os
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from pandas.testing import assert_frame_equal
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn
from torch_geometric.nn import SAGEConv

import graphrec as gr
from graphrec.serving import storage, weights

FILES = (
    "graphrec.json",
    "tensors.safetensors",
    "users.parquet",
    "items.parquet",
    "interactions.parquet",
    "inherited.parquet",
    "training.parquet",
    "item-attributes.parquet",
    "user-attributes.parquet",
)


class Mean(gr.Model):
    """A caller's own model, with tied, overlapping and non-contiguous tensors."""

    def __init__(self, dim=4):
        super().__init__()
        self.dim = dim

    def build(self, sizes):
        self.inputs = self.outputs = nn.Embedding(sizes.num_items, self.dim)
        self.register_buffer("whole", torch.randn(2 * self.dim, self.dim))
        self.register_buffer("lower", self.whole[self.dim :])
        self.register_buffer("turned", self.whole[: self.dim].T)

    def item_vectors(self):
        return self.outputs.weight.detach()

    def user_vectors(self, query):
        rows = query.histories
        mean = nn.functional.embedding_bag(rows.values, self.inputs.weight, rows.ptr[:-1])
        return mean @ self.lower @ self.turned


class ScoresOnly(Mean):
    def item_vectors(self):
        return None

    def scores(self, query):
        return self.user_vectors(query) @ self.outputs.weight.T


def fit(model, log, device="cpu"):
    return gr.fit(model, log, progress=False, device=device)


def load(path, **options):
    return gr.load(path, device="cpu", **options)


def edit(path, checksum=False, **changes):
    manifest = json.loads((path / "graphrec.json").read_text()) | changes
    if checksum:
        del manifest["crc32"]
        manifest["crc32"] = zlib.crc32(json.dumps(manifest, sort_keys=True).encode())
    (path / "graphrec.json").write_text(json.dumps(manifest))


@pytest.fixture
def saved(letters, tmp_path):
    letters.save(tmp_path / "model")
    return tmp_path / "model"


def test_format_2(log_of, tmp_path):
    fit(gr.Popularity(), log_of(u="ba", v="b")).save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == set(FILES)
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    manifest = json.loads((tmp_path / "graphrec.json").read_text())
    assert manifest.pop("crc32") == zlib.crc32(json.dumps(manifest, sort_keys=True).encode())
    contents = {name: (tmp_path / name).read_bytes() for name in FILES[1:]}
    assert manifest == {
        "format": "graphrec-model",
        "format_version": 2,
        "written_by": f"graphrec {gr.__version__}",
        "model": {"class": "Popularity", "settings": {"half_life": None}},
        "task": {"repeats": False, "target": None},
        "arguments": {},
        "untrained": 0,
        "positions": False,
        "sizes": {"num_users": 2, "num_items": 2, "num_attributes": 0, "item_features": 0}
        | {"user_features": 0, "kinds": [], "weighted": False, "dated": False},
        "shared": {},
        "index_breadth": None,
        "files": {
            n: {"bytes": len(data), "crc32": zlib.crc32(data)} for n, data in contents.items()
        },
    }
    assert [pq.read_table(tmp_path / name).to_pydict() for name in FILES[2:5]] == [
        {"id": ["u", "v"]},
        {"id": ["a", "b"]},
        {"user": [0, 0, 1], "item": [1, 0, 1], "time": [0, 1, 2]},
    ]
    with safe_open(tmp_path / "tensors.safetensors", "pt") as tensors:
        assert {name.partition("/")[0] for name in tensors.keys()} == {"model"}  # noqa: SIM118


def test_a_new_process_gives_the_same_lists(letters, saved):
    code = "import graphrec, sys; print(graphrec.load(sys.argv[1]).recommend().to_csv(), end='')"
    done = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (letters.recommend().to_csv(), "")


@pytest.mark.parametrize("users", [[2**53, 2**53 + 1], ["007", "NA"], [7, "x"], [0.5, 2**64 - 1]])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_ids_and_times_come_back(serve, tmp_path, users, zone):
    times = pd.to_datetime(["2024-03-01 00:00:00.000000002"] * 2).tz_localize(zone)
    frame = pd.DataFrame(
        {"user": pd.Series(users, dtype=object), "item": ["a", "b"], "time": times}
    )
    rec = serve(gr.Interactions(frame, time="time"))
    rec.save(tmp_path)
    loaded = load(tmp_path)
    assert_frame_equal(loaded.recommend(), rec.recommend())
    assert_frame_equal(loaded.history, rec.history)
    earlier = frame.assign(item=["b", "a"], time=times - pd.Timedelta(1))
    assert loaded.update(earlier).histories.values.tolist() == [1, 0, 0, 1]


def test_users_added_after_training_are_saved(small, tmp_path):
    rec = gr.fit(gr.AttentiveGCN(dim=8), small, epochs=1, progress=False, device="cpu")
    rec = rec.update(small.to_frame().head(5).assign(user="new"))
    rec.save(tmp_path)
    assert_frame_equal(load(tmp_path).recommend(), rec.recommend())


def test_loading_leaves_the_random_state_and_the_given_model_alone(small, tmp_path):
    fit(Mean(), small).save(tmp_path)
    model, state = Mean(), torch.get_rng_state()
    load(tmp_path, model=model)
    assert torch.equal(torch.get_rng_state(), state)
    assert not model.state_dict()


@pytest.mark.parametrize(
    "make",
    [
        Mean,
        lambda: gr.GraphModel([SAGEConv(8, 8)], dim=8),
        lambda: gr.Blend([gr.EASE(), Mean()]),
        lambda: gr.Blend([gr.GraphModel([SAGEConv(-1, 8)], dim=8), gr.Popularity()]),
    ],
    ids=["class", "layers", "class in a blend", "layers in a blend"],
)
def test_a_custom_model_serves_from_vectors_and_loads_whole(small, tmp_path, make):
    options = {} if "Mean" in repr(make()) else {"epochs": 1}
    rec = gr.fit(make(), small, progress=False, device="cpu", **options)
    rec.save(tmp_path / "first")
    bare, whole = load(tmp_path / "first"), load(tmp_path / "first", model=make())
    assert "VectorModel" in repr(bare)
    assert "VectorModel" not in repr(whole)
    bare.save(tmp_path / "second")
    for loaded in (bare, whole, load(tmp_path / "second")):
        assert_frame_equal(loaded.recommend(), rec.recommend(), atol=1e-4)
    visitor = {"visitor": small.items.ids[:3]}
    assert_frame_equal(whole.recommend_for(visitor), rec.recommend_for(visitor), atol=1e-4)
    assert len(bare.recommend_for(visitor)) == 10


def test_the_wrong_model_or_none_is_named(small, tmp_path):
    rec = fit(ScoresOnly(), small)
    rec.save(tmp_path)
    assert_frame_equal(load(tmp_path, model=ScoresOnly()).recommend(), rec.recommend(), atol=1e-4)
    wrong = {None: r"load\(path, model=", Mean(): "model= is a Mean", ScoresOnly(5): "do not fit"}
    for model, words in wrong.items():
        with pytest.raises(ValueError, match=words):
            load(tmp_path, model=model)
    with pytest.raises(TypeError, match="model= must be"):
        load(tmp_path, model=ScoresOnly)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["cut", "emptied", "flipped", "deleted"])
def test_damage_is_refused_by_name(saved, name, damage):
    data = bytearray((saved / name).read_bytes())
    data[-3] ^= 1
    (saved / name).unlink()
    if damage != "deleted":
        (saved / name).write_bytes(data[: {"cut": len(data) // 2, "emptied": 0}.get(damage)])
    with pytest.raises((ValueError, FileNotFoundError), match=name):
        load(saved)


def test_what_is_not_a_model_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="no such folder"):
        load(tmp_path / "missing")
    with pytest.raises(FileNotFoundError, match="not a saved model"):
        load(tmp_path)
    (tmp_path / "graphrec.json").write_text("[1]")
    with pytest.raises(ValueError, match="not a saved model"):
        load(tmp_path)
    with pytest.raises(NotADirectoryError, match="is a file"):
        load(tmp_path / "graphrec.json")


def test_an_unknown_device_is_named(saved):
    with pytest.raises(ValueError, match="unknown device 'gpu'"):
        gr.load(saved, device="gpu")


def test_a_newer_format_is_refused(saved):
    edit(saved, format_version=3)
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        load(saved)


def test_a_folder_cannot_name_code(saved, monkeypatch):
    (saved / "plugin.py").write_text("class Model: pass")
    monkeypatch.syspath_prepend(saved)
    edit(saved, checksum=True, model={"class": "plugin.Model", "settings": {}})
    with pytest.raises(ValueError, match=r"no model called 'plugin\.Model'"):
        load(saved)
    assert "plugin" not in sys.modules


def test_saving_again_keeps_the_callers_files_and_loaded_models(letters, saved, small, serve):
    (saved / "notes").mkdir()
    (saved / "notes" / "why.txt").write_text("mine")
    loaded = load(saved)
    serve(small).save(saved)
    assert len(load(saved).users) == small.num_users
    assert (saved / "notes" / "why.txt").read_text() == "mine"
    (saved / "tensors.safetensors").write_bytes(b"")
    assert_frame_equal(loaded.recommend(), letters.recommend())


@pytest.mark.parametrize("name", ["items.parquet", "graphrec.json"])
def test_saving_over_other_things_is_refused(letters, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match="left alone"):
        letters.save(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: '{"mine": 1}'}


def test_a_full_disk_leaves_the_previous_version(letters, saved, small, serve):
    resource = pytest.importorskip("resource")
    bigger, limits = serve(small), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (100, 6000):  # runs out in the tensors, then in a table
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                bigger.save(saved)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {file.name for file in saved.iterdir()} == set(FILES)
        assert_frame_equal(load(saved).recommend(), letters.recommend())


def test_a_load_that_a_save_overtakes_gives_the_new_version(saved, small, serve, monkeypatch):
    real, once = storage._verified, threading.Lock()

    def verify(file, expected, **how):
        data = real(file, expected, **how)
        if file.name == FILES[-1] and once.acquire(blocking=False):
            serve(small).save(saved)
        return data

    monkeypatch.setattr(storage, "_verified", verify)
    assert_frame_equal(load(saved).recommend(), serve(small).recommend())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_saved_on_cuda_serves_alike_on_either_device(small, tmp_path):
    rec = gr.fit(gr.AttentiveGCN(dim=8), small, epochs=1, progress=False, device="cuda")
    rec.save(tmp_path)
    user, item = small.users.ids[0], small.items.ids[0]
    calls = (
        lambda r: r.recommend([user, "new"], deny=[item], unknown="popular")["score"],
        lambda r: r.update(small.to_frame().head(3).assign(user="new")).recommend("new")["score"],
        lambda r: r.similar(item)["score"],
        lambda r: r.explain(user, item)["weight"],
        lambda r: r.embeddings().users[0],
    )
    on_cpu, on_gpu = load(tmp_path), gr.load(tmp_path)
    assert (on_cpu.model.device.type, on_gpu.model.device.type) == ("cpu", "cuda")
    for call in calls:
        for loaded in (on_cpu, on_gpu):
            pd.testing.assert_series_equal(call(loaded), call(rec), atol=1e-2)


def test_an_own_sequence_model_without_its_code_refuses_new_histories(tiny, tmp_path):
    class Own(gr.GRU4Rec):
        pass

    rec = gr.fit(Own(4, 4), tiny[0], epochs=1)
    rec.save(tmp_path / "whole")
    load(tmp_path / "whole").save(tmp_path / "vectors")
    for name in ("whole", "vectors"):
        loaded = load(tmp_path / name)
        assert_frame_equal(loaded.recommend(), rec.recommend())
        with pytest.raises(ValueError, match=r"in order.*model="):
            loaded.recommend_for({"visitor": [1, 2]})
        with pytest.raises(ValueError, match=r"in order.*model="):
            loaded.update(tiny[1])
    whole = load(tmp_path / "whole", model=Own(4, 4))
    assert_frame_equal(whole.recommend_for({"v": [1, 2]}), rec.recommend_for({"v": [1, 2]}))


def test_files_that_are_overwritten_in_place_disturb_no_loaded_model(tmp_path, monkeypatch):
    shop = gr.datasets.synthetic(40, 50, rich=True)
    rec = gr.fit(gr.Blend([gr.MF(8), gr.EASE()], [1, 1]), shop, epochs=1, device="cpu")
    rec.save(tmp_path)
    loaded, fingerprint = gr.load(tmp_path, device="cpu"), storage._fingerprint

    def overwritten_once_checked(file):
        found = fingerprint(file)
        if file.name == storage.TENSORS:
            with file.open("r+b") as stream:
                stream.seek(-8, 2)
                stream.write(b"\x01" * 8)
        return found

    monkeypatch.setattr(storage, "_fingerprint", overwritten_once_checked)
    with pytest.raises(ValueError, match="written to while it was read"):
        gr.load(tmp_path)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_frame_equal(loaded.recommend(where="price < 9"), rec.recommend(where="price < 9"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loading_never_holds_a_tensor_twice(serve, tmp_path):
    log = gr.Interactions(pd.DataFrame({"user": 0, "item": range(20_000)}))
    serve(log, users=torch.ones(1, 1000), items=torch.ones(20_000, 1000)).save(tmp_path / "large")
    serve(log, users=torch.ones(1, 1), items=torch.ones(20_000, 1)).save(tmp_path / "small")
    code = (
        "import graphrec as gr; from benchmarks.timing import peak_gib;"
        "gr.load('small', None, 'cpu'); before = peak_gib();"
        "gr.load('large', None, 'cpu'); print(peak_gib() - before)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(gr.__file__).parent.parent)}
    grown = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path)
    assert 0.8 < float(grown) * 2**30 / 80e6 < 1.3


def test_tensors_of_any_type_and_shape_come_back(tmp_path):
    types = torch.float32, torch.int64, torch.uint8, torch.bool, torch.bfloat16, torch.float64
    shapes = (), (0, 3), (5, 3), (1025, 1024)
    given = {f"{t} {s}": (9 * torch.rand(s)).to(t) for t in types for s in shapes}
    save_file(given, tmp_path / "all")
    torch.testing.assert_close(weights.read(tmp_path / "all"), given, rtol=0, atol=0)
