"""Products and gathers whose weights stay as narrow codes, with a scale for each block of them."""

from __future__ import annotations

import math
from typing import Annotated

from ..framework import AtLeast, Axis, DType, Kind, TensorType, op
from ..framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ..framework.types import common_dtype, differ, product, require_shape
from .activation import Clip
from .elementwise import Remainder
from .indexing import Concat, Gather
from .linear import MatMul
from .logic import Shift
from .quantization import Dequantize
from .support.composite import Composite
from .support.granularity import count_blocks
from .support.slicing import along
from .support.terms import Term
from .support.vocabulary import Count


@op
class UnpackCodes(Composite):
    """Unpack each byte along the last axis into 8 / `bits` uint8 codes, low bits first."""

    bits: int

    def validate(self) -> None:
        _require_bits(self.bits)

    def infer(self, packed: TensorType) -> TensorType:
        if packed.dtype is not DType.uint8:
            raise DTypeError(f"packed codes must be uint8, not {packed.dtype}")
        if packed.rank == 0:
            raise ShapeError("packed codes need a last axis")
        shape = packed.shape
        return packed.reshaped(shape and (*shape[:-1], product((shape[-1], 8 // self.bits))))

    def decompose(self, packed: Term) -> Term:
        parts: list[Term] = [
            (packed.apply(Shift(direction="right"), start) & (2**self.bits - 1)).unsqueeze(-1)
            for start in range(0, 8, self.bits)
        ]
        joined = parts[0].apply(Concat(axis=-1), *parts[1:])
        return joined.regroup(packed.rank - 1, packed.rank + 1, packed.length(-1) * len(parts))


@op
class BlockMatMul(Composite):
    """x @ transpose(weight) + bias, for a weight of [columns, depth] that is quantised in blocks.

    The weight is (code - zp) * scale, with a scale and a zero point for each `block_size` codes of
    a row. `codes` has a row of uint8 for each column of the result: whole blocks, packed as
    UnpackCodes reads them. `scales` and `zps` are [columns, blocks]. Zero points are uint8, or of
    the type of x, and default to 2 ** (bits - 1).
    """

    depth: Count
    block_size: Count
    bits: int = 4
    #: The least precise type that a kernel may round x to: a half type, or int8 with a scale for
    #: each block. The definition rounds nothing.
    activations: DType | None = None

    def validate(self) -> None:
        _require_bits(self.bits)
        if self.block_size * self.bits % 8:
            raise InvalidAttributeError(f"a block of {self.block_size} codes is not whole bytes")
        if self.activations not in (None, DType.float16, DType.bfloat16, DType.int8):
            raise InvalidAttributeError(f"activations cannot be rounded to {self.activations}")

    @property
    def blocks(self) -> int:
        """The number of blocks in each row of the weight."""
        return int(count_blocks(self.depth, self.block_size))

    def infer(
        self,
        x: TensorType,
        codes: TensorType,
        scales: TensorType,
        zps: TensorType | None = None,
        bias: TensorType | None = None,
    ) -> TensorType:
        real_zps = zps if zps and zps.dtype is not DType.uint8 else None
        common_dtype(x, scales, real_zps, bias, kind=Kind.FLOAT)
        UnpackCodes(bits=self.bits).infer(codes)
        require_shape("the codes", codes, (None, self.blocks * self.block_size * self.bits // 8))
        columns = codes.dims(2)[0]
        require_shape("the scales", scales, (columns, self.blocks))
        require_shape("the zero points", zps, (columns, self.blocks))
        require_shape("the bias", bias, (columns,))
        if x.rank == 0 or differ(x.dims(1)[-1], self.depth):
            raise ShapeError(f"the weight has a depth of {self.depth}, but x is {x}")
        return x.reshaped(x.shape and (*x.shape[:-1], columns))

    def decompose(
        self, x: Term, codes: Term, scales: Term, zps: Term | None = None, bias: Term | None = None
    ) -> Term:
        codes = unpacked(codes, self.bits)
        zps = zps or codes.constant(2 ** (self.bits - 1))
        op = Dequantize(group_shape=(1, self.block_size))
        weight = codes.cast(zps.dtype).apply(op, scales, zps)
        if self.depth % self.block_size:
            weight = weight.slice(1, 0, self.depth)
        y = x.apply(MatMul(), weight.transpose(1, 0))
        return y + bias if bias else y

    def flops(self, x: TensorType, codes: TensorType, *_: object) -> int:
        return 2 * math.prod(x.sizes) * codes.sizes[0]


@op
class BlockGather(Composite):
    """Gather along `axis` from Dequantize(codes, scales, zps), dequantising only what is taken.

    `block_size` codes along `block_axis` share a scale and a zero point. Scales and zero points
    have the rank of the codes. If `bits` is given, the codes are packed along their last axis as
    UnpackCodes reads them, and the zero points default to 2 ** (bits - 1). An index outside the
    axis gives zeros.
    """

    block_size: Count
    axis: Axis = 0
    block_axis: Axis = -1
    bits: Annotated[int, AtLeast(2)] | None = None

    def infer(
        self,
        codes: TensorType,
        indices: TensorType,
        scales: TensorType,
        zps: TensorType | None = None,
    ) -> TensorType:
        if self.bits:
            if self.bits < 8 and self.axis + 1 == codes.rank:
                raise ShapeError("codes cannot be gathered along the axis in which they are packed")
            codes = UnpackCodes(bits=self.bits).infer(codes)
        if codes.rank is None:
            return TensorType(Dequantize().result_dtype(codes, scales, zps), None)
        for name, each in ("the scales", scales), ("the zero points", zps):
            require_shape(name, each, (None,) * codes.rank)
        op = Dequantize(group_shape=along(self.block_axis, codes.rank, self.block_size))
        return Gather(axis=self.axis).infer(op.infer(codes, scales, zps), indices)

    def decompose(self, codes: Term, indices: Term, scales: Term, zps: Term | None = None) -> Term:
        indices = indices.cast(DType.int64)
        codes, zps = codes.wide, zps and zps.wide  # few libraries gather less than a byte
        length = codes.index(codes.length(self.axis)).reshape(())
        is_inside = (indices >= -length) & (indices < length)
        places = indices.apply(Remainder(), length)  # results for outside indices are zeroed below
        is_across_blocks = self.axis == self.block_axis

        def of_each_place(parameter: Term) -> Term:
            blocks = places // self.block_size if is_across_blocks else places
            # A parameter that broadcasts along the axis has only the entry 0.
            last = parameter.index(parameter.length(self.axis) - 1).reshape(())
            return parameter.apply(Gather(axis=self.axis), blocks.apply(Clip(), None, last))

        taken = unpacked(codes.apply(Gather(axis=self.axis), places), self.bits or 8)
        zps = zps and of_each_place(zps)
        if self.bits and not zps:
            zps = taken.constant(2 ** (self.bits - 1))
        op = Dequantize()
        if not is_across_blocks:  # the axes of the indices have taken the place of `axis`
            moved = self.block_axis + (indices.rank - 1) * (self.block_axis > self.axis)
            op = Dequantize(group_shape=along(moved, taken.rank, self.block_size))
        y = taken.apply(op, of_each_place(scales), zps)
        return y.where(is_inside.unsqueeze(*range(self.axis + 1 - codes.rank, 0)), 0)


def unpacked(packed: Term, bits: int) -> Term:
    return packed if bits == 8 else packed.apply(UnpackCodes(bits=bits))


def _require_bits(bits: int) -> None:
    if bits not in (2, 4, 8):
        raise InvalidAttributeError(f"bits must be 2, 4 or 8, not {bits}")
