import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

import graphrec as gr
from graphrec import memory

MIB = 2**20
HOST, UNLIMITED = 64_000, 2**43 - 1
V1 = "40 36 0:36 {} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
V2 = "46 36 0:42 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n"


def v1(limit, used, **stat):
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


def v2(limit, used, **stat):
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


# name: (/proc/self/cgroup, /proc/self/mountinfo, the groups' files in MiB, the MiB that are left)
TREES = {
    "v2 container": ("0::/", V2, {"": v2(1024, 300)}, 724),
    "v2 nested": ("0::/a/b", V2, {"a": v2("max", 900), "a/b": v2(1024, 100)}, 924),
    "v2 neighbour": ("0::/a/b", V2, {"a": v2(1024, 900), "a/b": v2(2048, 100)}, 124),
    "v2 cache": ("0::/", V2, {"": v2(1024, 1000, active_file=200, inactive_file=500)}, 724),
    "v2 shared memory": ("0::/", V2, {"": v2(1024, 1000, file=900, shmem=900)}, 24),
    "v2 over its limit": ("0::/", V2, {"": v2(1024, 1100)}, 0),
    "v2 unlimited": ("0::/a", V2, {"a": v2("max", 900)}, HOST),
    "v1 container": (
        "5:cpu:/other\n4:memory:/docker/x\n0::/",
        V1.format("/docker/x"),
        {"memory": v1(1024, 500, inactive_file=1, total_inactive_file=200)},
        724,
    ),
    "v1 nested": (
        "4:memory:/a/b",
        V1.format("/"),
        {"memory/a": v1(1024, 900), "memory/a/b": v1(UNLIMITED, 100)},
        124,
    ),
    "v1 hidden parent": (
        "4:memory:/pod/x",
        V1.format("/pod/x"),
        {"memory": v1(UNLIMITED, 100, hierarchical_memory_limit=1024)},
        924,
    ),
    "no groups": ("", "", {}, HOST),
}


def as_text(value):
    if isinstance(value, dict):
        return "".join(f"{name} {as_text(one)}" for name, one in value.items())
    return f"{value if value == 'max' else value * MIB}\n"


@pytest.mark.parametrize("name", TREES)
def test_the_tightest_control_group_decides(name, tmp_path, monkeypatch):
    memberships, mounts, groups, left = TREES[name]
    files = {"proc/self/cgroup": memberships, "proc/self/mountinfo": mounts}
    for group, own in groups.items():
        files |= {f"sys/fs/cgroup/{group}/{file}": as_text(value) for file, value in own.items()}
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST * MIB))
    assert memory.available(torch.device("cpu")) == left * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_a_job_beyond_the_address_space_is_refused_before_it_starts(tiny):
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 512 * MIB, before[1]))
    try:
        with pytest.raises(
            memory.TooLargeError, match=r"needs about 1\.\d GiB.* 0\.\d GiB is free"
        ):
            gr.fit(gr.MF(dim=500_000), tiny[0], device="cpu")
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
