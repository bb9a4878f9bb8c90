"""Result files: one JSON line a run, so that a benchmark resumes where it stopped."""

import json
import os
import platform
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def settings(name: str) -> dict[str, Any]:
    """The contents of ``benchmarks/settings/NAME.toml``."""
    return tomllib.loads((HERE / "settings" / f"{name}.toml").read_text())


def hardware(device: str = "cpu") -> str:
    """The machine in a few words."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    bfloat16 = any("avx512_bf16" in line or "amx_bf16" in line for line in lines)
    name = names[0] if names else platform.processor()
    return f"{name}, {torch.get_num_threads()} threads, {'with' if bfloat16 else 'no'} bfloat16"


class Results:
    """The runs of one benchmark, in ``benchmarks/results`` or the folder ``GRAPHREC_RESULTS``."""

    def __init__(self, name: str) -> None:
        self.path = Path(os.environ.get("GRAPHREC_RESULTS", HERE / "results")) / f"{name}.jsonl"

    def rows(self, **key: Any) -> list[dict[str, Any]]:
        """The stored runs that have all the values in ``key``."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        rows = map(json.loads, lines)
        return [row for row in rows if all(row.get(name) == key[name] for name in key)]

    def once(
        self, key: dict[str, Any], run: Callable[[], dict[str, Any]], device: str = "cpu"
    ) -> dict[str, Any]:
        """The stored run ``key``; if there is none, ``run`` it and store what it returns."""
        if stored := self.rows(**key):
            return stored[-1]
        row = key | {"hardware": hardware(device)} | run()
        line = json.dumps(row, default=float)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(line + "\n")
        print(line, flush=True)
        return json.loads(line)
