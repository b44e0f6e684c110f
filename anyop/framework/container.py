"""The CPU quota and the memory limit that Linux's control groups give this process.

A container sees all the cores and the memory of its host. What it may use is in the files of its
group, and of the groups above that. Version 1 has a tree of groups for each controller, and
version 2 has one for all. A host can mount both.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_SYSTEM_ROOT = Path("/")


@cache
def cpu_quota(root: Path = _SYSTEM_ROOT) -> float:
    """How many cores' worth of time the process may use. It is infinite if nothing limits it."""
    quotas = [math.inf]
    for group in _groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota and period:
                quotas.append(quota / period)
    return min(quotas)


@cache
def memory_limit(root: Path = _SYSTEM_ROOT) -> float:
    """How many bytes the process may use. It is infinite, or vast, if nothing limits it."""
    limits = [math.inf]
    for group in _groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.limit_in_bytes")
    return min(limits)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, as far as they are mounted."""
    own: dict[str, PurePosixPath] = {}  # by controller; the name is empty for version 2
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, _, rest = line.partition(":")
        names, _, path = rest.partition(":")
        own |= dict.fromkeys(names.split(","), PurePosixPath(path))
    for top, folder, controllers in _mounts(root):
        key = controller if controller in controllers else ""
        if key in controllers and key in own:
            # A runtime often mounts only the container's own group, which is then the top.
            below = own[key].relative_to(top).parts if own[key].is_relative_to(top) else ()
            if ".." not in below:  # else the process has left the groups that it can see
                yield from (folder.joinpath(*below[:depth]) for depth in range(len(below) + 1))


def _mounts(root: Path) -> Iterator[tuple[str, Path, list[str]]]:
    """For each mounted tree: the group at its top, its folder, and its controllers."""
    for line in _read(root / "proc/self/mountinfo").splitlines():
        match line.split(" "):
            case [_, _, _, top, folder, *_, "-", "cgroup" | "cgroup2" as kind, _, options]:
                controllers = options.split(",") if kind == "cgroup" else [""]
                yield _unescaped(top), root / _unescaped(folder).lstrip("/"), controllers


def _unescaped(path: str) -> str:
    """The table of mounts writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _numbers(group: Path, *files: str) -> list[int]:
    """Those in whichever of the files exist. "max" and -1, which mean no limit, are left out."""
    return [int(word) for name in files for word in _read(group / name).split() if word.isdecimal()]


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:  # another system, another version, or a sandbox that hides it
        return ""
