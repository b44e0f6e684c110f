"""Kernels in memory, where they stay for the life of the process."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import llvmlite.binding as llvm

from ....framework.preparing import preparing
from .emit import new_machine
from .machines import cpu_of
from .target import Target, runnable

if TYPE_CHECKING:
    from .compiler import Generator

#: What a plan has for a kernel: its generator or, if the plan was saved, the symbol of its code.
KernelKey: TypeAlias = "Generator | str"


class ObjectCode(NamedTuple):
    symbol: str
    arguments: tuple[str, ...]  # their names, in order
    content: bytes


class Kernel(NamedTuple):
    address: int
    code: ObjectCode


_known: dict[str, ObjectCode] = {}  # by symbol


def install(codes: Iterable[ObjectCode]) -> None:
    """Use these rather than compile them."""
    for code in codes:
        _known.setdefault(code.symbol, code)


def compile_missing(keys: Iterable[KernelKey], target: Target, cores: int = 1) -> None:
    """Compile together those that this process has no code for, which is quicker than in turn."""
    with preparing:
        named = {_symbol_of(key, target): key for key in keys}
        missing: dict[str, Any] = {name: key for name, key in named.items() if name not in _known}
        if missing:
            from .compiler import compile_all  # a restored model seldom gets here

            install(ObjectCode(*each) for each in compile_all(missing, target, cores))


@cache
def compile_kernel(key: KernelKey, target: Target) -> Kernel:
    with preparing:  # LLVM's engine is shared
        compile_missing([key], target)
        code = _known[_symbol_of(key, target)]
        return Kernel(_load(code), code)


@cache
def _symbol_of(key: KernelKey, target: Target) -> str:
    if isinstance(key, str):
        return key
    return f"kernel_{hashlib.sha256(f'{target.name} {key!r}'.encode()).hexdigest()[:32]}"


@cache
def _load(code: ObjectCode) -> int:
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code.content))
    _engine().finalize_object()
    address: int = _engine().get_function_address(code.symbol)
    return address


@cache
def _engine() -> Any:
    """Owns all loaded code. It needs a target machine of its own."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine(*cpu_of(runnable()[-1])))
