"""Graphs that reach each tile and each arithmetic, which conformance cases are too small to do."""

from typing import NamedTuple

import numpy as np

from anyop.framework import Builder, Graph, TensorType
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.elementwise import Add
from anyop.ops.integer import IntegerConv, IntegerMatMul, Requantize
from anyop.ops.linear import MatMul
from anyop.ops.normalization import Softmax
from anyop.ops.reduction import ReduceMean
from tests.backends.samples import load, unet

rng = np.random.default_rng(0)
NXC = {"data_format": "NXC", "pads_begin": (1, 1), "pads_end": (1, 1)}


class Workload(NamedTuple):
    graph: Graph
    x: np.ndarray
    code: tuple[str, ...] = ()  # what its kernels must contain


def real(*shape, dtype=np.float32):
    return rng.uniform(-1, 1, shape).astype(dtype)


def codes(dtype, *shape):
    return rng.integers(0, 256, shape).astype(dtype)


def chain(x, *links, code):
    """Each link is an op, and the constants that follow its first operand."""
    build = Builder()
    y = build.input("x", TensorType.of(x))
    for op, *constants in links:
        y = build(op, y, *(None if c is None else build.constant(c) for c in constants))
    return Workload(build.finish({"y": y}), x, code)


def tile(rows, columns):
    return f"TILE_ROWS = {rows};\n  static constexpr auto TILE_COLUMNS = {columns};"


def quantized_net():
    """A stem, a depthwise and a pointwise layer with a residual, as a QDQ quantiser writes them."""
    weights = {"s": np.float32(0.05), "z": np.uint8(121)}
    lines = ["xq = QuantizeLinear (x, s, z)", "y0 = DequantizeLinear (xq, s, z)"]

    def layer(i, formula):
        lines.append(f"r{i} = {formula}")
        lines.append(f"q{i} = QuantizeLinear (r{i}, s, z) y{i} = DequantizeLinear (q{i}, s, z)")

    for i, shape in enumerate([(8, 3, 3, 3), (8, 1, 3, 3), (8, 8, 1, 1)], start=1):
        weights |= {f"w{i}": codes(np.int8, *shape), f"s{i}": 0.005 + real(8) / 500}
        lines.append(f"d{i} = DequantizeLinear <axis = 0> (w{i}, s{i})")
        attributes = f"pads = {[shape[2] // 2] * 4}, group = {8 if shape[1] == 1 else 1}"
        layer(i, f"Conv <{attributes}> (y{i - 1}, d{i})")
    layer(4, "Add (y3, y1)")
    layer(5, "MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (y4)")
    return load(
        f"net (float[N, 3, H, W] x) => (uint8[N, 8, ?, ?] q5) {{ {' '.join(lines)} }}", **weights
    )


WORKLOADS = {
    "largest tile, with a residual": chain(
        real(2, 9, 9, 8),
        (Conv(**NXC), real(228, 8, 3, 3), real(228)),
        (Add(), real(2, 9, 9, 228)),
        (Relu(),),
        code=(tile(128, 128),),
    ),
    "float16, summed in float32": chain(
        real(150, 300, dtype=np.float16) + np.float16(1),
        (MatMul(), real(300, 132, dtype=np.float16) + np.float16(1)),
        code=(tile(128, 64), "Tensor<Half, 2, PACKED>"),
    ),
    "split depth, ragged everywhere": chain(
        real(3, 701), (MatMul(), real(701, 67)), (Relu(),), code=(tile(64, 64), "reduce<SUM")
    ),
    "groups of unsigned codes": chain(
        codes(np.uint8, 1, 12, 11, 24),
        (
            IntegerConv(groups=2, **NXC),
            *(codes(np.int8, 40, 12, 3, 3), codes(np.int32, 40), np.uint8(3)),
        ),
        (Requantize(rounding="double"), np.int32(1_518_500_250), np.int32(-10), np.int8(-5)),
        code=(tile(128, 32), "Quads<0x80808080>"),
    ),
    "largest tile of signed codes": chain(
        codes(np.int8, 200, 64),
        (IntegerMatMul(), codes(np.uint8, 64, 256), np.int8(-7), np.uint8(128)),
        (Requantize(), 0.001 + real(256) / 2000),
        code=(tile(128, 128), "Quads<0x0>"),
    ),
    "long rows": chain(real(3, 1500), (Softmax(),), code=("TEAM = 256",)),
    "columns": chain(
        real(2, 49, 40), (ReduceMean(axes=(1,)),), code=("TEAM = 8", "INTERLEAVED = 1")
    ),
    "float model": Workload(unet(), real(2, 3, 12, 16)),
    "int8 model": Workload(quantized_net(), 4 * real(2, 3, 10, 12), ("Quads<", "WEIGHTED")),
}
