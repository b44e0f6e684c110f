"""For each op kind, a function from seeded `Values` to a small graph."""

from functools import partial

import numpy as np

from tests.formats.onednn.graphs import DTYPES, case

RECIPES = {}
LAYOUTS = ("NCX", "NXC")
AUTO_PADS = ("None", "SAME_UPPER", "SAME_LOWER", "VALID")


def recipe(kinds):
    def register(function):
        RECIPES.update({kind: partial(function, kind) for kind in kinds.split()})
        return function

    return register


def laid(shape, source, target):
    subscripts = f"{source}->{target}".replace("X", "...")
    return np.einsum(subscripts, np.empty(shape)).shape


def image(v, options, channels, sizes=None):
    """The shape of two items in the data format that `options` gives."""
    sizes = v.ints(v.pick(1, 2, 3), 2, 5) if sizes is None else sizes
    return laid((2, channels, *sizes), "NCX", options.get("data_format", "NXC"))


def curve(v, kind):
    """The attributes of an activation."""
    return {
        "Clamp": {"min": -1, "max": 2},
        "Elu": {"alpha": v.pick(0.5, 2)},
        "GELU": v.some(mode=("gelu_erf", "gelu_tanh")),
        "HardSigmoid": {"alpha": v.pick(0.25, -0.5), "beta": 0.5},
        "LeakyReLU": {"alpha": v.pick(0.25, -2)},
        "Pow": {"beta": v.pick(2, -0.5, 3)},
        "SoftPlus": v.some(beta=(2, -1)),
    }.get(kind.removesuffix("Backward"), {})


def corners(v, kind, dtype="f32"):
    """Real numbers, and whole ones, where the corners of the piecewise functions are."""
    x = np.concatenate([v.real(3, 9), v.whole(2, 9), v.whole(1, 9) + 0.5])
    return (abs(x) + 0.25 if kind.startswith(("Log", "Sqrt", "Pow", "Rec")) else x).astype(
        DTYPES[dtype]
    )


@recipe(
    "Abs Clamp Elu Exp GELU HardSigmoid HardSwish LeakyReLU Log Mish Pow ReLU Reciprocal Reorder "
    "Round Sigmoid SoftPlus Sqrt Square Tanh"
)
def unary(kind, v):
    dtype = "f32" if kind == "Round" else v.pick("f32", "f32", "bf16")
    return case(kind, corners(v, kind, dtype), **curve(v, kind))


@recipe(
    "AbsBackward GELUBackward HardSigmoidBackward HardSwishBackward MishBackward SoftPlusBackward"
)
def gradient(kind, v):
    return case(kind, corners(v, kind), v.real(6, 9), **curve(v, kind))


@recipe("ClampBackward EluBackward ReLUBackward SigmoidBackward SqrtBackward TanhBackward")
def gradient_from_either(kind, v):
    options = curve(v, kind) | v.some(use_dst=(False, True))
    return case(kind, corners(v, kind), v.real(6, 9), **options)


@recipe("Add Subtract Multiply Divide Maximum Minimum SquaredDifference GreaterEqual")
def binary(kind, v):
    options = v.some(auto_broadcast=("numpy", "none"))
    is_strict = options.get("auto_broadcast") == "none"
    shape = (2, 3, 4) if is_strict else v.pick((2, 3, 4), (3, 1), (4,), (1,))
    dtypes = ["f32"] * 3
    if kind in ("Add", "Subtract", "Multiply", "Divide"):
        dtypes = [v.pick("f32", "bf16", *["s32"] * (kind in ("Add", "Subtract"))) for _ in dtypes]
    a, b = v.whole(2, 3, 4, dtype=dtypes[0]), v.real(*shape, low=1, dtype=dtypes[1])
    if kind == "GreaterEqual":
        b, dtypes[2] = v.whole(*shape), "boolean"
    return case(kind, a, b, dst=dtypes[2:], **options)


@recipe("Select")
def select(kind, v):
    condition = v.whole(*v.pick((2, 3, 4), (3, 1)), low=0, high=1, dtype="boolean")
    return case(kind, condition, v.real(*v.pick((2, 3, 4), (1,))), v.real(2, 3, 4), dst=["f32"])


@recipe("BiasAdd BiasAddBackward PReLU PReLUBackward")
def per_channel(kind, v):
    options = v.some(data_format=LAYOUTS)
    x, vector = v.whole(*image(v, options, 3, (3, 3))), v.whole(3)
    if kind.startswith("PReLU"):
        vector = v.pick(vector, vector, v.whole(1, 1, 1, 1), v.whole(*x.shape))
        options |= v.some(per_channel_broadcast=(False, True)) if kind == "PReLU" else {}
    if kind == "PReLUBackward":
        return case(kind, x, vector, v.whole(*x.shape), dst=[x, vector], **options)
    return case(kind, x, *[vector] * (kind != "BiasAddBackward"), **options)


@recipe("MatMul")
def matmul(kind, v):
    options = v.some(
        transpose_a=(0, 1), transpose_b=(0, 1), accumulation_mode=("strict", "relaxed")
    )
    a, b = v.pick((2, 3, 5), (3, 5), (5,)), v.pick((2, 5, 4), (1, 5, 4), (5, 4))
    dtype = v.pick("f32", "f32", "bf16")
    a, b = (
        x.swapaxes(-1, -2).copy() if x.ndim > 1 and options.get(flag) else x
        for x, flag in (
            (v.whole(*a, dtype=dtype), "transpose_a"),
            (v.whole(*b, dtype=dtype), "transpose_b"),
        )
    )
    bias = v.pick([], [v.whole(4, dtype=dtype)])
    return case(kind, a, b, *bias, dst=[v.pick(dtype, "f32")], **options)


def window(v, is_dilated=True):
    """Attributes, a kernel, lengths that it fits, and how many places it has in them."""
    rank = v.pick(1, 2, 2, 3)
    kernel, strides = np.array(v.ints(rank, 1, 3)), np.array(v.ints(rank, 1, 3))
    dilations = np.array(v.ints(rank, 1, 1 + is_dilated))
    before, after = (v.rng.integers(kernel) for _ in range(2))
    extents = (kernel - 1) * dilations + 1
    sizes = extents + v.ints(rank, 1, 4)
    options = {"strides": strides, "pads_begin": before, "pads_end": after}
    options |= v.some(data_format=LAYOUTS, auto_pad=AUTO_PADS)
    options |= {"dilations": dilations} if is_dilated else {}
    auto_pad = options.get("auto_pad", "None")
    padded = sizes + (before + after) * (auto_pad == "None")
    places = -(-sizes // strides) if "SAME" in auto_pad else (padded - extents) // strides + 1
    return options, kernel, sizes, places


@recipe(
    "Convolution ConvolutionBackwardData ConvolutionBackwardWeights "
    "ConvTranspose ConvTransposeBackwardData ConvTransposeBackwardWeights"
)
def convolution(kind, v):
    # oneDNN gets this one kind wrong once it is dilated.
    options, kernel, sizes, places = window(v, is_dilated=kind != "ConvTransposeBackwardData")
    options.setdefault("dilations", [1] * len(kernel))
    formats = ("XOI", "IOX") if "Transpose" in kind else ("XIO", "OIX")
    options |= v.some(groups=(1, 2, 3), weights_format=formats)
    groups, (wide, narrow) = options.get("groups", 1), v.ints(2, 1, 3)
    shape = (groups * narrow, wide, *kernel)
    is_kernel_first = options.get("weights_format", "X").startswith("X")
    weight = v.whole(*laid(shape, "OIX", "XIO" if is_kernel_first else "OIX"))
    large = v.whole(*image(v, options, groups * wide, sizes))
    small = v.whole(*image(v, options, groups * narrow, places))
    match kind:
        case "Convolution":
            return case(kind, large, weight, *v.pick([], [v.whole(groups * narrow)]), **options)
        case "ConvTranspose":
            options |= v.some(output_padding=[v.rng.integers(options["strides"])])
            return case(kind, small, weight, *v.pick([], [v.whole(groups * wide)]), **options)
        case "ConvolutionBackwardData":
            return case(kind, small, weight, dst_shape=large.shape, **options)
        case "ConvTransposeBackwardData":
            return case(kind, large, weight, **options)
    x, dy = (small, large) if "Transpose" in kind else (large, small)
    return case(kind, x, dy, weights_shape=weight.shape, **options)


@recipe("MaxPool AvgPool MaxPoolBackward AvgPoolBackward")
def pool(kind, v):
    options, kernel, sizes, places = window(v, is_dilated=kind.startswith("Max"))
    options |= {"kernel": kernel} | ({"exclude_pad": v.pick(0, 1)} if "Avg" in kind else {})
    x, dy = (v.whole(*image(v, options, 3, each)) for each in (sizes, places))
    if kind == "AvgPoolBackward":
        return case(kind, dy, src_shape=x.shape, **options)
    if kind == "MaxPoolBackward":
        return case(kind, x, dy, **options)
    return case(kind, x, **options, **v.some(rounding_type=("floor", "ceil", "ceil")))


@recipe("BatchNormInference BatchNormForwardTraining BatchNormTrainingBackward")
def batch_norm(kind, v):
    options = v.some(data_format=LAYOUTS) | {"epsilon": 0.0625}
    x = v.real(*image(v, options, 3, (3, 4)))
    gamma, beta, mean, variance = v.real(3), v.real(3), v.real(3), v.positive(3)
    if kind == "BatchNormInference":
        return case(kind, x, gamma, beta, mean, variance, **options)
    if kind == "BatchNormTrainingBackward":
        return case(
            kind, x, v.real(*x.shape), mean, variance, gamma, dst=[x, gamma, beta], **options
        )
    options |= v.some(momentum=(0.1, 0.9))
    affine = v.pick([], [gamma, beta])
    return case(kind, x, mean, variance, *affine, dst=[x, *[mean] * 4], **options)


@recipe("LayerNorm LayerNormBackward GroupNorm RMSNorm")
def layer_norm(kind, v):
    options = v.some(epsilon=(0.0625,))
    x, affine = v.real(2, 6, 3, 6), [v.real(6), v.real(6)]
    if kind == "GroupNorm":
        options |= v.some(data_format=LAYOUTS) | {"groups": v.pick(1, 2, 6)}
    else:
        options |= v.some(begin_norm_axis=(-1, 3))
    if kind == "RMSNorm":
        return case(kind, x, *affine[: v.pick(0, 1)], **options)
    options |= v.some(use_affine=(0, 1))
    affine *= options.get("use_affine", 1)
    if kind == "LayerNormBackward":
        statistics = v.real(2, 6, 3), v.positive(2, 6, 3)
        return case(kind, x, v.real(*x.shape), *statistics, *affine, dst=[x, *affine], **options)
    options |= v.some(keep_stats=(0, 1))
    return case(kind, x, *affine, dst=["f32"] * (1 + 2 * options.get("keep_stats", 1)), **options)


@recipe("SoftMax LogSoftmax SoftMaxBackward LogSoftmaxBackward")
def softmax(kind, v):
    x, options = v.real(3, 4, 5, low=-2, high=1), v.some(axis=(0, -1, 1))
    if kind.endswith("Backward"):
        return case(kind, v.real(3, 4, 5), x, **options)
    if kind == "LogSoftmax":
        return case(kind, x, **options)
    options |= v.some(mode=("none", "inf_as_zero"))
    if options.get("mode") == "inf_as_zero":
        x[0, 0], x[1, 1, :2], options["axis"] = -np.inf, -np.inf, -1
    return case(kind, x, dst=v.pick(["f32"], ["bf16"], ["f32", "f32"]), **options)


@recipe("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
def reduce(kind, v):
    axes = v.pick([0], [-1], [0, 2], [1, -1])
    return case(kind, v.whole(2, 3, 3), axes=axes, **v.some(keep_dims=(0, 1)))


@recipe("Quantize Dequantize DynamicQuantize DynamicDequantize")
def quantize(kind, v):
    options = v.some(qtype=("per_tensor", "per_channel"), axis=(0, 1, 2))
    count = 4 if options.get("qtype") == "per_channel" else 1
    scales, zps = v.real(count, low=0.05, high=1), v.whole(count, low=0, dtype="s32") * (count == 1)
    is_dynamic = kind.startswith("Dynamic")
    codes = v.pick("u8", "s8", "u8", "s8", *["f8_e4m3", "f8_e5m2"] * (not is_dynamic))
    if codes.startswith("f8"):  # oneDNN rounds to f16 first, which these scales make harmless
        scales = np.exp2(v.whole(count, low=-1, high=1))
    if "Dequantize" in kind:
        x, dst = v.whole(4, 4, 4, low=0, high=100, dtype=codes), "f32"
    else:  # ties, or as near to them as the scale allows
        x, dst = (v.whole(4, 4, 4, low=-140, high=280) + 0.5) * scales[0], codes
    if is_dynamic:
        return case(kind, x, scales, *[zps] * (count == 1), dst=[dst], **options)
    options |= {} if codes.startswith("f8") else {"zps": zps}
    return case(kind, x, dst=[dst], scales=scales, **options)


def blocks(v):
    codes, shape = v.pick("u8", "s8", "u4", "s4"), v.pick((1, 4), (4, 1))
    counts = (8 // shape[0], 8 // shape[1])
    x, zps = (v.whole(*each, low=0, high=7, dtype=codes) for each in ((8, 8), counts))
    options = {"qtype": "per_group", "group_shape": shape}
    return case("DynamicDequantize", x, v.positive(*counts), zps, dst=["f32"], **options)


_UNGROUPED = RECIPES["DynamicDequantize"]
RECIPES["DynamicDequantize"] = lambda v: v.pick(_UNGROUPED, blocks)(v)


@recipe("TypeCast")
def cast(kind, v):
    source, target = v.rng.permutation(["f32", v.pick("bf16", "f16")]).tolist()
    return case(kind, v.whole(5, 20, low=-5000, high=5000, dtype=source), dst=[target])


@recipe("Concat StaticReshape StaticTranspose GenIndex")
def rearrange(kind, v):
    x = v.real(2, 3, 4)
    match kind:
        case "Concat":
            return case(kind, x, v.real(2, 3, 4), v.real(2, 3, 4), axis=v.pick(0, 1, -1))
        case "StaticReshape":
            shape = v.pick([0, -1], [4, 6], [-1, 0, 2])
            return case(kind, x, shape=shape, special_zero=0 in shape)
        case "StaticTranspose":
            return case(kind, x, order=v.pick([1, 2, 0], [0, -1, -2], [2, 1, 0]))
    return case(kind, x, dst=["s32"], axis=v.pick(0, 1, -1))


@recipe("Interpolate InterpolateBackward")
def interpolate(kind, v):
    options = v.some(data_format=LAYOUTS, coordinate_transformation_mode=["half_pixel"])
    options["mode"] = v.pick("nearest", "nearest", "linear", "bilinear", "trilinear")
    rank = v.pick(1, 2, 3)
    sizes, scales = (
        v.ints(rank, 2, 10),
        np.float32([v.pick(0.5, 0.7, 1, 1.5, 2) for _ in range(rank)]),
    )
    lengths = (np.float32(sizes) * scales).astype(int)
    x, dy = (v.whole(*image(v, options, 3, each)) for each in (sizes, lengths))
    options |= v.pick({"sizes": lengths}, {"scales": scales})
    return case(kind, x, *[dy] * (kind != "Interpolate"), **options)


@recipe("Dropout")
def dropout(kind, v):
    """oneDNN runs it only fused to another op."""
    seed, offset = np.int64(v.pick(7, 2**40 + 3, -5)), np.int64(v.pick(0, 1, 2**35 + 9))
    return case("Abs", v.positive(7, 9)).then(kind, seed, offset, np.float32(v.pick(0.25, 0.6)))
