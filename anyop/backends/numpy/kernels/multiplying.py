"""The arithmetic of matrix products: a record for each combination of types and instruction set.

Each has a packer, the tiles that suit it, and an inner step, in which one word of the input meets a
vector of weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ....framework import DType
from ....framework.lengths import ceil_div
from ..native.compiler import KernelFunction
from ..native.ir import Pointer, Register
from ..native.target import Target
from .epilogue import Mask

CHAINS = 8  # independent sums that keep two FMA units busy
_MOST_ROWS = 12  # each takes a general register
_SMALL_TILE_ROWS, _SMALL_TILE_VECTORS = 6, 3  # at most
_X86_SUFFIXES = {
    "pmaddwd": {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"},
    "pmaddubsw": {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"},
}


class Tile(NamedTuple):
    """The part of the result that is held in registers."""

    rows: int
    vectors: int

    @property
    def short(self) -> Tile:
        """The tile that ends a block of rows.

        One that is a row shorter can end nearly any block exactly. That would waste too much of a
        large tile on a few rows, so there it has just enough sums to run at full speed.
        """
        if self.rows <= _SMALL_TILE_ROWS and self.vectors <= _SMALL_TILE_VECTORS:
            return self._replace(rows=max(self.rows - 1, 1))
        return self._replace(rows=min(ceil_div(CHAINS, self.vectors), ceil_div(self.rows, 2)))

    def rows_before_short(self, count: Register) -> Register:
        """How many of `count` rows go into whole tiles. Short tiles take the others."""
        if self.short.rows < self.rows - 1:
            return count - count % self.rows
        tiles = (count + (self.rows - 1)) // self.rows
        excess = tiles * self.rows - count  # of which each short tile takes away one row
        return (tiles - excess).greater(0) * self.rows


@dataclass(frozen=True)
class Arithmetic:
    """Floats. A word is one element. Weights `stored` in a half type are widened as they load."""

    word: DType = DType.float32
    stored: DType = DType.float32
    shift: int = 0  # what is added to each code of the input

    elements: ClassVar[int] = 1  # of depth, in a word
    weight_parts: ClassVar[int] = 1  # the vectors that stand for one of weights
    words_per_step: ClassVar[int] = 1

    def tiles(self, target: Target) -> list[Tile]:
        """For each width, as many rows as leave registers for a line of weights and the input."""
        each = self.word.bits // 32  # registers that a vector takes
        free = target.registers - self.spare_registers(target)
        widths = range(1, (4 if target.registers > 16 else 3) // each + 1)
        return [Tile(min(free // (each * n) - self.weight_parts, _MOST_ROWS), n) for n in widths]

    def cost(self, target: Target) -> float:
        """The time for each element of depth, where a float32 multiply-add takes 1."""
        return 1.0

    def spare_registers(self, target: Target) -> int:
        """How many registers a step needs beside its sums and its weights."""
        return 2 if target.registers > 16 else 1

    def words(self, weights: np.ndarray, run: int) -> np.ndarray:
        """Weights that are [matrix, *depth, column], and are read in runs of `run`, as words."""
        return weights

    def as_stored(self, words: np.ndarray) -> np.ndarray:
        """Some of those words in the type of a panel, which holds them exactly."""
        if self.stored is DType.bfloat16:  # as bits, which spares importing ml_dtypes
            return (words.astype(np.float32, copy=False).view(np.uint32) >> 16).astype(np.uint16)
        return words.astype(self.stored.numpy, copy=False)

    def step(
        self,
        f: KernelFunction,
        totals: Sequence[Register],
        words: Sequence[Pointer],
        line: Pointer,
        masks: Sequence[Mask],
    ) -> list[Register]:
        """A tile's `totals`, plus each row's word of input times a line of a panel."""
        weights, sums = self.load(f, line, masks), list[Register]()
        for word in words:
            x = self.read(f, word)
            for w in weights:
                sums.append(f.pinned(self.accumulate(f, totals[len(sums)], x, w)))
        return sums

    def load(self, f: KernelFunction, line: Pointer, masks: Sequence[Mask]) -> list[Register]:
        """The vectors of one line of a panel."""
        vectors = ((line + v * f.lanes).load(f.lanes, mask) for v, mask in enumerate(masks))
        return [each.to(self.word) for each in vectors]

    def read(self, f: KernelFunction, word: Pointer) -> Register:
        """A word of the input in every lane, as `accumulate` takes it."""
        return word.of(self.word).load().splat(f.lanes)

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        return f.math("fmuladd", x, w, total)


@dataclass(frozen=True)
class _Integers(Arithmetic):
    word: DType = DType.int32
    stored: DType = DType.int32

    def words(self, weights: np.ndarray, run: int) -> np.ndarray:
        """Neighbours along the depth go side by side. Zeros end a run on a whole word."""
        matrices, columns = weights.shape[0], weights.shape[-1]
        runs = np.moveaxis(weights, -1, 1).reshape(matrices, columns, -1, run)
        whole = np.zeros((*runs.shape[:-1], run + -run % self.elements), f"i{4 // self.elements}")
        whole[..., :run] = runs
        return np.moveaxis(whole.view(np.int32), 1, -1)


@dataclass(frozen=True)
class ShortPairs(_Integers):
    """Two int16 products a lane, which never saturate."""

    elements = 2

    def cost(self, target: Target) -> float:
        return 2.0 if target.is_arm else 0.7

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        return total + _dot_shorts(f, x.bits_as(DType.int16), w.bits_as(DType.int16))


@dataclass(frozen=True)
class ByteQuads(_Integers):
    """Four byte products a lane. Flipping a code's top bit shifts it to the other signedness."""

    elements = 4

    def cost(self, target: Target) -> float:
        return 0.25

    def read(self, f: KernelFunction, word: Pointer) -> Register:
        codes = super().read(f, word)
        return codes ^ 0x80808080 if self.shift else codes

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        return dot_bytes(f, total, x, w)


@dataclass(frozen=True)
class SplitQuads(ByteQuads):
    """For an instruction that could saturate. `split_bytes.py` says how it is kept from that."""

    def cost(self, target: Target) -> float:
        return 0.55

    def spare_registers(self, target: Target) -> int:
        return 3


@dataclass(frozen=True)
class SplitOctets(SplitQuads):
    """For small weights, such as those that share one scale. The products of two words are added
    in int16, and then widened together, which takes three multiplications instead of four."""

    words_per_step = 2

    def cost(self, target: Target) -> float:
        return 0.45

    def spare_registers(self, target: Target) -> int:
        return 4

    def step(
        self,
        f: KernelFunction,
        totals: Sequence[Register],
        words: Sequence[Pointer],
        line: Pointer,
        masks: Sequence[Mask],
    ) -> list[Register]:
        width, sums = len(masks) * f.lanes, list[Register]()
        for word in words:
            first, second = self.read(f, word), self.read(f, word + self.elements)
            for column in range(0, width, f.lanes):
                # Two lines would not fit the registers, so each row reads its weights anew.
                pairs = _byte_pairs(f, first, (line + column).load(f.lanes))
                pairs += _byte_pairs(f, second, (line + (width + column)).load(f.lanes))
                sums.append(f.pinned(totals[len(sums)] + _widened_pairs(f, pairs)))
        return sums


@dataclass(frozen=True)
class FlippedQuads(ByteQuads):
    """For the same instruction, when too many weights would have to be split.

    It is given the magnitudes of the weights, and *signed* codes x, so that a pair of products lies
    between -2 * 128 * 128 and 2 * 128 * 127 and fits int16. For a negative weight the bits of x are
    flipped, which gives -x - 1:

        |w| * (-x - 1) = w * x - |w|.

    The bits to flip are packed beside the magnitudes. They also make uint8 codes signed.
    """

    stored: DType = DType.int64  # room for a word of magnitudes and a word of flips

    weight_parts = 2

    def cost(self, target: Target) -> float:
        return 0.6

    def spare_registers(self, target: Target) -> int:
        return 3

    def shortfall(self, weights: np.ndarray) -> np.ndarray:
        """What the sums of each matrix and column lack, for the epilogue to make up."""
        depth = tuple(range(1, weights.ndim - 1))
        return np.asarray(-np.minimum(weights, 0).sum(depth, np.int32))

    def as_stored(self, words: np.ndarray) -> np.ndarray:
        """A line has all its magnitudes, and then all its flips."""
        weights = np.ascontiguousarray(words).view(np.int8)
        flips = (weights >> 7) ^ np.int8(self.shift)
        return np.concatenate([np.abs(weights), flips], axis=-1).view(np.int64)

    def load(self, f: KernelFunction, line: Pointer, masks: Sequence[Mask]) -> list[Register]:
        count = len(masks)
        parts = [(line.of(self.word) + v * f.lanes).load(f.lanes) for v in range(2 * count)]
        return [parts[v].shuffled(range(2 * f.lanes), parts[count + v]) for v in range(count)]

    def read(self, f: KernelFunction, word: Pointer) -> Register:
        return Arithmetic.read(self, f, word)  # the flips do the shifting

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        magnitudes, flips = (w.shuffled(range(first, first + f.lanes)) for first in (0, f.lanes))
        return dot_bytes(f, total, magnitudes, x ^ flips)


@dataclass(frozen=True)
class MixedQuads(ByteQuads):
    """ARM's i8mm multiplies unsigned bytes by signed ones, so uint8 codes need no shift."""

    def accumulate(self, f: KernelFunction, total: Register, x: Register, w: Register) -> Register:
        name, operands = "llvm.aarch64.neon.usdot", (x.bits_as(DType.int8), w.bits_as(DType.int8))
        return f.call(name, DType.int32, f.lanes, total, *operands, suffix=".v16i8")


def dot_bytes(f: KernelFunction, total: Register, left: Register, right: Register) -> Register:
    """`total` plus, in each lane, the products of the four bytes of two words.

    The `right` bytes are signed, and the `left` ones are signed on ARM and unsigned on x86. Before
    VNNI, x86 adds each pair of products in int16, which the caller must keep from saturating.
    """
    operands = left.bits_as(DType.int8), right.bits_as(DType.int8)
    if f.target.dot_bytes == "sdot":
        name = "llvm.aarch64.neon.sdot"
        return f.call(name, DType.int32, f.lanes, total, *operands, suffix=".v16i8")
    if f.target.dot_bytes == "vpdpbusd":
        name = f"llvm.x86.avx512.vpdpbusd.{32 * f.lanes}"
        return f.call(name, DType.int32, f.lanes, total, *operands, suffix=None)
    return total + _widened_pairs(f, _byte_pairs(f, left, right))


def _byte_pairs(f: KernelFunction, unsigned: Register, signed: Register) -> Register:
    """The saturating int16 sums of neighbouring products."""
    return _x86(f, "pmaddubsw", DType.int16, *(x.bits_as(DType.int8) for x in (unsigned, signed)))


def _widened_pairs(f: KernelFunction, shorts: Register) -> Register:
    """The int32 sums of neighbours."""
    return _dot_shorts(f, shorts, f.constant(1, DType.int16, shorts.lanes))


def _dot_shorts(f: KernelFunction, a: Register, b: Register) -> Register:
    """The int32 sums of neighbouring products."""
    if not f.target.is_arm:
        return _x86(f, "pmaddwd", DType.int32, a, b)
    products = a.to(DType.int32) * b.to(DType.int32)
    even, odd = (products.shuffled(range(first, 2 * f.lanes, 2)) for first in (0, 1))
    return even + odd


def _x86(f: KernelFunction, instruction: str, dtype: DType, *operands: Register) -> Register:
    name = f"llvm.x86.{_X86_SUFFIXES[instruction][f.lanes]}"
    return f.call(name, dtype, f.lanes * 32 // dtype.bits, *operands, suffix=None)


class Choice(NamedTuple):
    """When an arithmetic applies."""

    sources: tuple[DType, ...]
    weights: tuple[DType, ...]  # the narrowest dtype that holds them exactly
    instruction: str  # that the target must have
    arithmetic: Arithmetic
    reads: DType | None = None  # what the source is converted to beforehand


_F16, _BF16, _F32, _F64 = DType.float16, DType.bfloat16, DType.float32, DType.float64
_I8, _U8, _I16 = DType.int8, DType.uint8, DType.int16
_FLOATS = _F32, _F16, _BF16

#: The first that applies is taken.
CHOICES = (
    Choice(_FLOATS, (_BF16,), "", Arithmetic(stored=_BF16), reads=_F32),
    Choice(_FLOATS, (_F16,), "float16", Arithmetic(stored=_F16), reads=_F32),
    Choice(_FLOATS, _FLOATS, "", Arithmetic(), reads=_F32),
    Choice((_F64,), (_F64,), "", Arithmetic(_F64, _F64)),
    Choice((_U8,), (_I8,), "vpdpbusd", ByteQuads()),
    Choice((_I8,), (_I8,), "vpdpbusd", ByteQuads(shift=128)),
    Choice((_U8,), (_I8,), "i8mm", MixedQuads()),
    Choice((_I8,), (_I8,), "sdot", ByteQuads()),
    Choice((_U8,), (_I8,), "sdot", ByteQuads(shift=-128)),
    Choice((_U8,), (_I8,), "pmaddubsw", SplitOctets()),
    Choice((_I8,), (_I8,), "pmaddubsw", SplitOctets(shift=128)),
    Choice((_U8,), (_I8,), "pmaddubsw", SplitQuads()),
    Choice((_I8,), (_I8,), "pmaddubsw", SplitQuads(shift=128)),
    Choice((_U8,), (_I8,), "pmaddubsw", FlippedQuads(shift=-128)),
    Choice((_I8,), (_I8,), "pmaddubsw", FlippedQuads()),
    Choice((_I8, _U8, _I16), (_I8, _I16), "", ShortPairs(), reads=_I16),
)
