"""The Fourier transform, and the ops that take complex numbers apart."""

from __future__ import annotations

from ....framework import DType, Value
from ....framework.errors import FormatError
from ....ops.elementwise import Add, Multiply, Sqrt
from ....ops.fourier import Fourier
from ....ops.indexing import Gather
from ....ops.shape import Unsqueeze
from ..source import SourceNode, reads


@reads("RFFT2D", takes_complex=True)
def real_fourier(node: SourceNode) -> Value:
    if len(lengths := node.ints(1)) != 2:
        raise FormatError(f"it needs two lengths, not {lengths}")
    signal = node(Unsqueeze(axes=(-1,)), node.input(0))
    rows = node(Fourier(axis=-2, length=lengths[1], onesided=True), signal)
    is_one_row = lengths[0] == 1 and (rows.shape or ())[-3:-2] == (1,)
    return rows if is_one_row else node(Fourier(axis=-3, length=lengths[0]), rows)


@reads("REAL", "IMAG", "COMPLEX_ABS", takes_complex=True)
def part(node: SourceNode) -> Value:
    if not node.tensor(0).is_complex:
        raise node.unsupported(f"on {node.tensor(0).dtype}")
    re, im = (node(Gather(axis=-1), node.input(0), node.constant(i, DType.int32)) for i in (0, 1))
    if node.op_type != "COMPLEX_ABS":
        return re if node.op_type == "REAL" else im
    return node(Sqrt(), node(Add(), node(Multiply(), re, re), node(Multiply(), im, im)))
