"""What the package promises about its extras, its version and its import."""

import gc
import os
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import openpyxl
import pytest
import torch

import graphrec as gr
from graphrec import extras

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def tune(split, folder):
    gr.tune(gr.EASE(), *split[:2], trials=1)


def plot(split, folder):
    gr.plots.training(gr.fit(gr.MF(dim=8), split[0], epochs=1))


def index(split, folder):
    gr.fit(gr.MF(dim=8), split[0], epochs=1).with_index()


def excel(split, folder):
    openpyxl.Workbook().save(folder / "log.xlsx")
    gr.read(folder / "log.xlsx")


def serve(split, folder):
    with patch.dict(sys.modules):
        sys.modules.pop("graphrec.server", None)
        import_module("graphrec.server")


#: For each extra: the package that it brings, and a call that needs it.
EXTRAS = {
    "tune": ("optuna", tune),
    "plot": ("matplotlib", plot),
    "index": ("usearch", index),
    "excel": ("python_calamine", excel),
    "serve": ("fastapi", serve),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_is_named(extra, tiny, tmp_path, monkeypatch):
    package, call = EXTRAS[extra]
    assert PROJECT["optional-dependencies"][extra][0].startswith(package.replace("_", "-"))
    for module in {package, *(name for name in sys.modules if name.startswith(f"{package}."))}:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf"graphrec\[{extra}\]"):
        call(tiny, tmp_path)


def test_all_is_those_extras():
    assert PROJECT["optional-dependencies"]["all"] == [f"graphrec[{','.join(EXTRAS)}]"]


def test_package_metadata_and_changelog_agree_on_the_version():
    assert gr.__version__ == PROJECT["version"]
    assert f"\n## {gr.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("0", "0")])
def test_import_asks_for_huge_pages_and_does_not_load_torch(given, expected, monkeypatch):
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", raising=False)
    environment = os.environ | ({"THP_MEM_ALLOC_ENABLE": given} if given else {})
    code = "import os, sys, graphrec; print(os.getenv('THP_MEM_ALLOC_ENABLE'), *sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT)
    value, *modules = output.decode().split()
    assert value == expected
    assert "torch" not in modules


@pytest.mark.parametrize("enabled", [True, False])
def test_a_lazy_import_leaves_garbage_collection_as_the_program_set_it(enabled):
    gc.enable() if enabled else gc.disable()
    gc.freeze()
    try:
        with extras.uncollected():
            assert not gc.isenabled()
        assert gc.isenabled() == enabled
        assert gc.get_freeze_count() > 10_000
    finally:
        gc.unfreeze()
        gc.enable()


def test_loading_and_serving_graph_models_import_no_pyg(tmp_path):
    log = gr.datasets.synthetic(60, 40, rich=True)
    members = [gr.AttentiveGCN(8), gr.PinSage(8), gr.MF(8)]
    rec = gr.fit(gr.Blend(members, weights=[1, 1, 1]), log, epochs=1)
    rec.save(tmp_path / "first")
    code = (
        "import sys, graphrec as gr; rec = gr.load('first'); item = rec.items.ids[0]; "
        "rec.recommend(); rec.recommend_for({'new': [item]}); rec.similar(item); "
        "rec.save('second'); print(*sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    modules = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path)
    assert b"graphrec.models.graph.attentive" in modules.split()
    assert b"torch_geometric" not in modules.split()

    # The layers still come, with their weights, for whoever asks for them.
    for fitted, loaded in zip(
        rec.model.members, gr.load(tmp_path / "second").model.members, strict=True
    ):
        assert list(map(type, loaded.convs)) == list(map(type, fitted.convs))
        torch.testing.assert_close(loaded.state_dict(), fitted.state_dict())
