"""The CPU that code is generated for. Generators see only what `Target` says of it."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from ....framework.errors import BackendError

_X86, _ARM = "x86_64", "aarch64"
_AVX2 = ("avx", "avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_AT_HWCAP, _AT_HWCAP2 = 16, 26
#: LLVM does not report these. For each: Linux's word of capabilities and bit, and macOS's name.
_ARM_FEATURES = {
    "dotprod": (_AT_HWCAP, 20, b"hw.optional.arm.FEAT_DotProd"),
    "i8mm": (_AT_HWCAP2, 13, b"hw.optional.arm.FEAT_I8MM"),
}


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
    def has_mask_registers(self) -> bool:
        return "avx512f" in self.features

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "f16c" in self.features

    def has(self, instruction: str) -> bool:
        """Whether it has an instruction, by its name in the table in `multiplying.py`."""
        if instruction == "float16":
            return self.converts_float16
        return instruction == self.dot_bytes or instruction in self.features


#: Best first.
TARGETS = {
    target.name: target
    for target in (
        Target("avx512vnni", _X86, (*_AVX512, "avx512vnni"), 16, 32, "vpdpbusd"),
        Target("avx512", _X86, _AVX512, 16, 32, "pmaddubsw"),
        Target("avxvnni", _X86, (*_AVX2, "avxvnni"), 8, 16, "vpdpbusd"),
        Target("avx2", _X86, _AVX2, 8, 16, "pmaddubsw"),
        Target("sse4", _X86, ("sse4.1",), 4, 16, "pmaddubsw"),
        Target("neoni8mm", _ARM, ("neon", "dotprod", "i8mm"), 4, 32, "sdot"),
        Target("neondot", _ARM, ("neon", "dotprod"), 4, 32, "sdot"),
        Target("neon", _ARM, ("neon",), 4, 32),
    )
}


@cache
def runnable() -> tuple[Target, ...]:
    """The targets that this CPU can run, best first."""
    architecture = llvm.get_process_triple().partition("-")[0].replace("arm64", _ARM)
    present = _arm_features(sys.platform) if architecture == _ARM else _x86_features()
    return tuple(
        target
        for target in TARGETS.values()
        if target.architecture == architecture and present.issuperset(target.features)
    )


def _x86_features() -> set[str]:
    try:
        return {name for name, has in llvm.get_host_cpu_features().items() if has}
    except RuntimeError:  # LLVM cannot list them on every system
        return set()


def _arm_features(system: str) -> set[str]:
    present = {"neon"}  # every 64-bit ARM has it
    for name, (word, bit, setting) in _ARM_FEATURES.items():
        if system == "linux" and _linux_capabilities(word) >> bit & 1:
            present.add(name)
        if system == "darwin" and _macos_setting(setting):
            present.add(name)
    return present


def _linux_capabilities(word: int) -> int:
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.argtypes, getauxval.restype = [ctypes.c_ulong], ctypes.c_ulong
    return int(getauxval(word))


def _macos_setting(name: bytes) -> int:
    """0 if this release of macOS does not know the name."""
    value = ctypes.c_int(0)
    size = ctypes.c_size_t(ctypes.sizeof(value))
    sysctlbyname = ctypes.CDLL(None).sysctlbyname
    failed = sysctlbyname(
        name, ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t()
    )
    return 0 if failed else value.value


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
