"""The Triton kernels without a GPU: run by the interpreter, and compiled for an H100."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from graphrec import ops
from graphrec.ops import Adjacency, backends

HERE = Path(__file__).parent

# These have no Triton kernel.
SELECTED = "triton and not linear and not dropout and not interaction"

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


def test_kernels_under_the_interpreter():
    files = [HERE / f"test_{name}.py" for name in ("sparse", "dense", "grouped", "backends")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", SELECTED]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([*command, *files], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_kernels_compile_for_an_h100(monkeypatch, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from graphrec.ops import cuda

    compiled = {}
    types = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.int64: "*i64"}
    types |= {int: "i32", float: "fp32"}

    def compile_only(kernel, grid, *arguments, num_warps=4, **constants):
        kinds = [types[getattr(value, "dtype", type(value))] for value in arguments]
        signature = dict(zip(kernel.arg_names, kinds + ["constexpr"] * len(constants), strict=True))
        aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(kinds) if "*" in kind}
        source = ASTSource(kernel, signature, constants, aligned)
        binary = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": num_warps})
        compiled[kernel.__name__] = binary.asm["cubin"]

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    monkeypatch.setattr(backends, "_load", lambda _: cuda)
    for module in (cuda.sparse, cuda.dense, cuda.grouped):
        monkeypatch.setattr(module, "launch", compile_only)

    graph = Adjacency(torch.tensor([0, 1, 2]), torch.tensor([1, 0]), 2)
    x = torch.ones(2, 208, requires_grad=True)
    shares = ops.row_softmax(graph, ops.edge_score(graph, x, x, x[0], 0.2))
    ops.unit(ops.weighted_sum(graph, shares, x)).sum().backward()
    cuda.exponentiate(torch.ones(2, 41024), torch.ones(41024), torch.bfloat16)
    groups = ops.Groups(
        graph.col, torch.zeros(1, 192, dtype=torch.long), torch.zeros(1, 192), graph
    )
    ops.grouped_softmax(x, x, groups, torch.ones(2), torch.ones(2)).backward()
    assert len(compiled) == 14 and all(compiled.values())
