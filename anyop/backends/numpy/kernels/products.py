"""The arithmetic of a matrix product: how one 32-bit word of input meets a vector of weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Register
from ..native.target import Target


@dataclass(frozen=True)
class Product:
    """float32: a word is one element."""

    word: ClassVar[DType] = DType.float32
    elements: ClassVar[int] = 1  # in a word

    def prepare(self, word: Register) -> Register:
        """What is done to each input word once, however many vectors it meets."""
        return word

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        return f.math("fmuladd", x, w, total)


@dataclass(frozen=True)
class ShortProduct(Product):
    """Two int16 products a lane. Unlike x86's byte instruction before VNNI, it never saturates."""

    word = DType.int32
    elements = 2

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        x, w = x.bits_as(DType.int16), w.bits_as(DType.int16)
        if not f.target.is_arm:
            name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[f.lanes]
            return total + f.call(f"llvm.x86.{name}", DType.int32, f.lanes, x, w, suffix=None)
        products = x.to(DType.int32) * w.to(DType.int32)
        even, odd = (products.shuffled(range(first, 2 * f.lanes, 2)) for first in (0, 1))
        return total + (even + odd)


@dataclass(frozen=True)
class ByteProduct(Product):
    """Four byte products a lane, with int8 weights. `flips` adds 128 to the input, modulo 256."""

    flips: bool

    word = DType.int32
    elements = 4

    @staticmethod
    def input_dtype(target: Target) -> DType:
        return DType.int8 if target.dot_bytes == "sdot" else DType.uint8

    def prepare(self, word: Register) -> Register:
        return word ^ 0x80808080 if self.flips else word

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        operands = total, x.bits_as(DType.int8), w.bits_as(DType.int8)
        if f.target.dot_bytes == "sdot":
            return f.call(
                "llvm.aarch64.neon.sdot", DType.int32, f.lanes, *operands, suffix=".v16i8"
            )
        name = f"llvm.x86.avx512.vpdpbusd.{32 * f.lanes}"
        return f.call(name, DType.int32, f.lanes, *operands, suffix=None)
