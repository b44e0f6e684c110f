"""One-op models. A case takes a `Draw` and gives an operator; each is tried in several dtypes."""

import zlib
from functools import partial

import numpy as np

from tests.formats.tflite.models import Operator, Tensor, constant, fed, options

FLOAT, CODES = ("float32",), ("int8", "uint8")
ALL, SIGNED, NUMBERS = (*FLOAT, *CODES), (*FLOAT, "int8"), (*FLOAT, "int32")
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)

CASES = {}


def case(op_type, dtypes=ALL, **variants):
    """Enter a case once, or once for each of `variants`, a dict of its keyword arguments."""

    def enter(make):
        for variant, arguments in (variants or {"plain": {}}).items():
            for dtype in dtypes:
                CASES[f"{op_type}-{variant}-{dtype}"] = partial(
                    _make, op_type, dtype, make, arguments
                )
        return make

    return enter


def _make(op_type, dtype, make, arguments, seed):
    draw = Draw(dtype, [seed, zlib.crc32(op_type.encode())])
    inputs, outputs, *rest = make(draw, **arguments)
    return Operator(op_type, inputs, outputs if isinstance(outputs, list) else [outputs], *rest)


class Draw:
    """Makes random tensors of one dtype."""

    def __init__(self, dtype, seed):
        self.dtype = dtype
        self.is_codes = dtype in CODES
        self.rng = np.random.default_rng(seed)

    def scale(self, about=0.03):
        return np.float32(about * self.rng.uniform(0.7, 1.4))

    def zp(self, step=None):
        """A zero point that is `step` above the lowest code."""
        step = int(self.rng.integers(100, 156)) if step is None else step
        return step - 128 * (self.dtype == "int8")

    def x(self, *shape, like=None, positive=False, is_fed=True, about=0.03):
        """Floats of a few units, or every code in turn."""
        if not self.is_codes:
            values = self.rng.normal(0, 3 if self.dtype == "float32" else 30, shape)
            values = np.abs(values) + 1 if positive else values
            return constant(
                values > 0 if self.dtype == "bool" else values, self.dtype, is_fed=is_fed
            )
        codes = np.resize(self.rng.permutation(256), np.prod(shape, dtype=int)) + self.zp(0)
        scale, zp = (
            (like.scale, like.zp) if like else (self.scale(about), self.zp(0 if positive else None))
        )
        codes = self.rng.permutation(codes).reshape(shape)
        return constant(codes, self.dtype, is_fed=is_fed, scale=scale, zp=zp)

    def y(self, scale=None, step=None):
        if not self.is_codes:
            return Tensor(self.dtype)
        return Tensor(self.dtype, scale=np.float32(scale or self.scale()), zp=self.zp(step))

    def tying(self, *inputs, ratio=1.5):
        """A result whose scale puts many values within a float32 rounding error of a tie.

        Only such values tell the roundings apart, and a float32 scale from a float64 one.
        """
        return self.y(
            self.is_codes and np.prod([float(np.ravel(x.scale)[0]) for x in inputs]) / ratio
        )

    def layer(self, shape, weight_shape, axis=0, *, per_channel=True, ties=False):
        """An input, a weight, a bias and a result. With `ties` the sums stay small."""
        x, channels = self.x(*shape), weight_shape[axis]
        if not self.is_codes:
            weight = constant(self.rng.normal(0, 0.2, weight_shape), self.dtype)
            return x, weight, self.x(channels, is_fed=False), self.y()
        weight = self.x(*weight_shape, is_fed=False)
        if self.dtype == "int8":
            weight.data, weight.zp = np.maximum(weight.data, -127), 0
        if self.dtype == "int8" and per_channel:
            factors = 1 if ties else self.rng.uniform(0.5, 1.5, channels)
            weight.scale, weight.axis = np.float32(weight.scale * np.ones(channels) * factors), axis
        if ties:
            for tensor in x, weight:
                tensor.data[...] = self.rng.integers(-3, 4, tensor.shape) + tensor.zp
        values = self.rng.integers(-20, 20, channels) * (1 if ties else 300)
        bias = constant(values, scale=np.float32(x.scale * weight.scale))
        ratio = 1.5 if ties else 0.007 / np.sqrt(weight.data.size / channels)
        return x, weight, bias, self.tying(x, weight, ratio=ratio)


def like(x):
    return Tensor(x.dtype, scale=x.scale, zp=x.zp)


# Convolutions, dense layers, pools and resizing


def window(padding=SAME, strides=(1, 1), activation=NONE):
    return {
        "padding": padding,
        "strideH": strides[0],
        "strideW": strides[1],
        "fusedActivationFunction": activation,
    }


def dilated(h, w):
    return {"dilationHFactor": h, "dilationWFactor": w}


WINDOWS = {
    "same": window(),
    "strided": window(SAME, (2, 3), RELU6),
    "valid": window(VALID, (2, 1), RELU_N1_TO_1),
}
CONVS = WINDOWS | {
    "dilated": window(activation=RELU) | dilated(2, 3),
    "ties": window() | {"ties": True},
}


@case("CONV_2D", **CONVS, per_tensor=window() | {"per_channel": False})
@case("CONV_2D", SIGNED, grouped=window() | {"groups": 2})
def conv(draw, groups=1, ties=False, per_channel=True, **fields):
    *inputs, y = draw.layer(
        (2, 9, 8, 4), (6, 3, 2, 4 // groups), ties=ties, per_channel=per_channel
    )
    return inputs, y, options("Conv2D", **fields)


@case("DEPTHWISE_CONV_2D", **CONVS, multiplied=window() | {"multiplier": 2})
def depthwise_conv(draw, multiplier=1, ties=False, **fields):
    *inputs, y = draw.layer((2, 9, 8, 4), (1, 3, 2, 4 * multiplier), 3, ties=ties)
    return inputs, y, options("DepthwiseConv2D", depthMultiplier=multiplier, **fields)


@case(
    "TRANSPOSE_CONV",
    same=window(SAME, (2, 2)) | {"sizes": (8, 9)},
    valid=window(VALID, (2, 3), RELU) | {"sizes": (10, 14)},
    ties=window() | {"sizes": (4, 5), "ties": True},
)
def transpose_conv(draw, sizes, ties=False, **fields):
    x, weight, bias, y = draw.layer((2, 4, 5, 3), (6, 3, 2, 3), ties=ties)
    return [constant([2, *sizes, 6]), weight, x, bias], y, options("TransposeConv", **fields)


@case("CONV_3D", FLOAT)
def conv_3d(draw):
    *inputs, y = draw.layer((1, 4, 5, 6, 2), (2, 3, 2, 2, 3), 4)
    return inputs, y, options("Conv3D", strideD=2, dilationDFactor=1, **window(SAME, (1, 2), RELU))


@case(
    "FULLY_CONNECTED",
    flat={"fusedActivationFunction": RELU},
    kept={"keepNumDims": True},
    unbiased={"has_bias": False},
    per_channel={"per_channel": True},
    ties={"ties": True},
    per_channel_ties={"ties": True, "per_channel": True},
)
def fully_connected(draw, has_bias=True, per_channel=False, ties=False, **fields):
    x, weight, bias, y = draw.layer((3, 5, 12), (7, 12), per_channel=per_channel, ties=ties)
    return [x, weight, bias if has_bias else None], y, options("FullyConnected", **fields)


def weights_only(draw, shape, weight_shape, axis=0, per_channel=True):
    """A float layer whose weights are codes."""
    x, _, bias, y = draw.layer(shape, weight_shape, axis)
    return [
        x,
        Draw("int8", 0).layer(shape, weight_shape, axis, per_channel=per_channel)[1],
        bias,
    ], y


@case("CONV_2D", FLOAT, int8_weights={}, int8_weights_per_tensor={"per_channel": False})
def hybrid_conv(draw, per_channel=True):
    layer = weights_only(draw, (2, 5, 4, 4), (6, 3, 2, 4), per_channel=per_channel)
    return *layer, options("Conv2D", **window())


@case("DEPTHWISE_CONV_2D", FLOAT, int8_weights={})
def hybrid_depthwise_conv(draw):
    layer = weights_only(draw, (2, 5, 4, 4), (1, 3, 2, 4), 3)
    return *layer, options("DepthwiseConv2D", depthMultiplier=1, **window())


@case("FULLY_CONNECTED", FLOAT, int8_weights={}, int8_weights_centred={"centres": True})
def hybrid_fully_connected(draw, centres=False):
    layer = weights_only(draw, (3, 12), (7, 12), per_channel=centres)
    return *layer, options("FullyConnected", asymmetricQuantizeInputs=centres)


@case("BATCH_MATMUL", SIGNED, plain={}, adjoint={"adjoint": True}, ties={"ties": True})
def batch_matmul(draw, adjoint=False, ties=False):
    shapes = ((2, 3, 6, 5), (3, 4, 6)) if adjoint else ((2, 3, 5, 6), (3, 6, 4))
    a, b, _, y = draw.layer(*shapes, per_channel=False, ties=ties)
    b.is_fed, b.zp = True, 1
    return [a, b], y, options("BatchMatMul", adjX=adjoint, adjY=adjoint)


@case("AVERAGE_POOL_2D", **WINDOWS, whole=window(VALID) | {"kernel": (7, 8)})
@case("MAX_POOL_2D", **WINDOWS)
@case("L2_POOL_2D", FLOAT, **WINDOWS)
def pool(draw, kernel=(3, 2), **fields):
    x = draw.x(2, 7, 8, 40)
    return [x], like(x), options("Pool2D", filterHeight=kernel[0], filterWidth=kernel[1], **fields)


def resize(draw, kind, sizes, is_fed=False, **fields):
    x = draw.x(2, 14, 6, 3)
    return [x, constant(sizes, is_fed=is_fed)], like(x), options(kind, **fields)


RESIZES = {
    "up": {"sizes": (46, 12)},
    "down": {"sizes": (5, 1), "is_fed": True},
    "corners": {"sizes": (27, 74), "alignCorners": True},
    "centres": {"sizes": (41, 4), "halfPixelCenters": True},
}
case("RESIZE_BILINEAR", **RESIZES)(partial(resize, kind="ResizeBilinear"))
case("RESIZE_NEAREST_NEIGHBOR", **RESIZES)(partial(resize, kind="ResizeNearestNeighbor"))


# Arithmetic


def binary(draw, kind, activation=NONE, ties=False):
    a, b = draw.x(64, 1, 4), draw.x(64, 4)
    if ties and draw.is_codes:
        b.scale = np.float32(a.scale * 3)
    y = draw.tying(*([a, b] if kind == "Mul" else [a]), ratio=1 / 64 if kind == "Mul" else 0.5)
    y = y if ties else draw.y(0.06)
    return [a, b], y, options(kind, fusedActivationFunction=activation)


for kind in "Add", "Sub", "Mul":
    variants = {"plain": {}, "relu6": {"activation": RELU6}, "ties": {"ties": True}}
    case(kind.upper(), (*ALL, "int32"), **variants)(partial(binary, kind=kind))


@case("MUL", CODES, small_ties={})
@case("SQUARED_DIFFERENCE", ("int8",), small_ties={})
def small_products(draw):
    a, b = draw.x(20, 1), draw.x(20)
    b.scale = a.scale
    for x in a, b:
        x.data[...] = np.arange(-10, 10).reshape(x.shape) + x.zp
    return [a, b], draw.tying(a, b)


@case("DIV", (*ALL, "int32"), plain={}, ties={"ties": True})
def divide(draw, ties=False):
    a, b = draw.x(256, 1), draw.x(256)
    b.data[b.data == b.zp] += 1
    y = draw.y(float(a.scale) / float(b.scale) / 96) if ties and draw.is_codes else draw.y(0.01)
    return [a, b], y, options("Div", fusedActivationFunction=RELU6 * (not ties))


@case("SQUARED_DIFFERENCE", (*SIGNED, "int32"))
@case("FLOOR_DIV", NUMBERS)
@case("FLOOR_MOD", NUMBERS)
@case("LOGICAL_AND", ("bool",))
@case("LOGICAL_OR", ("bool",))
@case("BITWISE_XOR", ("int32",))
def two_operands(draw):
    a, b = draw.x(64, 1, 4), draw.x(64, 4)
    if draw.dtype == "int32":
        b.data[b.data == 0] = 7
    return [a, b], draw.y(0.2)


@case("POW", FLOAT)
def power(draw):
    return [draw.x(5, 4, positive=True), constant([-1, 0.5, 2, 3], "float32")], draw.y()


@case("RIGHT_SHIFT", ("int32",))
def right_shift(draw):
    return [draw.x(5, 4), constant([0, 1, 3, 31])], draw.y()


@case("ADD_N", NUMBERS)
def add_n(draw):
    return [draw.x(3, 4) for _ in range(3)], draw.y()


@case("MAXIMUM")
@case("MINIMUM")
def extreme(draw):
    a = draw.x(5, 4)
    return [a, draw.x(4, like=a)], like(a)


def compare(draw):
    a, b = draw.x(256, 1), draw.x(256)
    if not draw.is_codes:
        b.data[:9] = a.data[:9, 0]
    return [a, b], Tensor("bool")


for name in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
    case(name, (*ALL, "int32"))(compare)


@case("SELECT", rows={"shape": (3,)}, elements={"shape": (3, 3)})
@case("SELECT_V2", columns={"shape": (3,)})
def select(draw, shape):
    a = draw.x(3, 3)
    return [fed(np.resize([1, 0], shape), "bool"), a, draw.x(3, 3, like=a)], like(a)


@case(
    "CAST",
    (*ALL, "int32", "bool"),
    **{to: {"to": to} for to in ("float32", "int32", "int8", "bool")},
)
def cast(draw, to):
    return [fed(draw.x(4, 5).data, draw.dtype)], Tensor(to)


@case("QUANTIZE", CODES, plain={}, ties={"ties": True})
def quantize(draw, ties=False):
    y = draw.y()
    steps = np.arange(-200, 200) + 0.5 if ties else draw.rng.uniform(-200, 200, 400)
    return [fed(steps * y.scale, "float32")], y


@case("QUANTIZE", CODES, **{f"from_{each}": {"source": each} for each in CODES})
def requantize(draw, source):
    x = Draw(source, draw.rng).x(256)
    return [x], draw.tying(x, ratio=draw.rng.choice([0.25, 1.5]))


@case("DEQUANTIZE", CODES, plain={}, per_channel={"per_channel": True})
def dequantize(draw, per_channel=False):
    x = draw.x(16, 16)
    if per_channel:
        x.scale, x.axis = draw.rng.uniform(0.1, 1, 16), 1
    return [x], Tensor("float32")


@case("DEQUANTIZE", FLOAT, from_float16={})
def from_half(draw):
    return [constant(draw.x(9).data, "float16")], draw.y()


# Functions of one tensor


def function(draw, positive=False, scale=None, step=None, table=None):
    return [draw.x(4, 64, positive=positive)], draw.y(scale, step), table


for name in "CEIL", "FLOOR", "ROUND", "SIN", "COS", "SQUARE":
    case(name, FLOAT)(function)
for name in "NEG", "SIGN":
    case(name, NUMBERS)(function)
for name in "SQRT", "RSQRT", "LOG":
    case(name, SIGNED)(partial(function, positive=True, scale=0.02))
case("LOGICAL_NOT", ("bool",))(function)
case("LOG_SOFTMAX", FLOAT)(function)
case("ELU", SIGNED)(function)
case("EXP", SIGNED)(partial(function, scale=0.1, step=0))
case("LOGISTIC")(partial(function, scale=1 / 256, step=0))
case("TANH")(partial(function, scale=1 / 128, step=128))
case("L2_NORMALIZATION")(partial(function, scale=1 / 128, step=128, table=options("L2Norm")))
case("GELU", erf={}, tanh={"table": options("Gelu", approximate=True)})(
    partial(function, table=options("Gelu"))
)


@case("HARD_SWISH", fine={"about": 0.004}, plain={"about": 0.03}, coarse={"about": 0.4})
def hard_swish(draw, about):
    return [draw.x(256, about=about)], draw.y(draw.scale(about))


def rescaling(draw, table=None):
    x = draw.x(256)
    return [x], draw.tying(x), table


for name in "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1":
    case(name)(rescaling)
case("ABS", (*SIGNED, "int32"))(rescaling)
case(
    "LEAKY_RELU",
    **{str(alpha): {"table": options("LeakyRelu", alpha=alpha)} for alpha in (0.1, 1 / 3, -1.0)},
)(rescaling)


@case("PRELU")
def prelu(draw):
    x, slopes = draw.x(1, 64, 4, 8), draw.x(1, 1, 8, is_fed=False)
    if draw.is_codes:
        slopes.data[...], slopes.scale = np.arange(-3, 5) + slopes.zp, np.float32(1 / 3)
    return [x, slopes], draw.tying(x)


@case("SOFTMAX", plain={}, sharp={"beta": 2.5, "about": 0.3}, flat={"about": 0.002})
def softmax(draw, beta=1.0, about=0.03):
    return [draw.x(3, 50, 12, about=about)], draw.y(1 / 256, 0), options("Softmax", beta=beta)


@case("LOCAL_RESPONSE_NORMALIZATION", FLOAT)
def local_response_normalization(draw):
    table = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.1, beta=0.75)
    return [draw.x(2, 3, 4, 7)], draw.y(), table


@case("RFFT2D", FLOAT, cut={"lengths": (4, 8)}, padded={"lengths": (1, 16)})
def real_fourier(draw, lengths):
    return [draw.x(2, 5, 12), constant(lengths)], Tensor("complex64")


@case("COMPLEX_ABS", FLOAT)
@case("REAL", FLOAT)
@case("IMAG", FLOAT)
def complex_part(draw):
    return [constant(draw.x(9).data + 1j * draw.x(9).data, "complex64")], draw.y()


# Reductions

REDUCTIONS = {
    "pixels": {"axes": [1, 2], "keepDims": True},
    "last": {"axes": -1},
    "repeated": {"axes": [0, 2, -2]},
}


@case("MEAN", (*ALL, "int32"), **REDUCTIONS)
def mean(draw, axes, **fields):
    x = draw.x(2, 3, 5, 64)
    return [x, constant(axes)], draw.y(0.01), options("Reducer", **fields)


@case("SUM", (*ALL, "int32"), **REDUCTIONS)
def total(draw, axes, **fields):
    return [draw.x(2, 3, 5, 64), constant(axes)], draw.y(0.2), options("Reducer", **fields)


@case("MEAN", CODES, ties={"ratio": 3})
@case("SUM", CODES, ties={"ratio": 1.5})
def pairs(draw, ratio):
    x = draw.x(400, 2)
    return [x, constant([1])], draw.tying(x, ratio=ratio), options("Reducer")


@case("REDUCE_MAX", **REDUCTIONS)
@case("REDUCE_MIN", **REDUCTIONS)
@case("REDUCE_PROD", NUMBERS, last=REDUCTIONS["last"])
@case("REDUCE_ANY", ("bool",), **REDUCTIONS)
@case("REDUCE_ALL", ("bool",), **REDUCTIONS)
def reduce(draw, axes, **fields):
    x = draw.x(2, 3, 2, 3)
    return [x, constant(axes)], like(x), options("Reducer", **fields)


def arg_max(draw, kind, to, axis):
    table = options(kind, outputType={"int32": 2, "int64": 4}[to])
    return [draw.x(3, 400, 2), constant([axis])], Tensor(to), table


for kind in "Max", "Min":
    variants = {"int32": {"to": "int32", "axis": 1}, "int64": {"to": "int64", "axis": -1}}
    case(f"ARG_{kind.upper()}", **variants)(partial(arg_max, kind=f"Arg{kind}"))


@case("TOPK_V2")
def top_k(draw):
    x = draw.x(2, 400)
    return [x, constant(9)], [like(x), Tensor("int32")]


@case("CUMSUM", NUMBERS, plain={}, backward={"exclusive": True, "reverse": True})
def cumulative_sum(draw, **fields):
    return [draw.x(3, 5), constant(-1)], draw.y(), options("Cumsum", **fields)


# Moving elements


def moves(op_type, variant, shape, *operands, results=1, table=None, dtypes=ALL):
    """An op on one tensor. Its integer operands are tried as constants and, if asked, as inputs."""

    def make(draw):
        x = draw.x(*shape)
        given = (each if isinstance(each, Tensor) else constant(each) for each in operands)
        return [x, *given], [like(x) for _ in range(results)], table

    case(op_type, dtypes, **{variant: {}})(make)


def slicing(**masks):
    return options("StridedSlice", **masks)


BLOCK = (2, 4, 6, 8)
moves("RESHAPE", "operand", BLOCK, [4, -1, 3])
moves("RESHAPE", "fed", BLOCK, fed([4, -1, 3]))
moves("RESHAPE", "option", BLOCK, table=options("Reshape", newShape=[-1, 8]))
moves("SQUEEZE", "all", (1, 3, 1), table=options("Squeeze"))
moves("SQUEEZE", "last", (1, 3, 1), table=options("Squeeze", squeezeDims=[-1]))
moves("EXPAND_DIMS", "last", BLOCK, -1)
moves("TRANSPOSE", "plain", BLOCK, [0, 3, 1, 2])
moves("TILE", "plain", (2, 3), [3, 2])
moves("BROADCAST_TO", "plain", (3, 1), [2, 3, 4])
moves("ZEROS_LIKE", "plain", BLOCK, dtypes=NUMBERS)
moves("DEPTH_TO_SPACE", "plain", BLOCK, table=options("DepthToSpace", blockSize=2))
moves("SPACE_TO_DEPTH", "plain", BLOCK, table=options("SpaceToDepth", blockSize=2))
moves("SPACE_TO_BATCH_ND", "image", BLOCK, [2, 3], [[1, 1], [2, 1]])
moves("SPACE_TO_BATCH_ND", "signal", (2, 5, 3), [4], [[1, 2]])
moves("BATCH_TO_SPACE_ND", "image", (12, 3, 2, 2), [2, 3], [[1, 0], [2, 1]])
moves("BATCH_TO_SPACE_ND", "signal", (8, 2, 3), [4], [[1, 2]])
moves("UNPACK", "plain", BLOCK, results=6, table=options("Unpack", num=6, axis=-2))
moves("SPLIT_V", "plain", BLOCK, [1, -1, 2], 2, results=3, table=options("SplitV", numSplits=3))
moves("PAD", "plain", BLOCK, [[0, 0], [1, 2], [3, 0], [0, 1]])
moves("PAD", "fed", (2, 3), fed([[1, 0], [2, 3]]))
moves("MIRROR_PAD", "reflect", (3, 4), [[1, 2], [3, 0]], table=options("MirrorPad", mode=0))
moves("MIRROR_PAD", "symmetric", (3, 4), [[1, 3], [4, 0]], table=options("MirrorPad", mode=1))
moves("SLICE", "plain", BLOCK, [0, 1, 2, 3], [-1, 2, -1, 1])
moves("SLICE", "fed", (4, 5), fed([1, 2], "int64"), fed([2, -1], "int64"))
moves("REVERSE_V2", "plain", BLOCK, [-2])
moves("GATHER", "plain", BLOCK, [[5, 0], [1, 1]], table=options("Gather", axis=-2))
moves("GATHER", "batched", BLOCK, fed([[3], [1]]), table=options("Gather", axis=1, batchDims=1))
moves("GATHER_ND", "plain", BLOCK, fed([[1, 3], [0, 2], [1, 0]]))
for variant, (starts, ends, steps, masks) in {
    "plain": ([0, 1, -4, 0], [2, 9, -1, 8], [1, 2, 1, 3], {}),
    "masked": ([1, 1, 1, 1], [2, 2, 2, 2], [1, 1, 1, 1], {"beginMask": 5, "endMask": 12}),
    "backward": ([0, -1, 4], [0, 0, -9], [-1, -2, -1], {"beginMask": 1, "endMask": 1}),
    "indexed": ([1, 0, -1], [2, 0, 0], [1, 1, 1], {"shrinkAxisMask": 5, "endMask": 2}),
    "ellipsis": ([1, 0, 0, 2], [2, 0, 0, 5], [1] * 4, {"ellipsisMask": 2, "newAxisMask": 4}),
    "new_axis": ([0, 1, 0], [0, 2, 0], [1] * 3, {"newAxisMask": 5, "shrinkAxisMask": 2}),
    "offset": ([0, 1, 2, 3], [1, 2, 3, 4], [1] * 4, {"offset": True}),
    "fed": (fed([1, 2]), fed([2, 4]), [1, 1], {"shrinkAxisMask": 1}),
}.items():
    moves("STRIDED_SLICE", variant, BLOCK, starts, ends, steps, table=slicing(**masks))


@case("PADV2")
def pad_with(draw):
    x = draw.x(2, 3)
    return [x, constant([[1, 0], [2, 3]]), draw.x(1, like=x, is_fed=False)], like(x)


@case("SPLIT")
def split(draw):
    x = draw.x(*BLOCK)
    return [constant(-2), x], [like(x) for _ in range(3)], options("Split", numSplits=3)


@case("CONCATENATION")
@case("CONCATENATION", ("uint8",), rescaled={"is_alike": False})
def concatenation(draw, is_alike=True):
    a = draw.x(2, 3, 8)
    b = draw.x(2, 16, 8, like=a if is_alike else None)
    return [a, b], like(a), options("Concatenation", axis=-2)


@case("PACK")
def stack(draw):
    a = draw.x(2, 3)
    return [a, draw.x(2, 3, like=a)], like(a), options("Pack", valuesCount=2, axis=-2)


@case("EMBEDDING_LOOKUP", SIGNED)
def embedding_lookup(draw):
    table = draw.x(5, 4, is_fed=False)
    table.zp = 0
    return [fed([4, 0, 4]), table], Tensor("float32")


@case("SCATTER_ND", NUMBERS)
def scatter_nd(draw):
    return [fed([[3], [0], [3]]), draw.x(3, 2), constant([5, 2])], draw.y()


@case("WHERE", ("bool", *NUMBERS))
def where(draw):
    return [fed(draw.rng.integers(0, 2, (3, 4)), draw.dtype)], Tensor("int64")


@case("NON_MAX_SUPPRESSION_V4", FLOAT, few={"limit": 3}, all={"limit": 30})
@case("NON_MAX_SUPPRESSION_V5", FLOAT, hard={"limit": 30, "sigma": [0]})
def non_max_suppression(draw, limit, sigma=()):
    numbers = [constant(each, "float32") for each in (0.25, -1, *sigma)]
    inputs = [draw.x(20, 4), draw.x(20), constant(limit), *numbers]
    return inputs, [Tensor("int32"), *(draw.y() for _ in sigma), Tensor("int32")]


@case("SHAPE", int32={"to": "int32"}, int64={"to": "int64"})
def shape(draw, to):
    return [draw.x(*BLOCK)], Tensor(to), options("Shape", outType={"int32": 2, "int64": 4}[to])


@case("RANK")
def rank(draw):
    return [draw.x(*BLOCK)], Tensor("int32")


@case("FILL", (*SIGNED, "int32"))
def fill(draw):
    value = draw.x()
    return [fed([2, 3]), value], like(value)


@case("RANGE", NUMBERS)
def arange(draw):
    return [constant(9, draw.dtype), fed(-2, draw.dtype), constant(-3, draw.dtype)], draw.y()


@case("ONE_HOT", NUMBERS, last={"axis": -1}, middle={"axis": 1})
def one_hot(draw, axis):
    inputs = [fed([[0, 3], [-1, 4]]), constant(4), draw.x(is_fed=False), draw.x(is_fed=False)]
    return inputs, draw.y(), options("OneHot", axis=axis)


@case("BROADCAST_ARGS", ("int32",))
def broadcast_args(draw):
    return [fed([4, 1, 3]), fed([5, 1])], draw.y()
