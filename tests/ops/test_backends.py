"""What all operations share: the choice of backend, threads, caching and second derivatives."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from graphrec import ops
from graphrec.data.ragged import offsets
from graphrec.ops import Adjacency
from graphrec.ops.cpu import threads


def random_graph(nodes, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    lengths = torch.randint(6, (nodes,), generator=generator)
    lengths[nodes // 2] = 3 * nodes
    col = torch.randint(nodes, (int(lengths.sum()),), generator=generator)
    return Adjacency(offsets(lengths).to(device), col.to(device), nodes)


def loss_of(graph, x):
    """A loss that goes through every operation."""
    hidden = ops.linear(x, x[:7])
    shares = ops.row_softmax(graph, ops.edge_score(graph, hidden, x[:, :7], x[0, :7], 0.2))
    y = ops.unit(x + ops.weighted_sum(graph, shares, x))
    return ops.catalogue_logsumexp(3 * y, y, torch.ones_like(y[:, 0]))


def step(graph, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(loss_of(graph, x), x)[0]


def test_backends_agree_with_the_cpu_kernels(device, monkeypatch):
    x = torch.randn(20, 70) / 4
    found = step(random_graph(20, device), x.to(device)).cpu()
    monkeypatch.undo()
    torch.testing.assert_close(found, step(random_graph(20), x), rtol=1e-3, atol=1e-4)


def test_only_float32_outside_plain_is_fused():
    x = torch.ones(1)
    assert ops.is_fused(x) and not ops.is_fused(x.double()) and not ops.is_fused(x.to("meta"))
    with ops.plain(), ThreadPoolExecutor(1) as pool:
        assert not ops.is_fused(x)
        assert pool.submit(ops.is_fused, x).result()
    assert ops.is_fused(x)


@pytest.mark.parametrize(
    "operation",
    [
        lambda graph, x: ops.weighted_sum(graph, torch.ones(len(graph.col)), x),
        lambda graph, x: ops.edge_score(graph, x, x, x[0], 0.2),
        lambda graph, x: ops.row_softmax(graph, x[graph.col, 0]),
        lambda graph, x: ops.catalogue_logsumexp(x, x, torch.ones(len(x))),
        lambda graph, x: ops.unit(x),
    ],
)
def test_kernels_refuse_second_derivatives(operation):
    x = torch.randn(8, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"ops\.plain"):
        torch.autograd.grad(operation(random_graph(8), x).sum(), x, create_graph=True)


def test_plain_has_second_derivatives():
    graph, x = random_graph(8), torch.randn(8, 7, dtype=torch.double, requires_grad=True)
    with ops.plain():
        assert torch.autograd.gradgradcheck(lambda x: loss_of(graph, x), x, fast_mode=True)


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_do_not_change_results(set_threads, monkeypatch, openmp):
    monkeypatch.setattr(threads, "GRAIN", 16)
    if not openmp:
        monkeypatch.setattr(threads, "_openmp", None)
    graph, x = random_graph(700), torch.randn(700, 20) / 3
    set_threads(1)
    alone = step(graph, x)
    set_threads(3)
    shared = step(graph, x)
    torch.testing.assert_close(shared, alone, rtol=1e-4, atol=1e-4)
    with ThreadPoolExecutor(4) as callers:
        assert all(grad.equal(shared) for grad in callers.map(step, [graph] * 8, [x] * 8))
    assert torch.get_num_threads() == 3


@pytest.mark.parametrize("count", [1, 3])
def test_torch_sets_the_number_of_threads(set_threads, count):
    set_threads(count)
    meeting, seen = threading.Barrier(count, timeout=20), set()

    def task(_):
        seen.add(threading.get_ident())
        meeting.wait()

    threads.each(task, [(part,) for part in range(4 * count)])
    assert len(seen) == count


def test_an_error_on_any_thread_reaches_the_caller(set_threads):
    set_threads(2)
    with pytest.raises(ZeroDivisionError):
        threads.each(lambda part: 1 / part, [(2,), (1,), (0,)])


def test_kernels_run_where_no_cache_can_be_written():
    # With only this locator, and no folder named for it, Numba has nowhere to write.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    environment.pop("NUMBA_CACHE_DIR", None)
    script = (
        "import torch; from graphrec import ops; from graphrec.ops.cpu import dense;"
        "print(ops.unit(torch.tensor([0., 2])).tolist(), dense._unit.stats.cache_path)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "[0.0, 1.0] None"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_step_replays_as_a_cuda_graph():
    graph, x = random_graph(500, "cuda"), torch.randn(500, 20, device="cuda") / 3
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(graph, x)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
        grad = step(graph, x)
    x.normal_(std=0.3)
    recording.replay()
    torch.testing.assert_close(grad.cpu(), step(random_graph(500), x.cpu()), rtol=1e-2, atol=1e-2)
