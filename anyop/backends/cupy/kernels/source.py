"""The generated part of a kernel, and its compilation by NVRTC.

Only type names, numbers and the names in this package go into the source: nothing from a model.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from ....codegen import code_cache
from ....codegen.tracing import Formula
from ....framework.errors import BackendError
from .formulas import C_TYPES, reductions, statements

THREADS = 256  # in every block, as in tensors.cuh
_TEMPLATES = ("tensors", "windows", "gemm", "rows", "resample", "gather")
# CuPy's own compiler appends -ftz=true to any options, so it is not used.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--ptxas-options=--verbose")


class Kernel(NamedTuple):
    name: str
    definition: str  # what follows the templates

    @property
    def family(self) -> str:
        return self.name.rpartition("_")[0]


@lru_cache(maxsize=4096)
def instantiate(
    template: str,
    settings: tuple[tuple[str, int | str], ...],
    fields: tuple[tuple[str, str], ...],
    formula: Formula,
) -> Kernel:
    """`template` for a struct with `settings`, with `fields` by name and type, and an epilogue."""
    lines = [
        f"using {name} = {value};" if name.istitle() else f"static constexpr auto {name} = {value};"
        for name, value in settings
    ]
    lines += [f"alignas(8) {type} {name};" for name, type in fields]
    lines += _along_row(formula) if template == "rows" else _for_pack(formula)
    body = "\n".join(_indented(lines))
    name = f"{template}_{hashlib.sha256(body.encode()).hexdigest()[:16]}"
    struct = name.capitalize()
    entry = f"KERNEL {name}(const {struct} k)"
    return Kernel(name, f"struct {struct} {{\n{body}\n}};\n{entry} {{\n  {template}(k);\n}}\n")


def _for_pack(formula: Formula) -> list[str]:
    inputs = [each.detail for each in formula if each.function == "input"]
    last = len(formula) - 1
    body = [
        *(f"const auto x{i} = operand{i}.load<LANES>(place, column);" for i in inputs if i),
        f"Pack<{C_TYPES[formula[last].dtype]}, LANES> y;",
        "#pragma unroll",
        "for (int lane = 0; lane < LANES; ++lane) {",
        *_indented([*statements(formula, last, "x{}[lane]".format), f"y[lane] = t{last};"]),
        "}",
        "result.store(place, column, y);",
    ]
    header = "INLINE void finish(const Place<RANK>& place, int column, const X& x0) const {"
    return ["template <class X>", header, *_indented(body), "}"]


def _along_row(formula: Formula) -> list[str]:
    def read(i: int) -> str:
        return f"{f'operand{i}' if i else 'source'}.load<1>(place, column)[0]"

    passes, known = reductions(formula, read)
    last = len(formula) - 1
    store = f"result.store(place, column, Pack<{C_TYPES[formula[last].dtype]}, 1>{{{{t{last}}}}});"
    final = _indented([*statements(formula, last, read, known), store])
    body = [*passes, "row.each([&](int column) {", *final, "});"]
    header = "INLINE void finish(const Place<RANK>& place, const R& row) const {"
    return ["template <class R>", header, *_indented(body), "}"]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


@cache
def _templates() -> str:
    return "\n".join((files(__package__) / f"{name}.cuh").read_text("utf-8") for name in _TEMPLATES)


def source_of(kernels: Sequence[Kernel]) -> str:
    return "\n".join([_templates(), *(kernel.definition for kernel in kernels)])


def compile_source(source: str, architecture: str) -> tuple[bytes, str]:
    """A cubin for a compute capability such as "90", and the log. This needs no GPU or driver."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source, "anyop.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"--gpu-architecture=sm_{architecture}"))
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        fact = f"NVRTC cannot compile for sm_{architecture}: {error}"
        raise BackendError(fact, hint=nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def cubin_of(kernel: Kernel, architecture: str) -> bytes:
    """A kernel's machine code, from the cache on disk or else compiled and put there."""
    from cupy.cuda import nvrtc

    source = source_of([kernel])
    key = f"NVRTC {nvrtc.getVersion()} {OPTIONS} sm_{architecture}\n{source}"
    if (cubin := code_cache.read(key)) is None:
        cubin, _ = compile_source(source, architecture)
        code_cache.write(key, cubin)
    return cubin
