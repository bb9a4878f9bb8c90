import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

import graphrec as gr

WORKER = Path(__file__).with_name("worker.py")


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, WORKER, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_two_workers_fail_together_resume_and_match_one(tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    assert torchrun(tmp_path, "dies").returncode != 0
    resumed = torchrun(tmp_path, "lives")
    assert resumed.returncode == 0, resumed.stderr
    # The leader may be stopped before or after it has written the second epoch.
    assert (tmp_path / "epochs").read_text() in ("134" + "1234" * 3, "1234" * 4)

    worker = runpy.run_path(str(WORKER))
    for name in worker["RUNS"]:
        one, two = worker["fit"](name), gr.load(tmp_path / name, device="cpu")
        for ours, theirs in zip(one.embeddings(), two.embeddings(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=name)
        columns = ["loss", "ndcg@20"]
        np.testing.assert_allclose(one.history[columns], two.history[columns], rtol=1e-4)

    one, two = worker["blend"](), gr.load(tmp_path / "blend", device="cpu")
    assert one.model.weights == two.model.weights
    np.testing.assert_allclose(one.recommend()["score"], two.recommend()["score"], atol=1e-3)
