"""The Fourier transform, and the ops that take complex numbers apart."""

from __future__ import annotations

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....framework.types import differ
from ....ops.elementwise import Add, Multiply, Sqrt
from ....ops.fourier import Fourier
from ....ops.indexing import Gather
from ....ops.shape import Unsqueeze, vector_length
from ..source import SourceNode, reads


@reads("RFFT2D", takes_complex=True)
def real_fourier(node: SourceNode) -> Value:
    if differ(vector_length(node.input(1).tensor), 2):
        raise FormatError(f"it needs two lengths, not {node.input(1).type}")
    height, width = (node(Gather(), node.input(1), i) for i in (0, 1))
    signal = node(Unsqueeze(axes=(-1,)), node.input(0))
    rows = node.hosted(Fourier, signal, axis=-2, length=width, onesided=True)
    is_one_row = height.constant == 1 and (rows.shape or ())[-3:-2] == (1,)
    return rows if is_one_row else node.hosted(Fourier, rows, axis=-3, length=height)


@reads("REAL", "IMAG", "COMPLEX_ABS", takes_complex=True)
def part(node: SourceNode) -> Value:
    if not node.tensor(0).is_complex:
        raise node.unsupported(f"on {node.tensor(0).dtype}")
    re, im = (node(Gather(axis=-1), node.input(0), node.constant(i, DType.int32)) for i in (0, 1))
    if node.op_type != "COMPLEX_ABS":
        return re if node.op_type == "REAL" else im
    return node(Sqrt(), node(Add(), node(Multiply(), re, re), node(Multiply(), im, im)))
