"""How threads talk to each other: through words that they read and update atomically."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....framework import DType
from .ir import Index, Pointer, Register

if TYPE_CHECKING:  # a restored model needs the thread pool's layout, but not the compiler
    from .compiler import KernelFunction

LINE = 16  # words between things that different threads write: two cache lines, as CPUs fetch them


def load(f: KernelFunction, place: Pointer) -> Register:
    return Register(f, f.impure(f"load atomic i64, {place} seq_cst, align 8"), DType.int64)


def update(f: KernelFunction, operation: str, place: Pointer, value: Index) -> Register:
    """An atomic update, which gives the value before it."""
    operand = value if isinstance(value, Register) else f.constant(value)
    return Register(f, f.impure(f"atomicrmw {operation} {place}, {operand} seq_cst"), DType.int64)


def pause(f: KernelFunction) -> None:
    """One turn of a loop that waits."""
    if f.target.is_arm:
        f.invoke("llvm.aarch64.isb", "i32 15")  # ARM's own `yield` takes no time at all
    else:
        f.invoke("llvm.x86.sse2.pause")
