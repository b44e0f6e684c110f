"""The arithmetic of matrix products: a record for each combination of types and instruction set.

Each has a packer, the tiles that suit it, and an inner step, in which one 32-bit word of the input
meets a vector of weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from ..native.target import Target
from .epilogue import Mask


@dataclass(frozen=True)
class Arithmetic:
    """float32 by float32. A word is one element."""

    word: ClassVar[DType] = DType.float32
    elements: ClassVar[int] = 1  # of depth, in a word
    columns: ClassVar[int] = 1  # whose weights share a word
    shift: ClassVar[int] = 0  # what is added to each code of the input

    def vector_counts(self, target: Target) -> Sequence[int]:
        """The widths that a tile may have."""
        return range(self.columns, (4 if target.registers > 16 else 3) + 1, self.columns)

    def words(self, weights: np.ndarray, run: int) -> np.ndarray:
        """Weights that are [matrix, *depth, column], and are read in runs of `run`, as words."""
        return weights

    def compressed(self, panels: np.ndarray, lanes: int) -> np.ndarray:
        """Panels of those words as they are stored."""
        return panels

    def load(self, f: KernelFunction, line: Pointer, masks: Sequence[Mask]) -> list[Register]:
        """The vectors of one line of a panel."""
        return [(line + v * f.lanes).load(f.lanes, mask) for v, mask in enumerate(masks)]

    def prepare(self, word: Register) -> Register:
        """What is done to each input word once, however many vectors it meets."""
        return word

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        return f.math("fmuladd", x, w, total)


@dataclass(frozen=True)
class UpperHalves(Arithmetic):
    """float32 weights whose lower 16 bits are all zero, as those trained in bfloat16 are.

    Two vectors' upper halves share one vector of words, which halves the traffic and loses nothing.
    """

    columns = 2

    def compressed(self, panels: np.ndarray, lanes: int) -> np.ndarray:
        pairs = panels.view(np.uint32).reshape(*panels.shape[:-1], -1, 2, lanes)
        words = pairs[..., 0, :] >> 16 | pairs[..., 1, :]
        return words.reshape(*panels.shape[:-1], -1).view(np.float32)

    def load(self, f: KernelFunction, line: Pointer, masks: Sequence[Mask]) -> list[Register]:
        pairs = super().load(f, line.of(DType.uint32), masks[::2])
        halves = (half for pair in pairs for half in (pair << 16, pair & 0xFFFF0000))
        return [half.bits_as(DType.float32) for half in halves]


@dataclass(frozen=True)
class _Integers(Arithmetic):
    word = DType.int32

    def words(self, weights: np.ndarray, run: int) -> np.ndarray:
        """Neighbours along the depth go side by side. Zeros end a run on a whole word."""
        matrices, columns = weights.shape[0], weights.shape[-1]
        runs = np.moveaxis(weights, -1, 1).reshape(matrices, columns, -1, run)
        whole = np.zeros((*runs.shape[:-1], run + -run % self.elements), f"i{4 // self.elements}")
        whole[..., :run] = runs
        return np.moveaxis(whole.view(np.int32), 1, -1)


@dataclass(frozen=True)
class ShortPairs(_Integers):
    """Two int16 products a lane. Unlike x86's byte instruction before VNNI, it never saturates."""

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
class ByteQuads(_Integers):
    """Four byte products a lane. Flipping a code's top bit shifts it to the other signedness."""

    shift: int = 0  # type: ignore[misc]

    elements = 4

    def prepare(self, word: Register) -> Register:
        return word ^ 0x80808080 if self.shift else word

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        operands = total, x.bits_as(DType.int8), w.bits_as(DType.int8)
        if f.target.dot_bytes == "sdot":
            name, suffix = "llvm.aarch64.neon.sdot", ".v16i8"
            return f.call(name, DType.int32, f.lanes, *operands, suffix=suffix)
        name = f"llvm.x86.avx512.vpdpbusd.{32 * f.lanes}"
        return f.call(name, DType.int32, f.lanes, *operands, suffix=None)


class Choice(NamedTuple):
    """When an arithmetic applies."""

    sources: tuple[DType, ...]
    weights: tuple[DType, ...]  # the narrowest dtype that holds them exactly
    instruction: str  # that the target must have
    arithmetic: Arithmetic
    reads: DType | None = None  # what the source is converted to beforehand


_F32, _I8, _U8, _I16 = DType.float32, DType.int8, DType.uint8, DType.int16

#: The first that applies is taken.
CHOICES = (
    Choice((_F32,), (_F32,), "", Arithmetic()),
    Choice((_F32,), (DType.bfloat16,), "", UpperHalves()),
    Choice((_U8,), (_I8,), "vpdpbusd", ByteQuads()),
    Choice((_I8,), (_I8,), "vpdpbusd", ByteQuads(shift=128)),
    Choice((_I8,), (_I8,), "sdot", ByteQuads()),
    Choice((_U8,), (_I8,), "sdot", ByteQuads(shift=-128)),
    Choice((_I8, _U8, _I16), (_I8, _I16), "", ShortPairs(), reads=_I16),
)
