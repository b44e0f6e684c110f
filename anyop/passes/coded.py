"""What the QDQ rules see of a real value that stands for codes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..framework import DType, Node, Op, Trait, Value
from ..framework.graph import produced_by
from ..ops.quantization import Dequantize
from ..ops.support.granularity import collapsed
from .folding import fold_constant_operands
from .rewrite import Rewriter

BYTES = (DType.int8, DType.uint8)


class Coded(NamedTuple):
    """A Dequantize or Quantize whose scales are positive float32 constants."""

    node: Node
    scale: np.ndarray
    zp: np.ndarray

    @staticmethod
    def of(node: Node, dtype: DType) -> Coded | None:
        """The parameters of `node`, whose codes are of `dtype`. A uniform one becomes a scalar."""
        scale, zp = node.input(1).constant, node.optional(2)
        zps = zp.constant if zp else np.zeros((), dtype.numpy)
        if scale is None or zps is None or node.input(0).shape != node.output.shape:
            return None
        if Trait.ELEMENTWISE not in node.op.traits:  # its parameters serve blocks
            return None
        if scale.dtype != np.float32 or zps.dtype != dtype.numpy:
            return None
        is_usable = np.all((scale >= np.finfo(np.float32).tiny) & (scale < np.inf))
        return Coded(node, collapsed(scale), collapsed(zps)) if is_usable else None

    @property
    def codes(self) -> Value:
        return self.node.input(0)

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.ndim == self.zp.ndim == 0

    def varying_axes(self) -> set[int]:
        """The axes along which a parameter changes, counted from the end."""
        shapes = self.scale.shape, self.zp.shape
        return {axis for shape in shapes for axis in range(-len(shape), 0) if shape[axis] != 1}

    def zero_point(self, build: Rewriter) -> Value | None:
        return build.constant(self.zp) if self.zp.any() else None

    def dequantize(self, build: Rewriter, codes: Value) -> Value:
        return build(Dequantize(), codes, build.constant(self.scale), self.zero_point(build))


def dequantized(value: Value | None, dtypes: tuple[DType, ...] = BYTES) -> Coded | None:
    """The Dequantize behind `value`, if its codes are of one of `dtypes`."""
    found = produced_by(value, Dequantize)
    dtype = found[1].input(0).dtype if found else None
    return Coded.of(found[1], dtype) if found and dtype in dtypes else None


def folded(build: Rewriter, op: Op, *operands: Value) -> Value:
    """The result of `op`, as a constant at once if it can be, since later rules ask."""
    node = build.node(op, operands)
    constants = fold_constant_operands.function(node.op, node, build)
    return constants[0] if isinstance(constants, list) else node.output
