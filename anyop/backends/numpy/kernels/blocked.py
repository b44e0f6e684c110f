"""Products whose weights are codes of a few bits, with a scale for each block of the depth.

A panel has one record for each block: its lines of codes, a line of scales, and perhaps a line of
zero points. So reading a panel is one pass through memory, and codes are unpacked in registers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....framework import DType
from ..native.compiler import KernelFunction
from ..native.ir import Index, Pointer, Register
from .arithmetic import across_lanes, maximum
from .epilogue import Access
from .gemm import STREAMING_DISTANCE, Gemm, Unit, prefetch, units
from .multiplying import dot_bytes

VECTORS = 2  # across a panel, whichever kernel reads it

_LARGEST_BYTE = 127
_UNROLLED_DEPTH = 32  # in a turn of the loop through a block


class Record(NamedTuple):
    """A block of a panel, with a vector of each kind for each part of the panel's width."""

    codes: Pointer
    scales: list[Register]
    zero_points: list[Register]


@dataclass(frozen=True)
class BlockFormat:
    """A line has a word for each column. Byte j of it holds the codes j, j + 4, j + 8 and so on
    from its low bits up, so that one shift and one mask leave four neighbours as bytes."""

    bits: int
    block_size: int
    scales: DType  # and zero points
    has_zero_points: bool

    @property
    def codes_per_word(self) -> int:
        return 32 // self.bits

    @property
    def lines(self) -> int:
        """How many lines of codes a record has."""
        return self.block_size // self.codes_per_word

    def record_words(self, width: int) -> int:
        return self.lines * width + (1 + self.has_zero_points) * width * self.scales.bits // 32

    def read(self, f: KernelFunction, start: Pointer) -> Record:
        """Loads a record's numbers, and starts fetching one that is some way ahead."""
        width = VECTORS * f.lanes
        prefetch(start + STREAMING_DISTANCE, 0, self.record_words(width))
        numbers = (start + self.lines * width).of(self.scales)

        def line(index: int) -> list[Register]:
            starts = range(index * width, (index + 1) * width, f.lanes)
            return [(numbers + each).load(f.lanes).to(DType.float32) for each in starts]

        usual = [f.constant(2 ** (self.bits - 1), DType.float32, f.lanes)] * VECTORS
        return Record(start, line(0), line(1) if self.has_zero_points else usual)

    def words(self, f: KernelFunction, record: Record, line: Index) -> list[Register]:
        start = record.codes.in_order() + line * (VECTORS * f.lanes)
        return [(start + v * f.lanes).load(f.lanes) for v in range(VECTORS)]

    def quad(self, word: Register, index: int) -> Register:
        """The codes from 4 * index on, as the four bytes of each lane."""
        mask: int = (2**self.bits - 1) * 0x01010101
        return (word >> self.bits * index) & mask

    def weights(self, record: Record, words: Sequence[Register], index: int) -> list[Register]:
        """(code - zero point) * scale, for one position within each word."""
        quad, byte = divmod(index, 4)
        weights = []
        for word, scale, zero in zip(words, record.scales, record.zero_points, strict=True):
            code = (word >> 8 * byte + self.bits * quad) & 2**self.bits - 1
            weights.append((code.to(DType.float32) - zero) * scale)
        return weights


@dataclass(frozen=True)
class _BlockGemm(Gemm):
    """The `codes` are panels of `codes.blocks` records each."""

    format: BlockFormat

    family = "blocks"

    def first_record(self, f: KernelFunction, unit: Unit) -> Pointer:
        return f.pointer("codes", DType.int32) + unit.panel

    def record_words(self, f: KernelFunction) -> int:
        return self.format.record_words(VECTORS * f.lanes)


@dataclass(frozen=True)
class FewRowsByBlocks(_BlockGemm):
    """Each weight is made in a register, and used at once by all the rows."""

    def sums(
        self, f: KernelFunction, unit: Unit, rows: Sequence[Register], inputs: Sequence[Pointer]
    ) -> list[Register]:
        format, zero = self.format, f.constant(0, DType.float32, f.lanes)
        zeros = [zero] * (len(inputs) * VECTORS)
        with f.loop(0, f.integer("codes.blocks"), carry=zeros) as blocks:
            start = self.first_record(f, unit) + blocks.index * self.record_words(f)
            record = format.read(f, start)
            with f.loop(0, format.lines, carry=blocks.carried) as lines:
                words, totals = format.words(f, record, lines.index), lines.carried
                first = blocks.index * format.block_size + lines.index * format.codes_per_word
                for k in range(format.codes_per_word):
                    weights = format.weights(record, words, k)
                    for r, source in enumerate(inputs):
                        x = (source.in_order() + first)[k]
                        for i, w in enumerate(weights, start=r * VECTORS):
                            totals[i] = f.pinned(f.math("fmuladd", x, w, totals[i]))
            blocks.carried = lines.carried
        return blocks.carried


@dataclass(frozen=True)
class ManyRowsByBlocks(_BlockGemm):
    """A unit first unpacks its panel into this thread's share of `weights`, which are floats."""

    def generate(self, f: KernelFunction) -> None:
        format, width = self.format, VECTORS * f.lanes
        with units(f, width) as unit:
            own = f.thread * f.integer("depth") * width
            target = f.pointer("weights", DType.float32, writes=True) + own
            with f.loop(0, f.integer("codes.blocks"), carry=[target]) as blocks:
                start = self.first_record(f, unit) + blocks.index * self.record_words(f)
                record = format.read(f, start)
                with f.loop(0, format.lines, carry=blocks.carried) as lines:
                    words, (line,) = format.words(f, record, lines.index), lines.carried
                    for k in range(format.codes_per_word):
                        for v, weight in enumerate(format.weights(record, words, k)):
                            (line + (k * width + v * f.lanes)).store(weight)
                    lines.carried = [line + format.codes_per_word * width]
                blocks.carried = lines.carried
            self.multiply(f, unit._replace(panel=own, next_panel=own))


@dataclass(frozen=True)
class BytesByBlocks(_BlockGemm):
    """The source is what `RoundToBytes` made. With its codes q and scale s, a block adds

    sum(q * s * (code - zp) * scale) = (sum(q * code) - zp * sum(q)) * s * scale.
    """

    def sums(
        self, f: KernelFunction, unit: Unit, rows: Sequence[Register], inputs: Sequence[Pointer]
    ) -> list[Register]:
        format, zero = self.format, f.constant(0, DType.float32, f.lanes)
        with f.loop(0, f.integer("codes.blocks"), carry=[zero] * (len(inputs) * VECTORS)) as blocks:
            start = self.first_record(f, unit) + blocks.index * self.record_words(f)
            sources = [each + blocks.index * words_of_bytes(format.block_size) for each in inputs]
            record = format.read(f, start)
            dots = self._dots(f, record, sources)
            for r, words in enumerate(sources):
                numbers = (words + format.block_size // 4).of(DType.float32)
                scale, negated_sum = numbers[0], numbers[1]
                for v in range(VECTORS):
                    i, dot = r * VECTORS + v, dots[r * VECTORS + v].to(DType.float32)
                    centred = f.math("fmuladd", record.zero_points[v], negated_sum, dot)
                    factor = record.scales[v] * scale
                    blocks.carried[i] = f.math("fmuladd", centred, factor, blocks.carried[i])
        return blocks.carried

    def _dots(self, f: KernelFunction, record: Record, rows: Sequence[Pointer]) -> list[Register]:
        format, quads = self.format, self.format.codes_per_word // 4
        zeros = [f.constant(0, DType.int32, f.lanes)] * (len(rows) * VECTORS)
        unrolled = format.lines
        if format.block_size % _UNROLLED_DEPTH == 0:
            unrolled = _UNROLLED_DEPTH // format.codes_per_word
        with f.loop(0, format.lines, unrolled, carry=zeros) as turns:
            dots = turns.carried
            for line in range(unrolled):
                words = format.words(f, record, turns.index + line)
                for quad in range(quads):
                    codes = [format.quad(word, quad) for word in words]
                    for r, source in enumerate(rows):
                        x = (source.in_order() + turns.index * quads)[line * quads + quad]
                        for i, each in enumerate(codes, start=r * VECTORS):
                            dots[i] = f.pinned(dot_bytes(f, dots[i], each, x.splat(f.lanes)))
        return turns.carried


def words_of_bytes(block_size: int) -> int:
    """A block of activations is its int8 codes, then as float32 their scale and minus their sum."""
    return block_size // 4 + 2


@dataclass(frozen=True)
class RoundToBytes:
    """A unit is one block of a row, whose largest magnitude gets the code 127."""

    block_size: int
    source: Access

    family = "pack"

    def generate(self, f: KernelFunction) -> None:
        with f.loop(f.begin, f.end) as blocks:
            row, block = blocks.index // f.integer("blocks"), blocks.index % f.integer("blocks")
            starts = range(0, self.block_size, f.lanes)
            columns = (block * self.block_size + each for each in starts)
            vectors = [self.source.load(f, row, each, None).to(DType.float32) for each in columns]
            largest = f.constant(0, DType.float32, f.lanes)
            for x in vectors:
                largest = maximum(largest, f.math("fabs", x))
            scale = across_lanes("max", largest) / float(_LARGEST_BYTE)
            words = f.pointer("bytes", DType.int32, writes=True)
            words += blocks.index * words_of_bytes(self.block_size)
            total = f.constant(0, DType.float32, f.lanes)
            for start, x in zip(starts, vectors, strict=True):
                codes = f.math("roundeven", x / scale)
                # Without a usable scale the codes are 0, and the scale alone says 0 or NaN.
                codes = (f.math("fabs", codes) <= float(_LARGEST_BYTE)).where(codes, 0.0)
                (words.of(DType.int8) + start).store(codes.to(DType.int8))
                total -= codes
            numbers = (words + self.block_size // 4).of(DType.float32)
            numbers.store(scale.shuffled([0]))
            (numbers + 1).store(across_lanes("sum", total).shuffled([0]))
