"""Clocks and fresh processes. The peers' own environments import this, so it needs no graphrec."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
GIB = 2**30
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def once(call: Callable[[], Any]) -> tuple[Any, float]:
    """What ``call`` returns, and the seconds that it takes."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def repeated(call: Callable[[], Any], budget: float = 0.1) -> dict[str, Any]:
    """The median of the calls that fill ``budget`` seconds, after one to warm up.

    A first call that takes ten budgets has little to gain from warming up, and is the only one.
    """
    first, times = once(call)[1], []
    while first < 10 * budget and sum(times) < budget:
        times.append(once(call)[1])
    return {"seconds": statistics.median(times or [first]), "runs": max(len(times), 1)}


def steps(
    step: Callable[[Any], Any], batches: Iterable[Any], runs: int, device: str = "cpu"
) -> dict[str, Any]:
    """The mean of ``runs`` training steps, drawing the batches included, after warming up."""
    import torch

    on_gpu, batches = device != "cpu", iter(batches)

    def take(count: int) -> None:
        for batch in islice(batches, count):
            step(batch)
        if on_gpu:
            torch.cuda.synchronize()

    take(20 if on_gpu else 1)
    return {"seconds": once(lambda: take(runs))[1] / runs, "runs": runs}


def per_epoch(step: dict[str, Any], steps_per_epoch: int) -> dict[str, Any]:
    """An epoch's time from that of a sample of its steps."""
    note = f"from {step['runs']} steps of an epoch's {steps_per_epoch:,}"
    return step | {"seconds": step["seconds"] * steps_per_epoch, "runs": 1, "note": note}


def peak_gib(device: str = "cpu") -> float:
    """The most that this process has held: resident memory, or tensors on a GPU."""
    if device != "cpu":
        import torch

        return torch.cuda.max_memory_allocated() / GIB
    # Unlike getrusage, this does not start from the peak of the parent process.
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / GIB


def options(description: str | None, names: Iterable[str]) -> argparse.Namespace:
    """The command line of a benchmark. This also sets up the processes that it starts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--again", action="store_true", help="replace the stored rows")
    parser.add_argument("--tiny", action="store_true", help="use a tiny log, and store nothing")
    chosen = parser.parse_args()
    if unknown := set(chosen.names) - set(names):
        parser.error(f"unknown name {min(unknown)}: choose from {', '.join(names)}")
    prepare(chosen.threads)
    if chosen.tiny:
        os.environ["GRAPHREC_RESULTS"] = tempfile.mkdtemp()
    return chosen


def prepare(threads: int) -> None:
    """Set up the environment of the processes that :func:`fresh` starts."""
    # Without huge pages, page faults cost the peers half of their time.
    os.environ |= dict.fromkeys(_THREADS, str(threads)) | {"THP_MEM_ALLOC_ENABLE": "1"}
    for name in ("OMP_WAIT_POLICY", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    if "GRAPHREC_DATA" in os.environ:
        os.environ["GRAPHREC_DATA"] = str(Path(os.environ["GRAPHREC_DATA"]).resolve())


def python_for(module: str) -> str:
    """The interpreter that can import ``module``: RecBole and RecTools each have their own."""
    peer = module.removeprefix("peers.").partition("_")[0]
    if peer not in ("recbole", "rectools"):
        return sys.executable
    variable = f"GRAPHREC_{peer.upper()}_PYTHON"
    if variable not in os.environ:
        raise SystemExit(f"set {variable} to the Python that has {peer}: see benchmarks/README.md")
    return os.path.abspath(os.environ[variable])  # noqa: PTH100 (resolving would leave the venv)


def fresh(function: str, **arguments: Any) -> dict[str, Any]:
    """Call ``function`` (such as ``"peers.pyg.step"``) in a new process and an empty folder."""
    python = python_for(function.rpartition(".")[0])
    with tempfile.TemporaryDirectory() as folder:
        run([python, "-m", "benchmarks.timing", function, json.dumps(arguments)], folder)
        return json.loads(Path(folder, "result.json").read_text())


def run(command: list[str], folder: str | Path, **environment: str) -> None:
    """Run ``command`` in ``folder``, quietly unless it fails."""
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} ended with {done.returncode}:\n{done.stderr}")


if __name__ == "__main__":
    _, target, given = sys.argv
    del sys.argv[1:]  # RecBole reads the command line.
    home, _, name = target.rpartition(".")
    returned = getattr(import_module(f"benchmarks.{home}"), name)(**json.loads(given))
    Path("result.json").write_text(json.dumps(returned, default=float))
