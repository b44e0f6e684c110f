"""DequantizePacked: decodes the block formats of GGUF, with gathers and shifts of their bytes.

The numbers below are byte offsets within a block, as ggml's structs lay it out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ....framework import DType
from ....framework.errors import FormatError, UnsupportedError
from ....framework.types import require_shape
from ....ops.indexing import Gather
from ....ops.logic import BitCast, Logical, Shift
from ....ops.support.terms import Term
from ..source import SourceNode, reads
from ..tensors import read_dtype

_REALS = (DType.float32, DType.float16, DType.bfloat16, DType.float64)

# What each code stands for, in the formats whose steps are uneven.
_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


@dataclass(frozen=True)
class _Blocks:
    """The bytes, with one row for each block. Each method decodes a field from every row."""

    rows: Term

    def bits(self, offsets: ArrayLike, shifts: ArrayLike = 0, width: int = 8) -> Term:
        """The `width` bits above `shifts` in the bytes at `offsets`, as int32."""
        offsets, shifts = (np.ravel(each) for each in np.broadcast_arrays(offsets, shifts))
        taken = self.rows.apply(Gather(axis=1), self.rows.constant(offsets, DType.int64))
        shifted = taken.apply(Shift(direction="right"), taken.constant(shifts))
        return shifted.apply(Logical(function="and"), 2**width - 1).cast(DType.int32)

    def codes(self, start: int, count: int, width: int, run: int) -> Term:
        """`count` codes of `width` bits, from the byte at `start` on.

        They are stored in groups of `run` bytes. The first `run` codes of a group are in the lowest
        bits of its bytes, the next `run` codes in the bits above those, and so on.
        """
        group, place = np.divmod(np.arange(count), run * 8 // width)
        return self.bits(start + group * run + place % run, place // run * width, width)

    def signed_bytes(self, start: int, count: int) -> Term:
        unsigned = self.bits(start + np.arange(count))
        return unsigned.where(unsigned < 128, unsigned - 256)

    def half(self, start: int) -> Term:
        """The float16 at `start`, as float32."""
        word = (self.bits(start) + self.bits(start + 1) * 256).cast(DType.uint16)
        return word.apply(BitCast(dtype=DType.float16)).wide

    def single(self, start: int) -> Term:
        """The float32 at `start`."""
        word = self.bits(start) + self.bits(start + 1) * 2**8 + self.bits(start + 2) * 2**16
        return (word + self.signed_bytes(start + 3, 1) * 2**24).apply(BitCast(dtype=DType.float32))


def _real(codes: Term) -> Term:
    return codes.cast(DType.float32)


def _look_up(table: ArrayLike, codes: Term) -> Term:
    return codes.constant(table, DType.float32).apply(Gather(), codes)


def _each(scales: Term, times: int) -> Term:
    """Repeat the scale of each part of a block `times`, once for each element of the part."""
    parts = np.repeat(np.arange(scales.sizes[1]), times)
    return scales.apply(Gather(axis=1), scales.constant(parts, DType.int64))


def _five_bits(b: _Blocks, start: int) -> Term:
    return b.codes(start, 32, 1, 1) * 16 + b.codes(start + 4, 32, 4, 16)


def _two_bit_superblock(b: _Blocks) -> Term:
    scales, offsets = (_real(b.bits(np.arange(16), shift, 4)) for shift in (0, 4))
    codes = _real(b.codes(16, 256, 2, 32))
    return _each(b.half(80) * scales, 16) * codes - _each(b.half(82) * offsets, 16)


def _three_bit_superblock(b: _Blocks) -> Term:
    scales = b.codes(96, 16, 4, 8) + b.codes(104, 16, 2, 4) * 16 - 32
    codes = b.codes(32, 256, 2, 32) + b.codes(0, 256, 1, 32) * 4 - 4
    return _each(b.half(108) * _real(scales), 16) * _real(codes)


def _affine_superblock(b: _Blocks, codes: Term) -> Term:
    """q4_k and q5_k, whose eight scales and eight offsets of six bits share twelve bytes.

    The first four scales and offsets are the low six bits of the first eight bytes. The others have
    their high two bits at the top of those bytes, and their low four bits in the last four bytes.
    """

    def six_bits(start: int, shift: int) -> Term:
        parts = np.arange(8) % 4
        early = b.bits(start + parts, 0, 6)
        late = b.bits(12 + parts, shift, 4) + b.bits(start + parts, 6, 2) * 16
        return _real(early.where(early.constant(np.arange(8) < 4, DType.bool), late))

    scales, offsets = b.half(0) * six_bits(4, 0), b.half(2) * six_bits(8, 4)
    return _each(scales, 32) * _real(codes) - _each(offsets, 32)


def _six_bit_superblock(b: _Blocks) -> Term:
    codes = b.codes(0, 256, 4, 64) + b.codes(128, 256, 2, 32) * 16 - 32
    return _each(b.half(208) * _real(b.signed_bytes(192, 16)), 16) * _real(codes)


def _nonlinear_superblock(b: _Blocks) -> Term:
    scales = b.codes(4, 8, 4, 1) + b.codes(2, 8, 2, 1) * 16 - 32
    return _each(b.half(0) * _real(scales), 32) * _look_up(_NONLINEAR, b.codes(8, 256, 4, 16))


def _ternary_superblock(b: _Blocks) -> Term:
    """tq1_0. A byte b holds up to five codes: the first digits of b / 256 in base 3."""
    runs = ((range(32), 5), (range(32, 48), 5), (range(48, 52), 4))
    places = [(at, digit) for run, digits in runs for digit in range(digits) for at in run]
    offsets, digits = np.transpose(places)
    fractions = b.bits(offsets)
    moved = (fractions * fractions.constant(3**digits)).apply(Logical(function="and"), 255)
    return b.half(52) * _real(moved * 3 / 256 - 1)


def _microscaled(b: _Blocks) -> Term:
    halved_scales = 2.0 ** (np.arange(256) - 128)
    return _look_up(halved_scales, b.bits(0)) * _look_up(_DOUBLED_FLOAT4, b.codes(1, 32, 4, 16))


def _float8_scaled(b: _Blocks) -> Term:
    exponent, fraction = np.divmod(np.arange(256) % 128, 8)
    halved_scales = (fraction / 8 + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 8)
    halved_scales[127] = 0  # the code of NaN
    scales = _each(_look_up(halved_scales, b.bits(np.arange(4))), 16)
    return scales * _look_up(_DOUBLED_FLOAT4, b.codes(4, 64, 4, 8))


#: For each format: the elements in a block, the bytes in a block, and the decoder. The other GGUF
#: formats are not supported, since they need codebooks of thousands of entries.
FORMATS: dict[str, tuple[int, int, Callable[[_Blocks], Term]]] = {
    "q1_0": (128, 18, lambda b: b.half(0) * _real(b.codes(2, 128, 1, 1) * 2 - 1)),
    "q2_0": (64, 18, lambda b: b.half(0) * _real(b.codes(2, 64, 2, 1) - 1)),
    "q4_0": (32, 18, lambda b: b.half(0) * _real(b.codes(2, 32, 4, 16) - 8)),
    "q4_1": (32, 20, lambda b: b.half(0) * _real(b.codes(4, 32, 4, 16)) + b.half(2)),
    "q5_0": (32, 22, lambda b: b.half(0) * _real(_five_bits(b, 2) - 16)),
    "q5_1": (32, 24, lambda b: b.half(0) * _real(_five_bits(b, 4)) + b.half(2)),
    "q8_0": (32, 34, lambda b: b.half(0) * _real(b.signed_bytes(2, 32))),
    "q8_1": (32, 36, lambda b: b.half(0) * _real(b.signed_bytes(4, 32))),
    "q2_k": (256, 84, _two_bit_superblock),
    "q3_k": (256, 110, _three_bit_superblock),
    "q4_k": (256, 144, lambda b: _affine_superblock(b, b.codes(16, 256, 4, 32))),
    "q5_k": (
        256,
        176,
        lambda b: _affine_superblock(b, b.codes(48, 256, 4, 32) + b.codes(16, 256, 1, 32) * 16),
    ),
    "q6_k": (256, 210, _six_bit_superblock),
    "q8_k": (256, 292, lambda b: b.single(0) * _real(b.signed_bytes(4, 256))),
    "iq4_nl": (32, 18, lambda b: b.half(0) * _look_up(_NONLINEAR, b.codes(2, 32, 4, 16))),
    "iq4_xs": (256, 136, _nonlinear_superblock),
    "tq1_0": (256, 54, _ternary_superblock),
    "tq2_0": (256, 66, lambda b: b.half(64) * _real(b.codes(0, 256, 2, 32) - 1)),
    "mxfp4": (32, 17, _microscaled),
    "nvfp4": (64, 36, _float8_scaled),
}


@reads("DequantizePacked", since=29)
def dequantize_packed(node: SourceNode) -> Term:
    formats = {f"gguf:{name}": layout for name, layout in FORMATS.items()}
    elements, size, decode = node.choice("format", None, formats)
    x, shape = node.term(0), node.attribute("shape")
    if (dtype := read_dtype(node.attribute("output_dtype", 1))) not in _REALS:
        raise UnsupportedError(f"DequantizePacked to {dtype}")
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise FormatError(f"its shape {list(shape)} does not end in whole blocks of {elements}")
    if x.dtype is not DType.uint8:
        raise FormatError(f"it takes bytes, not {x.dtype}")
    count = math.prod(shape) // elements
    require_shape("its input", x.type, (count * size,))
    values: Term = decode(_Blocks(x.reshape((count, size))))
    return values.reshape(shape).cast(dtype)
