"""Compiles kernels and keeps them for the life of the process."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm

from ....codegen import code_cache
from ....framework import DType
from ....framework.preparing import preparing
from . import halves
from .ir import Function, Pointer, Register
from .target import Target, runnable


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
        self._prefix = ""

    @contextmanager
    def part(self, name: str, begin: Register, end: Register) -> Iterator[None]:
        """For another generator's code, with units of its own and arguments named `name:...`."""
        whole = self._prefix, self.begin, self.end
        self._prefix, self.begin, self.end = f"{name}:", begin, end
        yield
        self._prefix, self.begin, self.end = whole

    def integer(self, name: str) -> Register:
        place = self.arguments.setdefault(self._prefix + name, len(self.arguments))
        return Pointer(self, "%arguments", DType.int64)[place]

    def pointer(self, name: str, dtype: DType = DType.int64, *, writes: bool = False) -> Pointer:
        return self.address(self.integer(name), dtype, writes=writes)

    def address(self, word: Register, dtype: DType, *, writes: bool = False) -> Pointer:
        return Pointer(self, self.pure(f"inttoptr {word} to ptr"), dtype, not writes)

    def widened(self, x: Register) -> Register:
        return halves.widened(x, self.target)

    def narrowed(self, x: Register, dtype: DType) -> Register:
        return halves.narrowed(x, dtype, self.target)

    def pinned(self, x: Register) -> Register:
        """`x`, computed before any later load that is not `read_only`.

        LLVM likes to start many loads early, and then has to spill a tile that fills the registers.
        """
        if x.lanes * x.dtype.bits > 32 * self.lanes:  # it takes two registers
            lanes = range(x.lanes)
            parts = lanes[: x.lanes // 2], lanes[x.lanes // 2 :]
            low, high = (self.pinned(x.shuffled(each)) for each in parts)
            return low.shuffled(lanes, high)
        constraints = f"={'w' if self.target.is_arm else 'v'},0,~{{memory}}"
        return replace(
            x, name=self.impure(f'call {x.type} asm sideeffect "", "{constraints}"({x})')
        )

    def first_lanes(self, count: Register) -> Register:
        """The mask of the first `count` lanes, which may be more than there are, or negative."""
        every = self.constant(range(self.lanes), DType.int32)
        return every < count.lesser(self.lanes).to(DType.int32)


class Generator(Hashable, Protocol):
    """All that a kernel's code depends on. Sizes that change from call to call are not in it.

    Its repr is the key of the disk cache.
    """

    def generate(self, f: KernelFunction) -> None: ...


class Kernel(NamedTuple):
    """Machine code, and the names of its arguments in order."""

    address: int
    arguments: tuple[str, ...]


@cache
def compile_kernel(generator: Generator, target: Target) -> Kernel:
    key = f"{_toolchain(target)} {generator!r}"
    symbol = f"kernel_{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    with preparing:  # LLVM's context is shared
        entry = code_cache.read(key)
        if entry is None:
            module, arguments = generate_module(generator, target, symbol)
            entry = " ".join(arguments).encode() + b"\n" + machine(target).emit_object(module)
            code_cache.write(key, entry)
        names, _, code = entry.partition(b"\n")
        return Kernel(_load(symbol, code), tuple(names.decode().split()))


def generate_module(generator: Generator, target: Target, symbol: str) -> tuple[Any, list[str]]:
    """A kernel's verified IR, and the names of its arguments."""
    f = KernelFunction(target)
    generator.generate(f)
    module = llvm.parse_assembly(
        f.text(symbol, "ptr %arguments, i64 %begin, i64 %end, i64 %thread")
    )
    module.triple, module.data_layout = machine(target).triple, str(machine(target).target_data)
    module.verify()
    return module, list(f.arguments)


@cache
def machine(target: Target) -> Any:
    return _new_machine(target)


def _new_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    triple, cpu, features = _description(target)
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


@cache
def _description(target: Target) -> tuple[str, str, str]:
    """The best target is this very CPU. Any other gets just the features that it lists."""
    listed = ",".join(f"+{feature}" for feature in target.features)
    if target not in runnable():
        return f"{target.architecture}-unknown-linux-gnu", "generic", listed
    if target is not runnable()[0] or target.is_arm:
        return llvm.get_process_triple(), "generic", listed
    # A virtual machine may hide features that the CPU's name implies, so all are spelt out.
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


@cache
def _toolchain(target: Target) -> str:
    """All that decides a kernel's code, apart from its generator's fields."""
    backend, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted([*backend.glob("kernels/*.py"), *backend.glob("native/*.py")]):
        digest.update(path.read_bytes())
    return f"{digest.hexdigest()} {llvm.llvm_version_info} {target} {_description(target)}"


@cache
def _load(symbol: str, code: bytes) -> int:
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    address: int = _engine().get_function_address(symbol)
    return address


@cache
def _engine() -> Any:
    """Owns all loaded code. It needs a target machine of its own."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(runnable()[-1]))
