"""Control groups, laid out in a folder as Linux and the container runtimes lay them out."""

import math
import os
from functools import partial

import pytest

import anyop
from anyop.backends.numpy.native import pool
from anyop.framework import container, limits
from anyop.framework.errors import LimitError
from anyop.framework.limits import Limit
from tests.backends.samples import load, real

GIB = 1 << 30
DISK = "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"


def version_2(top="/", folder="/sys/fs/cgroup"):
    return f"30 22 0:26 {top} {folder} rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw\n"


def version_1(top="/"):
    return "".join(
        f"31 22 0:27 {top} /sys/fs/cgroup/{names} ro - cgroup cgroup rw,{names}\n"
        for names in ("cpuset", "cpu,cpuacct", "memory")
    )


def system(root, groups, mounts, files):
    named = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, "proc/self/mountinfo": DISK + mounts}.items():
        named[name] = text
    for name, text in named.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def old_groups(path):
    return f"5:cpuset:/\n4:cpu,cpuacct:{path}\n3:memory:{path}\n1:name=systemd:/x\n0::/\n"


def old_files(group, quota, memory):
    return {
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 50_000,
        f"memory/{group}/memory.limit_in_bytes": memory,
    }


UNLIMITED = 2**63 - 4096
SYSTEMS = {
    "docker": ("0::/\n", version_2(), {"cpu.max": "200000 100000", "memory.max": GIB}, 2, GIB),
    "no limits": (
        "0::/\n",
        version_2(),
        {"cpu.max": "max 100000", "memory.max": "max"},
        math.inf,
        math.inf,
    ),
    "a pod's limits are above its container": (
        "0::/pods/a:b/c\n",
        version_2(),
        {"pods/a:b/cpu.max": "50000 100000", "pods/a:b/c/cpu.max": "400000 100000"}
        | {"pods/memory.max": 2 * GIB, "pods/a:b/c/memory.max": "max", "pods/other/memory.max": 1},
        0.5,
        2 * GIB,
    ),
    "a space in the folder": (
        "0::/\n",
        version_2(folder=r"/sys/fs/cgroup/my\040tree"),
        {"my tree/cpu.max": "150000 100000"},
        1.5,
        math.inf,
    ),
    "outside its namespace": (
        "0::/../other\n",
        version_2(),
        {"cpu.max": "100000 100000", "../other/memory.max": 1},
        math.inf,
        math.inf,
    ),
    "version 1 in docker": (
        old_groups("/docker/abc"),
        version_1("/docker/abc"),
        old_files(".", 150_000, GIB),
        3,
        GIB,
    ),
    "both versions on a host": (
        old_groups("/service"),
        version_1() + version_2(folder="/sys/fs/cgroup/unified"),
        old_files(".", -1, UNLIMITED) | old_files("service", 100_000, 3 * GIB),
        2,
        3 * GIB,
    ),
    "version 1 without limits": (
        old_groups("/"),
        version_1(),
        old_files(".", -1, UNLIMITED),
        math.inf,
        UNLIMITED,
    ),
    "nonsense": ("?\n0::/\n", "?\n" + version_2(), {"cpu.max": "1 0"}, math.inf, math.inf),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_tightest_limits_of_the_groups_are_found(name, tmp_path):
    *layout, cores, memory = SYSTEMS[name]
    root = system(tmp_path, *layout)
    assert (container.cpu_quota(root), container.memory_limit(root)) == (cores, memory)


def test_a_system_without_groups_has_no_limits(tmp_path):
    assert container.cpu_quota(tmp_path) == container.memory_limit(tmp_path) == math.inf


@pytest.mark.parametrize(("quota", "threads"), [(10, 1), (200, 2), (250, 3), (9900, 64)])
def test_the_default_thread_count_follows_the_quota(quota, threads, tmp_path, monkeypatch):
    root = system(tmp_path, "0::/\n", version_2(), {"cpu.max": f"{quota}000 100000"})
    monkeypatch.setattr(pool, "cpu_quota", partial(container.cpu_quota, root))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert pool.available_threads() == threads


def test_the_default_memory_limits_follow_the_group(tmp_path, monkeypatch):
    root = system(tmp_path, "0::/\n", version_2(), {"memory.max": 4096})
    monkeypatch.setattr(limits, "memory_limit", partial(container.memory_limit, root))
    model = anyop.compile(load("g (float[N] x) => (y) { y = Relu (x) }"), "portable")
    with pytest.raises(LimitError, match="the limit is 4,096"):
        model(real(2000))
    with anyop.use_limits(arena_bytes=8000):
        assert model(real(2000))["y"].shape == (2000,)
    assert (Limit.constant_bytes.current(), Limit.expanded_nodes.current()) == (4096, 1_000_000)
