"""Turns the generators of kernels into object code, or finds that in the cache."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Protocol

import llvmlite.binding as llvm

from ....codegen import code_cache
from ....framework import DType
from . import halves
from .ir import Function, Pointer, Register
from .machines import cpu_of
from .parallel import object_codes
from .target import Target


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


def compile_all(
    generators: Mapping[str, Generator], target: Target, cores: int
) -> Iterator[tuple[str, tuple[str, ...], bytes]]:
    """Each symbol of `generators`, with the names of its kernel's arguments and its object code."""
    keys = {name: f"{_toolchain(target)} {name} {each!r}" for name, each in generators.items()}
    entries = {name: entry for name, key in keys.items() if (entry := code_cache.read(key))}
    functions = {name: KernelFunction(target) for name in generators if name not in entries}
    texts = (generate_ir(generators[name], f, name) for name, f in functions.items())
    codes = object_codes(texts, len(functions), cpu_of(target), cores) if functions else []
    for (name, f), code in zip(functions.items(), codes, strict=True):
        entries[name] = " ".join(f.arguments).encode() + b"\n" + code
        code_cache.write(keys[name], entries[name])
    for name, entry in entries.items():
        arguments, _, code = entry.partition(b"\n")
        yield name, tuple(arguments.decode().split()), code


def generate_ir(generator: Generator, f: KernelFunction, symbol: str) -> str:
    """Afterwards the new function `f` knows the kernel's arguments."""
    generator.generate(f)
    return f.text(symbol, "ptr %arguments, i64 %begin, i64 %end, i64 %thread")


@cache
def _toolchain(target: Target) -> str:
    """All that decides a kernel's code, apart from its generator's fields."""
    backend, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted([*backend.glob("kernels/*.py"), *backend.glob("native/*.py")]):
        digest.update(path.read_bytes())
    return f"{digest.hexdigest()} {llvm.llvm_version_info} {target} {cpu_of(target)}"
