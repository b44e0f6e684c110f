"""Backward ops are saved as the forward ops that they are made of. These two have no such form."""

from __future__ import annotations

from ....framework.errors import UnsupportedError
from ....ops.accumulation import SerialMatMul
from ....ops.training.dropout import DropoutMask
from ..target import TargetNode, writes


@writes(DropoutMask)
def dropout_mask(node: TargetNode) -> str:
    raise UnsupportedError("ONNX's random ops leave their generator to the runtime")


@writes(SerialMatMul)
def serial_matmul(node: TargetNode) -> str:
    raise UnsupportedError("ONNX's MatMul leaves its accumulator to the runtime")
