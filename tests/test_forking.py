"""A forked child gives the parent's lists. Each scenario runs in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
import torch
from tqdm import tqdm

import graphrec as gr
from graphrec import forking, randomness
from graphrec.data.ragged import Ragged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

MODELS = [gr.AttentiveGCN(16), gr.SASRec(16, layers=1), gr.EASE(), gr.TransitionGraph()]


def work(recs, log):
    """Lists from fitted models and from a new one, and a sum that torch spreads over threads."""
    assert torch.ones(2**22).sum() == 2**22
    new = gr.fit(MODELS[0], log, epochs=1, device="cpu")
    return [rec.recommend(k=5) for rec in (*recs, new)]


def assert_child_agrees(recs, log, expected, threads):
    def child():
        assert torch.get_num_threads() == threads
        for ours, theirs in zip(work(recs, log), expected, strict=True):
            assert ours.equals(theirs) if threads == 2 else len(ours) == len(theirs)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    process.kill()
    assert process.exitcode == 0


def scenarios():
    torch.set_num_threads(2)
    log = gr.datasets.synthetic(num_users=600, num_items=400, num_interactions=6000)
    recs = [gr.fit(model, log, epochs=1, device="cpu") for model in MODELS]
    recs += [recs[0].with_index(breadth=40)] if find_spec("usearch") else []
    expected = work(recs, log)
    assert_child_agrees(recs, log, expected, threads=2)

    locks = [randomness._turn, tqdm.get_lock(), getattr(Ragged.rows, "lock", None)]
    locks += [rec.index.lock for rec in recs if rec.index]
    taken, done = threading.Event(), threading.Event()

    def hold():
        with ExitStack() as stack:
            for lock in filter(None, locks):
                stack.enter_context(lock)
            taken.set()
            done.wait()

    forking.PATIENCE = 0.01
    threading.Thread(target=hold, daemon=True).start()
    taken.wait()
    assert_child_agrees(recs, log, expected, threads=2)
    done.set()

    assert all(a.equals(b) for a, b in zip(work(recs, log), expected, strict=True))
    forking._end_openmp_team = lambda: False  # As with a runtime from before OpenMP 5.
    assert_child_agrees(recs, log, expected, threads=1)


def test_a_child_serves_and_fits_after_work_on_two_threads_and_under_held_locks():
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


if __name__ == "__main__":
    scenarios()
