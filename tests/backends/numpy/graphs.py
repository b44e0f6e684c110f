"""Hypothesis strategies for small graphs that reach each kernel, with ragged sizes."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from anyop import AnyopError
from anyop.framework import Builder, DType, TensorType
from anyop.ops.activation import Clip, HardSwish, Relu, Sigmoid
from anyop.ops.blocked import BlockMatMul
from anyop.ops.convolution import Conv, ConvTranspose
from anyop.ops.elementwise import Add, Maximum, Multiply
from anyop.ops.indexing import Concat, Pad, Slice
from anyop.ops.integer import IntegerConv, IntegerConvTranspose, IntegerMatMul, Requantize
from anyop.ops.linear import Attention, MatMul
from anyop.ops.normalization import LayerNorm, Softmax
from anyop.ops.pooling import AvgPool, MaxPool, MinPool
from anyop.ops.quantization import Quantize
from anyop.ops.reduction import ReduceMax, ReduceMean, ReduceMin, ReduceSum
from anyop.ops.resampling import Resample
from anyop.ops.shape import Transpose
from anyop.ops.support.vocabulary import rearranged

CHANNELS = [1, 3, 5, 16, 17, 24, 40, 64, 70]


class Sketch:
    """A graph being drawn, with its inputs."""

    def __init__(self, draw):
        self.draw, self.build, self.feeds = draw, Builder(), {}
        self.rng = np.random.default_rng(draw(st.integers(0, 99)))
        self.has_specials = False

    def one_of(self, *options):
        return self.draw(st.sampled_from(options))

    def ints(self, low, high, count):
        return tuple(self.draw(st.integers(low, high)) for _ in range(count))

    def values(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return self.rng.standard_normal(shape).astype(dtype)
        low, high = max(np.iinfo(dtype).min, -9999), min(np.iinfo(dtype).max, 9999)
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def input(self, shape, dtype="float32", specials=False):
        array = np.asarray(self.values(shape, dtype))
        if specials and array.size and array.dtype.kind == "f" and self.one_of(0, 0, 0, 1):
            array.flat[self.rng.integers(array.size, size=3)] = np.nan, np.inf, -np.inf
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array
        return self.build.input(name, TensorType.of(array))

    def constant(self, shape, dtype="float32"):
        return self.build.constant(self.values(shape, dtype))

    def weight(self, shape):
        return self.one_of(self.constant, self.input)(shape)

    def image(self, channels, rank, data_format, dtype="float32"):
        sizes = self.ints(1, (70, 24, 6)[rank - 1], rank)
        shape = rearranged((self.one_of(1, 1, 2, 0), channels, *sizes), "NCX", data_format)
        return self.input(shape, dtype, specials=True)

    def window(self, rank):
        return {
            "strides": self.ints(1, 3, rank),
            "dilations": self.one_of((1,) * rank, self.ints(1, 2, rank)),
            "pads_begin": self.ints(0, 2, rank),
            "pads_end": self.ints(0, 2, rank),
            "data_format": self.one_of("NCX", "NXC"),
        }

    def epilogue(self, y):
        match self.one_of("none", "relu6", "residual", "gate"):
            case "relu6":
                return self.build(Clip(), y, *(self.build.constant(v, y.dtype) for v in (0, 6)))
            case "residual":
                return self.build(Relu(), self.build(Add(), y, self.input(y.shape)))
            case "gate":
                shape = [self.one_of(1, size) for size in y.shape]
                return self.build(Multiply(), y, self.input(shape))
        return y


def _convolution(s, kind, x_dtype="float32", weight_dtype=None, depthwise=False):
    rank, groups = s.one_of(2, 1, 3), s.one_of(*CHANNELS) if depthwise else s.one_of(1, 1, 2, 3)
    inputs, outputs = (1, 1) if depthwise else (s.one_of(*CHANNELS[:6]), s.one_of(*CHANNELS))
    attributes = s.window(rank)
    kernel = s.ints(1, 9 if rank == 1 or (depthwise and rank == 2) else 3, rank)
    shape = (groups * outputs, inputs, *kernel)
    if kind in (ConvTranspose, IntegerConvTranspose):
        shape, attributes["output_padding"] = (
            (outputs, groups * inputs, *kernel),
            s.ints(0, 2, rank),
        )
    op = kind(groups=groups, weights_format=s.one_of("OIX", "XIO", "IOX"), **attributes)
    shape = rearranged(shape, "OIX", op.weights_format)
    x = s.image(groups * inputs, rank, op.data_format, x_dtype)
    if not weight_dtype:
        bias = s.one_of(lambda _: None, s.weight)([groups * outputs])
        return s.epilogue(s.build(op, x, s.weight(shape), bias))
    zps = s.one_of(s.constant, s.input)((), x_dtype), s.one_of(None, s.constant((), weight_dtype))
    bias = s.constant([groups * outputs], "int32")
    sums = s.build(op, x, s.constant(shape, weight_dtype), bias, *zps)
    scale = s.build.constant(0.002, DType.float32)
    return s.one_of(sums, s.build(Requantize(), sums, scale, None, s.constant((), "int8")))


def conv(s):
    return _convolution(s, Conv)


def depthwise(s):
    return _convolution(s, Conv, depthwise=True)


def transposed(s):
    return _convolution(s, ConvTranspose)


def side_by_side(s):
    """A transposed convolution with few outputs, whose windows neither overlap nor leave gaps."""
    rank, data_format = s.one_of(2, 1, 3), s.one_of("NCX", "NXC")
    kernel, inputs, outputs = s.ints(1, 3, rank), s.one_of(*CHANNELS), s.one_of(1, 2, 3, 4)
    attributes = {"strides": kernel, "data_format": data_format, "weights_format": "OIX"}
    shape = outputs, inputs, *kernel
    if s.one_of(False, True):
        x, zp = (
            s.image(inputs, rank, data_format, "uint8"),
            s.one_of(s.constant, s.input)((), "uint8"),
        )
        weight, bias = s.constant(shape, "int8"), s.constant([outputs], "int32")
        return s.build(IntegerConvTranspose(**attributes), x, weight, bias, zp)
    x = s.image(inputs, rank, data_format)
    return s.epilogue(s.build(ConvTranspose(**attributes), x, s.weight(shape), s.weight([outputs])))


def integer_conv(s):
    kind = s.one_of(IntegerConv, IntegerConv, IntegerConvTranspose)
    dtypes = s.one_of("uint8", "int8"), s.one_of("int8", "uint8")
    return _convolution(s, kind, *dtypes, depthwise=s.one_of(False, False, True))


def _long_window(s, inputs, dtype):
    """The attributes, the input and the shape of the weight of a convolution."""
    kernel = s.one_of((3, 3), (3, 3), (3,), (7,), (5, 4), (1, 7), (5, 1))
    dilations = s.one_of((1,) * len(kernel), s.ints(1, 3, len(kernel)))
    pads = [tuple(min(s.one_of(1, 0, 2), k - 1) for k in kernel) for _ in range(2)]
    sizes = [(k - 1) * d + s.one_of(13, 1, 5, 22) for k, d in zip(kernel, dilations, strict=True)]
    op = {"pads_begin": pads[0], "pads_end": pads[1], "dilations": dilations}
    x = s.input((s.one_of(1, 2), inputs, *sizes), dtype, specials=True)
    return op, x, (s.one_of(16, 24, 48, 70), inputs, *kernel)


def winograd(s):
    attributes, x, shape = _long_window(s, s.one_of(32, 40, 64), "float32")
    if len(shape) == 3:
        attributes["strides"] = (s.one_of(1, 2, 3),)
    # Scaled as trained weights are: a clip after large sums would hide how large their terms were.
    weight = s.build.constant(s.values(shape, "float32") / np.sqrt(np.prod(shape[1:]), dtype="f"))
    return s.epilogue(s.build(Conv(**attributes), x, weight, s.constant(shape[:1])))


def integer_layer(s):
    """Weights are bell-shaped, as trained ones are, so that few pairs of them could saturate."""
    dtype = s.one_of("uint8", "int8")
    attributes, x, shape = _long_window(s, s.one_of(128, 7, 64), dtype)
    weight = np.clip(s.rng.normal(0, s.one_of(30, 200, 15), shape), -128, 127).astype("int8")
    op = IntegerConv(strides=(s.one_of(1, 2),), **attributes)
    return s.build(op, x, s.build.constant(weight), None, s.constant((), dtype))


def atrous(s):
    """Most taps lie in the padding."""
    dilation, groups, inputs = s.one_of(6, 12), s.one_of(1, 2), s.one_of(1, 17, 64)
    pads = {"pads_begin": (dilation,), "pads_end": (dilation,), "strides": (s.one_of(1, 2),)}
    x = s.input((s.one_of(1, 2), groups * inputs, *s.ints(1, 20, 2)), specials=True)
    weight = s.weight((groups * s.one_of(*CHANNELS), inputs, 3, 3))
    return s.epilogue(s.build(Conv(dilations=(dilation,), groups=groups, **pads), x, weight))


def few_columns(s):
    columns, depth = s.one_of(1, 2), s.one_of(64, 70)
    if s.one_of(True, False):
        x = s.input((s.one_of(1, 37), s.one_of(1, 3), depth), specials=True)
        return s.epilogue(s.build(MatMul(), x, s.weight((depth, columns))))
    op = Conv(**s.window(2))
    x = s.image(depth, 2, op.data_format)
    return s.epilogue(s.build(op, x, s.weight((columns, depth, *s.ints(1, 3, 2)))))


def one_row(s):
    """It has enough panels to read several at once, and seldom a whole number of such units."""
    depth, columns = s.one_of(*CHANNELS, 4100), s.one_of(1000, 770, 768, 401)
    if s.one_of(False, True):
        x, weight = s.input((1, depth), "uint8"), s.constant((depth, columns), "int8")
        return s.build(IntegerMatMul(), x, weight)
    if s.one_of(False, True):
        x, weight = s.input((1, 2 * 5, 2, 3)), s.constant((2 * columns, 5, 2, 3))
        return s.epilogue(s.build(Conv(groups=2), x, weight))
    dtype = s.one_of("float32", "float64")
    return s.build(MatMul(), s.input((1, depth), dtype), s.constant((depth, columns), dtype))


def _matrices(s):
    rows, depth, columns = s.one_of(1, 7, 50, 0), s.one_of(*CHANNELS, 0), s.one_of(*CHANNELS)
    left, right = s.one_of(((), ()), ((3,), ()), ((2, 3), (2, 3)), ((2, 1), (3,)))
    return s.one_of((*left, rows, depth), (depth,)), s.one_of((*right, depth, columns), (depth,))


def matmul(s):
    a, b = _matrices(s)
    return s.epilogue(s.build(MatMul(), s.input(a, specials=True), s.weight(b)))


def integer_matmul(s):
    (a, b), left, right = _matrices(s), s.one_of("uint8", "int8"), s.one_of("int8", "uint8")
    zps = s.one_of(s.constant, s.input)((), left), s.one_of(None, s.constant((), right))
    return s.build(IntegerMatMul(), s.input(a, left), s.constant(b, right), *zps)


def block_matmul(s):
    bits, block_size, columns = s.one_of(4, 2, 8), s.one_of(16, 32, 64), s.one_of(*CHANNELS)
    depth = block_size * s.one_of(1, 3) - s.one_of(0, 0, 5)
    op = BlockMatMul(depth=depth, block_size=block_size, bits=bits)
    codes = s.constant((columns, op.blocks * block_size * bits // 8), "uint8")
    zps = s.one_of(None, s.build.constant(s.values((columns, op.blocks), "uint8") >> 8 - bits))
    x = s.input((*s.one_of((1,), (), (2, 2), (50,)), depth), specials=True)
    scales = s.build.constant(s.values((columns, op.blocks), "float32") / 2**bits)
    return s.epilogue(s.build(op, x, codes, scales, zps))


def pool(s):
    rank, (kind, dtype) = (
        s.one_of(2, 1, 3),
        s.one_of((MaxPool, "f"), (AvgPool, "f"), (MaxPool, "B")),
    )
    attributes = s.window(rank) | {"rounding_type": s.one_of("floor", "ceil")}
    if kind is AvgPool:
        attributes["exclude_pad"] = s.one_of(True, False)
    op = kind(kernel=s.ints(1, 9 if rank == 1 else 3, rank), **attributes)
    return s.build(op, s.image(s.one_of(*CHANNELS), rank, op.data_format, dtype))


def _planes(s, channels, data_format, dtype):
    """A signal, an image or a volume that is wide enough for a vector, and a kernel for it."""
    rank = s.one_of(2, 2, 1, 3)
    sizes = (*s.ints(1, (1, 45, 7)[rank - 1], rank - 1), s.one_of(16, 37, 64, 100, 210, 333, 1030))
    kernel = [s.one_of(1, 2, 3, 5, 7, 9, 33, 38, 67, 150) for _ in sizes]
    kernel = tuple(k if k <= n else 1 + k % n for k, n in zip(kernel, sizes, strict=True))
    shape = rearranged((s.one_of(1, 2), channels, *sizes), "NCX", data_format)
    attributes = s.window(rank) | {"data_format": data_format}
    attributes["strides"] = s.one_of((1,) * rank, (1,) * rank, s.ints(1, 5, rank))
    attributes[s.one_of("pads_begin", "pads_end")] = [s.one_of(0, k // 2, k + 1) for k in kernel]
    return s.input(shape, dtype, specials=True), kernel, attributes


def small_filter(s):
    groups, inputs, outputs = s.one_of((1, 1, 1), (1, 1, 3), (1, 3, 1), (3, 1, 1), (2, 2, 2))
    dtype = s.one_of("float32", "float32", "float64", "uint8")
    x, kernel, attributes = _planes(s, groups * inputs, s.one_of("NCX", "NXC"), dtype)
    assume(np.prod(kernel) <= 400)  # the definition takes a pass for each tap
    shape = (groups * outputs, inputs, *kernel)
    if dtype == "uint8":
        op = IntegerConv(groups=groups, **attributes)
        return s.build(op, x, s.constant(shape, "int8"), None, s.constant((), dtype))
    weight = s.one_of(s.constant, s.input)(shape, dtype)
    if inputs == outputs and np.prod(kernel) <= 50 and s.one_of(False, False, True):
        return s.build(ConvTranspose(groups=groups, weights_format="IOX", **attributes), x, weight)
    y = s.build(Conv(groups=groups, **attributes), x, weight, s.constant(shape[:1], dtype))
    return s.epilogue(y) if dtype == "float32" else y


def large_pool(s):
    kind, dtype = s.one_of(AvgPool, MaxPool, MinPool), s.one_of(*"fdBh")
    dtype = dtype if kind is AvgPool else s.one_of(dtype, dtype, "float16")
    x, kernel, attributes = _planes(s, s.one_of(1, 1, 3, 6, 64), s.one_of("NCX", "NXC"), dtype)
    attributes["rounding_type"] = s.one_of("floor", "ceil")
    if kind is AvgPool:
        attributes["exclude_pad"] = s.one_of(True, False)
    return s.build(kind(kernel=kernel, **attributes), x)


def resample(s):
    rank, data_format = s.one_of(2, 1, 3), s.one_of("NCX", "NXC")
    x = s.image(s.one_of(*CHANNELS), rank, data_format, s.one_of("float32", "float64", "uint8"))
    axes = s.draw(st.permutations(range(data_format.index("X"), data_format.index("X") + rank)))
    mode = s.one_of("linear", "nearest", "cubic")
    antialias = mode != "nearest" and s.one_of(False, True)
    op = Resample.of(
        sizes=s.ints(1, (60, 30, 9)[rank - 1], rank), axes=axes, mode=mode, antialias=antialias
    )
    y = s.build(op, x)
    return s.epilogue(y) if y.dtype is DType.float32 else y


def _strided(s, dtype="float32"):
    shape = [s.one_of(1, 2, 3, 19, 0) for _ in range(s.one_of(0, 1, 2, 3))]
    shape.insert(s.one_of(len(shape), 0), s.one_of(*CHANNELS, 300))
    x = s.input(shape, dtype, specials=True)
    x = s.build(Transpose.of(order=s.draw(st.permutations(range(len(shape))))), x)
    start, end, step = s.one_of((0, 999, 1), (1, 999, 2), (999, -999, -1))
    return s.build(Slice(starts=(start,), ends=(end,), steps=(step,), axes=(-1,)), x)


def elementwise(s):
    x = _strided(s)
    y = s.build(s.one_of(Sigmoid(), HardSwish(), Relu()), s.epilogue(x))
    codes = s.build(Quantize(), x, s.build.constant(0.03, DType.float32))
    return s.one_of(s.build(Maximum(), y, s.input(x.shape[-1:], specials=True)), codes)


def reduction(s):
    kind = s.one_of(ReduceMean, ReduceSum, ReduceMax, ReduceMin)
    x = _strided(s, "float32" if kind is ReduceMean else s.one_of("float32", "int32", "uint8"))
    axes = s.draw(st.sets(st.integers(0, x.rank - 1), min_size=1))
    return s.build(kind.of(axes=sorted(axes), keep_dims=s.one_of(True, False)), x)


def rows(s):
    x = _strided(s)
    axis = s.draw(st.integers(0, x.rank - 1))
    if s.one_of(True, False):
        return s.build(Softmax(axis=axis), x)
    gamma, beta = (s.one_of(lambda _: None, s.weight)(x.shape[axis:]) for _ in range(2))
    return s.build(LayerNorm(begin_norm_axis=axis, epsilon=0.01), x, gamma, beta)


def attention(s):
    queries, keys, depth = s.one_of(1, 9, 36, 85), s.one_of(1, 17, 70), s.one_of(1, 4, 32)
    sizes = (queries, depth), (keys, depth), (keys, s.one_of(*CHANNELS))
    operands = [s.weight((*s.one_of((2, 3), (2, 1), ()), *each)) for each in sizes]
    mask = s.one_of(None, s.input((2, 1, 1, keys)), s.input((queries, keys)))
    return s.epilogue(s.build(Attention(scale=0.2), *operands, mask))


def joining(s):
    """Producers that write into a concatenation, which is itself padded for a convolution."""
    x = s.input((s.one_of(1, 2), 5, *s.ints(2, 9, 2)))
    first = s.build(Conv(), x, s.constant((s.one_of(*CHANNELS), 5, 1, 1)))
    joined = s.build(Concat(axis=1), first, x, s.build(Relu(), first), first)
    if s.one_of(True, False):
        op = Pad(pads_begin=s.ints(-1, 2, 2), pads_end=s.ints(-1, 2, 2), axes=(2, 3))
        joined = s.build(op, joined, s.constant(()))
    op = Conv(strides=(2,), pads_begin=(1,), pads_end=(2,))
    y = s.build(op, joined, s.constant((7, joined.shape[1], 3, 3)))
    pooled = s.build(MaxPool(kernel=(3,), strides=(2,), pads_begin=(1,), pads_end=(2,)), joined)
    return s.build(Concat(axis=1), y, pooled)


def branches(s):
    """Windows of different sizes read one array, which has room for the widest padding."""
    x = s.input((s.one_of(1, 2), 5, *s.ints(1, 9, 2)))
    shared = s.build(Conv(), x, s.constant((s.one_of(*CHANNELS), 5, 1, 1)))
    parts = []
    for kernel in s.draw(st.permutations([(3, 3), (1, 7), (5, 1), (5, 5)])):
        pads = dict.fromkeys(("pads_begin", "pads_end"), tuple(k // 2 for k in kernel))
        if s.one_of(False, False, True):
            parts.append(s.build(s.one_of(MaxPool, AvgPool).of(kernel=kernel, **pads), shared))
        else:
            parts.append(s.build(Conv(**pads), shared, s.constant((7, shared.shape[1], *kernel))))
    return s.build(Concat(axis=1), *parts)


def block(s):
    """An inverted residual block, or a stem and its pool: chains that are run strip by strip."""
    x = s.input((s.one_of(1, 2), 3, s.one_of(75, 120, 161), 9))
    y = s.epilogue(s.build(Conv(), x, s.constant((20, 3, 1, 1))))
    window = s.window(2) | {"data_format": "NCX"}
    if s.one_of(True, False):
        return s.build(MaxPool.of(kernel=3, rounding_type=s.one_of("floor", "ceil"), **window), y)
    y = s.build(Relu(), s.build(Conv(groups=20, **window), y, s.constant((20, 1, 3, 3))))
    return s.epilogue(s.build(Conv(), y, s.weight((2, 20, 1, 1))))


#: Each family, and the kernel that it is there to test.
FAMILIES = {
    conv: "gemm",
    depthwise: "window",
    transposed: "gemm",
    integer_conv: "gemm",
    integer_layer: "gemm",
    atrous: "gemm",
    few_columns: "dots",
    winograd: "winograd",
    matmul: "gemm",
    integer_matmul: "gemm",
    block_matmul: "blocks",
    pool: "window",
    small_filter: "stencil",
    large_pool: "pool",
    resample: "resample",
    elementwise: "map",
    reduction: "columns",
    rows: "rows",
    attention: "attention",
    joining: "gemm",
    one_row: "gemm",
    branches: "gemm",
    side_by_side: "gemm",
    block: "window",
}


class Case(tuple):
    """A graph and its inputs, which a failure shows in the graph's printed form."""

    def __repr__(self):
        return str(self[0])


@st.composite
def graphs(draw, family):
    sketch = Sketch(draw)
    try:
        y = family(sketch)
    except AnyopError:  # a window that does not fit, say
        assume(False)
    return Case((sketch.build.finish({"y": y}), sketch.feeds))
