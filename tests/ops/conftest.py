import contextlib
import os

import pytest
import torch

from graphrec import ops
from graphrec.ops import backends

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Triton reads this variable when it is imported, so test_triton.py sets it for a new process.
INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
BACKENDS = (
    ["triton"] if INTERPRETING else ["plain", "numba", pytest.param("cuda", marks=needs_cuda)]
)


@pytest.fixture(params=BACKENDS)
def device(request, monkeypatch):
    """A device on which the operations run on each backend in turn."""
    if request.param == "triton":
        from graphrec.ops import cuda

        monkeypatch.setattr(backends, "_load", lambda _: cuda)
    with ops.plain() if request.param == "plain" else contextlib.nullcontext():
        yield "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def set_threads():
    """``torch.set_num_threads``, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def matches(device):
    """Holds an operation, in value and gradients, to a formula in float64."""

    def check(operation, formula, *inputs, tolerance=2e-5):
        ours = [x.detach().to(device).requires_grad_() for x in inputs]
        exact = [x.detach().double().requires_grad_() for x in inputs]
        result, expected = operation(*ours), formula(*exact)
        grad = torch.randn(expected.shape)
        grad = grad * (torch.rand(grad.shape) < 0.7) if grad.dim() else grad
        found = result, *torch.autograd.grad(result, ours, grad.to(device))
        wanted = expected, *torch.autograd.grad(expected, exact, grad.double())
        for got, want in zip(found, wanted, strict=True):
            assert got.dtype == torch.float32
            scale = float(want.detach().abs().max()) if want.numel() else 0.0
            torch.testing.assert_close(got.cpu().double(), want, rtol=0, atol=tolerance * scale)

    return check
