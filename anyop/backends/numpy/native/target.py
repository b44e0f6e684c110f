"""The CPU that code is generated for. Generators see only what `Target` says of it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from ....framework.errors import BackendError

_X86, _ARM = "x86_64", "aarch64"
_AVX2 = ("avx", "avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")


@dataclass(frozen=True)
class Target:
    """An instruction set. ANYOP_TARGET names one other than the best that this CPU has."""

    name: str
    architecture: str
    features: tuple[str, ...]
    lanes: int  # 32-bit elements in a vector register
    registers: int
    dot_bytes: str = ""  # the instruction that multiplies bytes and adds neighbouring products

    @property
    def is_arm(self) -> bool:
        return self.architecture == _ARM

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "f16c" in self.features

    def has(self, instruction: str) -> bool:
        """For a name in the table of products' arithmetic."""
        return self.converts_float16 if instruction == "float16" else instruction == self.dot_bytes


#: Best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512vnni", _X86, (*_AVX512, "avx512vnni"), 16, 32, "vpdpbusd"),
        Target("avx512", _X86, _AVX512, 16, 32, "pmaddubsw"),
        Target("avxvnni", _X86, (*_AVX2, "avxvnni"), 8, 16, "vpdpbusd"),
        Target("avx2", _X86, _AVX2, 8, 16, "pmaddubsw"),
        Target("sse4", _X86, ("sse4.1",), 4, 16, "pmaddubsw"),
        Target("neondot", _ARM, ("neon", "dotprod"), 4, 32, "sdot"),
        Target("neon", _ARM, ("neon",), 4, 32),
    )
}


@cache
def runnable() -> tuple[Target, ...]:
    """The targets that this CPU can run, best first."""
    architecture = llvm.get_process_triple().partition("-")[0].replace("arm64", _ARM)
    try:
        present = {name for name, has in llvm.get_host_cpu_features().items() if has}
    except RuntimeError:  # LLVM cannot list them on every system
        present = set()
    present.add("neon")  # every 64-bit ARM has it
    return tuple(
        target
        for target in TARGETS.values()
        if target.architecture == architecture and present.issuperset(target.features)
    )


@cache
def cache_share() -> int:
    """The bytes of one array that stay in a core's own cache beside the others: half of its L2."""
    with suppress(OSError, ValueError):
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return max(int(size.removesuffix("K\n")) << 9, 1 << 16)
    return 1 << 19


def current_target() -> Target:
    name = os.environ.get("ANYOP_TARGET", "").lower()
    for target in runnable():
        if name in ("", target.name):
            return target
    raise BackendError(
        f"this CPU cannot run ANYOP_TARGET={name}" if name else "this CPU has no vector kernels",
        hint=f"It can run: {', '.join([*(t.name for t in runnable()), 'the portable backend'])}.",
    )
