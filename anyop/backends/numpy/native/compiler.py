"""Compiles kernels and keeps them for the life of the process."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from threading import RLock
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm

from ....framework import DType
from .ir import Function, Pointer, Register
from .target import Target, runnable

_compiling = RLock()  # LLVM's context is shared


class KernelFunction(Function):
    """A function that does units `begin` to `end` of a step, as thread number `thread`.

    Its other arguments are 64-bit words in memory, which get their places as they are asked for.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.lanes = target.lanes
        self.begin, self.end, self.thread = (
            Register(self, name, DType.int64) for name in ("%begin", "%end", "%thread")
        )
        self.arguments: dict[str, int] = {}

    def integer(self, name: str) -> Register:
        place = self.arguments.setdefault(name, len(self.arguments))
        return Pointer(self, "%arguments", DType.int64)[place]

    def pointer(self, name: str, dtype: DType = DType.int64, *, writes: bool = False) -> Pointer:
        return self.address(self.integer(name), dtype, writes=writes)

    def address(self, word: Register, dtype: DType, *, writes: bool = False) -> Pointer:
        return Pointer(self, self.pure(f"inttoptr {word} to ptr"), dtype, not writes)

    def first_lanes(self, count: Register) -> Register:
        """The mask of the first `count` lanes, which may be more than there are, or negative."""
        every = self.constant(range(self.lanes), DType.int32)
        return every < count.lesser(self.lanes).to(DType.int32)


class Generator(Hashable, Protocol):
    """All that a kernel's code depends on. Sizes that change from call to call are not in it."""

    def generate(self, f: KernelFunction) -> None: ...


class Kernel(NamedTuple):
    """Machine code, and the names of its arguments in order."""

    address: int
    arguments: tuple[str, ...]
    engine: Any  # owns the code


def source(generator: Generator, target: Target) -> tuple[str, tuple[str, ...]]:
    """A kernel's IR and the names of its arguments."""
    f = KernelFunction(target)
    generator.generate(f)
    parameters = "ptr %arguments, i64 %begin, i64 %end, i64 %thread"
    return f.text("kernel", parameters), tuple(f.arguments)


def machine(target: Target) -> Any:
    """A new target machine. Two engines that share one crash the process."""
    _initialize()
    is_native = target in runnable()
    triple = llvm.get_process_triple() if is_native else f"{target.architecture}-unknown-linux-gnu"
    features = ",".join(f"+{feature}" for feature in target.features)
    # The best target gets this CPU's own scheduling; a lesser one must not gain its features.
    cpu = llvm.get_host_cpu_name() if target in runnable()[:1] else "generic"
    if cpu != "generic":  # a virtual machine may hide features that the CPU's name implies
        features = llvm.get_host_cpu_features().flatten() if not target.is_arm else features
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


@cache
def compile_kernel(generator: Generator, target: Target) -> Kernel:
    text, arguments = source(generator, target)
    with _compiling:
        module = llvm.parse_assembly(text)
        module.verify()
        engine = llvm.create_mcjit_compiler(module, machine(target))
        engine.finalize_object()
        return Kernel(engine.get_function_address("kernel"), arguments, engine)


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
