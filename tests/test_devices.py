"""Hardware that the tests do not have, as far as mocks can stand in for it."""

from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import graphrec as gr
from graphrec import ops
from graphrec.ops import backends


@pytest.mark.parametrize(
    ("programs", "chosen", "headers", "capability", "is_triton"),
    [
        (["gcc"], None, True, (7, 0), True),
        (["icx"], "icx", True, (9, 0), True),
        ([], None, True, (9, 0), False),
        (["gcc"], "icx", True, (9, 0), False),
        (["clang"], None, False, (9, 0), False),
        (["gcc"], None, True, (6, 1), False),
    ],
)
def test_triton_is_used_only_where_it_can_run(
    programs, chosen, headers, capability, is_triton, tmp_path, monkeypatch
):
    if headers:
        (tmp_path / "Python.h").touch()
    monkeypatch.setattr(backends.os, "environ", {"CC": chosen} if chosen else {})
    monkeypatch.setattr(backends.shutil, "which", lambda name: name in programs)
    monkeypatch.setattr(backends.sysconfig, "get_path", lambda _: tmp_path)
    monkeypatch.setattr(backends, "find_spec", Mock())
    monkeypatch.setattr(backends, "import_module", Mock())
    monkeypatch.setattr(backends, "_load", backends._load.__wrapped__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert ops.is_fused(Mock(device=torch.device("cuda", 0), dtype=torch.float32)) == is_triton


def test_float64_leaves_an_apple_gpu():
    x = Mock(device=torch.device("mps"), cpu=lambda: torch.ones(2))
    assert ops.widest(x.device) == torch.float32
    assert ops.double(x).equal(torch.ones(2, dtype=torch.float64))


class NoFloat64(TorchDispatchMode):
    """Refuses a float64 tensor, unless it stems from one that ``ops.double`` took to the host."""

    on_host = False

    def double(self, x):
        self.on_host = True
        x, self.on_host = x.double(), False
        return x

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        made, given = (
            any(getattr(x, "dtype", None) == torch.float64 for x in tree_leaves(tree))
            for tree in (result, args)
        )
        assert given or self.on_host or not made or self.is_eye(function), function
        return result

    @staticmethod
    def is_eye(function):
        """An identity is made beside the factor that it is solved against."""
        return function is torch.ops.aten.eye.default


@pytest.mark.parametrize(
    ("model", "large"),
    [
        (gr.AttentiveGCN(4), True),
        (gr.PinSage(4), False),
        (gr.EASE(), False),
        (gr.ChebyCF(), False),
        (gr.TransitionGraph(), False),
        (gr.SASRec(4, layers=1), True),
        (gr.BERT4Rec(4, layers=1), False),
        (gr.CL4SRec(4, layers=1), False),
        (gr.S3Rec(4, layers=1), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_models_make_no_float64_on_a_device_without_it(model, large, planted, monkeypatch):
    mode = NoFloat64()
    monkeypatch.setattr(ops, "widest", lambda _: torch.float32)
    monkeypatch.setattr(ops, "double", mode.double)
    with mode, ops.plain():
        rec = gr.fit(model, planted[0], epochs=1, large=large, device="cpu")
        assert len(rec.recommend_for({"visitor": [3, 5]}, k=3)) == 3
