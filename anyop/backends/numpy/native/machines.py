"""LLVM's description of each target."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from .target import Target, runnable


class Cpu(NamedTuple):
    triple: str
    name: str
    features: str  # such as "+avx2,-avx512f"

    def can_run_code_for(self, other: Cpu) -> bool:
        needed = {feature for feature in other.features.split(",") if feature.startswith("+")}
        return self.triple == other.triple and needed <= set(self.features.split(","))


@cache
def cpu_of(target: Target) -> Cpu:
    """The best target is this very CPU. Any other gets just the features that it lists."""
    listed = ",".join(f"+{feature}" for feature in target.features)
    if target not in runnable():
        return Cpu(f"{target.architecture}-unknown-linux-gnu", "generic", listed)
    if target is not runnable()[0] or target.is_arm:
        return Cpu(llvm.get_process_triple(), "generic", listed)
    # A virtual machine may hide features that the CPU's name implies, so all are spelt out.
    features = llvm.get_host_cpu_features().flatten()
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
