"""A call of every function in `anyop.ops`, and small models, for tests across array libraries."""

from functools import partial

import numpy as np
from onnx import numpy_helper, parser

import anyop
from anyop import ops

rng = np.random.default_rng(0)


def real(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def positive(*shape):
    return rng.uniform(0.5, 2, shape).astype(np.float32)


def codes(dtype, *shape):
    return rng.integers(0, 256, shape).astype(dtype)


def calling(function, *arrays, **attributes):
    return partial(function, **attributes), arrays


X, DY, WEIGHT = real(2, 4, 5, 6), real(2, 4, 5, 6) / 4, real(4, 4, 3, 3)
NXC = {"data_format": "NXC"}

#: "function name[, what is special]": (function of the arrays, arrays).
DIFFERENTIABLE = {
    "add": calling(ops.add, X, real(6)),
    "attention": calling(ops.attention, X, real(2, 2, 3, 6), real(2, 2, 3, 4), causal=True),
    "attention, masked": calling(ops.attention, X, X / 2, DY, real(5, 5)),
    "avg_pool": calling(ops.avg_pool, X, kernel=3, strides=2, pads=1, rounding_type="ceil"),
    "batch_norm": calling(ops.batch_norm, X, real(4), real(4), real(4), positive(4)),
    "batch_norm_training": (
        lambda *arrays: ops.batch_norm_training(*arrays)[0],
        (X, real(4), positive(4), real(4), real(4)),
    ),
    "clip": calling(ops.clip, X, -positive(), positive()),
    "concat": (lambda *parts: ops.concat(parts, 1), (X, real(2, 1, 5, 6))),
    "conv": calling(ops.conv, X, real(6, 2, 3, 2), real(6), groups=2, pads=1, dilations=(1, 2)),
    "conv, NXC": calling(
        ops.conv, X, real(3, 2, 6, 3), strides=2, auto_pad="same_lower", weights_format="XIO", **NXC
    ),
    "conv_transpose": calling(
        ops.conv_transpose, X, real(4, 3, 3, 2), real(6), groups=2, strides=(2, 3), pads=(3, 1)
    ),
    "conv_with_params": calling(
        partial(ops.conv_with_params, ops.ConvParams(stride_width=2)), X, real(3, 2, 2, 6)
    ),
    "dequantize": calling(ops.dequantize, codes(np.int8, 2, 4, 3), positive(4), zps=3, axis=1),
    "divide": calling(ops.divide, X, positive(6)),
    "dropout": calling(ops.dropout, X, p=0.3, seed=5),
    "erf": calling(ops.erf, X),
    "gelu": calling(ops.gelu, X),
    "grid_sample": calling(ops.grid_sample, X, real(2, 3, 4, 2), padding_mode="reflection"),
    "group_norm": calling(ops.group_norm, X, real(6), real(6), groups=3, **NXC),
    "hard_sigmoid": calling(ops.hard_sigmoid, X),
    "hard_swish": calling(ops.hard_swish, X),
    "layer_norm": calling(ops.layer_norm, X, real(6), real(6)),
    "layer_norm_training": (lambda *arrays: ops.layer_norm_training(*arrays)[0], (X, real(6))),
    "matmul": calling(ops.matmul, X, real(6, 3)),
    "max_pool": calling(ops.max_pool, X, kernel=(3, 2), strides=2, pads=1, rounding_type="ceil"),
    "max_pool, dilated": calling(ops.max_pool, X, kernel=2, dilations=2, **NXC),
    "min_pool": calling(ops.min_pool, X, kernel=(3, 2), strides=2, pads=1),
    "multiply": calling(ops.multiply, X, real(5, 1)),
    "pad": calling(ops.pad, X, pads_begin=2, pads_end=1, axes=(2, 3), mode="reflect"),
    "pad, cropping": calling(ops.pad, X, pads_begin=-1, pads_end=0, axes=3),
    "reduce_max": calling(ops.reduce_max, X, axes=(1, 3)),
    "reduce_mean": calling(ops.reduce_mean, X, axes=2, keep_dims=True),
    "reduce_sum": calling(ops.reduce_sum, X),
    "relu": calling(ops.relu, X),
    "resample": calling(ops.resample, X, factors=(2, 0.5), mode="linear"),
    "resample, cubic": calling(ops.resample, X, sizes=(3, 4), mode="cubic", antialias=True),
    "resample, doubled": calling(ops.resample, X, factors=2, mode="linear"),
    "resample, sinc": calling(ops.resample, X, sizes=4, axes=3, mode="sinc"),
    "reshape": calling(ops.reshape, X, shape=(2, -1)),
    "rms_norm": calling(ops.rms_norm, X, real(6)),
    "sigmoid": calling(ops.sigmoid, X),
    "softmax": calling(ops.softmax, X, axis=1),
    "subtract": calling(ops.subtract, X, real(6)),
    "transpose": calling(ops.transpose, X, order=(0, 2, 3, 1)),
}
OF_X_AND_DY = (
    *("abs", "clip", "elu", "gelu", "hard_sigmoid", "hard_swish", "log_softmax", "mish", "relu"),
    *("sigmoid", "softmax", "softplus", "sqrt", "tanh"),
)
BACKWARD = {
    f"{name}_backward": calling(getattr(ops, f"{name}_backward"), abs(X) / 2 + 0.1, DY)
    for name in OF_X_AND_DY
} | {
    "avg_pool_backward": calling(ops.avg_pool_backward, DY, src_shape=(2, 4, 6, 7), kernel=2),
    "batch_norm_backward": calling(ops.batch_norm_backward, X, DY, real(4), positive(4)),
    "conv_backward_data": calling(ops.conv_backward_data, DY, WEIGHT, src_shape=X.shape, pads=1),
    "conv_backward_weights": calling(
        ops.conv_backward_weights, X, DY, weights_shape=WEIGHT.shape, pads=1
    ),
    "conv_transpose_backward_data": calling(
        ops.conv_transpose_backward_data, DY, WEIGHT, src_shape=X.shape, pads=1
    ),
    "conv_transpose_backward_weights": calling(
        ops.conv_transpose_backward_weights, X, DY, weights_shape=WEIGHT.shape, pads=1
    ),
    "layer_norm_backward": calling(
        ops.layer_norm_backward, X, DY, real(2, 4, 5), positive(2, 4, 5)
    ),
    "max_pool_backward": calling(ops.max_pool_backward, X, DY, kernel=3, pads=1),
    "prelu_backward": calling(ops.prelu_backward, X, real(6), DY),
    "resample_backward": calling(
        ops.resample_backward, DY, src_shape=(2, 4, 3, 3), sizes=(5, 6), mode="linear"
    ),
}
FORWARD = DIFFERENTIABLE | {
    "avg_pool, bytes": calling(ops.avg_pool, codes(np.uint8, 2, 3, 5, 6), kernel=2, pads=1),
    "cast": calling(ops.cast, X * 100, dtype="int8"),
    "conv, complex": calling(ops.conv, X + 1j * real(6), real(3, 4, 2, 2) * (1 - 2j), pads=1),
    "dynamic_quantize": calling(ops.dynamic_quantize, X, axis=0),
    "fake_quantize": calling(ops.fake_quantize, X, positive(4) / 50, zps=3, axis=1),
    "grid_sample, bytes": calling(
        ops.grid_sample, codes(np.uint8, 2, 3, 5, 6), real(2, 9, 9, 2), mode="cubic"
    ),
    "integer_conv": calling(
        lambda x, w, bias, zp: ops.integer_conv(x, w, bias, x_zp=7, weight_zp=zp, groups=2, pads=1),
        *(codes(np.uint8, 2, 4, 5, 6), codes(np.int8, 6, 2, 3, 3)),
        *(codes(np.int32, 6), codes(np.int8, 6)),
    ),
    "integer_matmul": calling(
        lambda a, b, zp: ops.integer_matmul(a, b, a_zp=-3, b_zp=zp),
        *(codes(np.int8, 2, 3, 300), codes(np.uint8, 300, 4), codes(np.uint8, 4)),
    ),
    "min_pool, booleans": calling(ops.min_pool, X > -1, kernel=3, pads=1),
    "quantize": calling(ops.quantize, X, positive(4) / 50, zps=3, axis=1),
    "requantize": calling(
        ops.requantize, codes(np.int32, 2, 40) * 9, scales=0.03, zps=-5, rounding="double"
    ),
    "resample, bytes": calling(ops.resample, codes(np.uint8, 2, 3, 5, 6), sizes=4, mode="linear"),
}
CALLS = FORWARD | BACKWARD


def results(y):
    return y if isinstance(y, tuple) else (y,)


def assert_agree(got, want):
    """Integers exactly, and floats as far as the order of float32 sums allows."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    tolerance = 1e-5 if want.dtype.kind in "fc" else 0
    np.testing.assert_allclose(got, want, tolerance, tolerance)


def load(text, **weights):
    """A graph from ONNX's text syntax."""
    proto = parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return anyop.load(proto)


def unet(dtype=np.float32):
    """One level of a U-Net: down by pooling, up by interpolation, and a skip connection."""
    rng = np.random.default_rng(1)
    shapes = {"w1": (4, 3, 3, 3), "w2": (4, 4, 3, 3), "w3": (2, 8, 1, 1), "b3": (2,)}
    weights = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    weights |= {name: rng.uniform(0.5, 1, 4) for name in ("gamma", "beta", "mean", "variance")}
    real = "float" if dtype is np.float32 else "double"
    return load(
        f"""unet ({real}[N, 3, H, W] image) => ({real}[N, 2, H, W] mask) {{
            [stem] conv1 = Conv <pads = [1, 1, 1, 1]> (image, w1)
            normal = BatchNormalization (conv1, gamma, beta, mean, variance)
            skip = Relu (normal)
            small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (skip)
            conv2 = Conv <pads = [1, 1, 1, 1]> (small, w2)
            large = Resize <mode = "linear"> (conv2, "", twice)
            [join] both = Concat <axis = 1> (skip, large)
            mask = Conv (both, w3, b3)
        }}""",
        twice=np.float32([1, 1, 2, 2]),
        **{name: weight.astype(dtype) for name, weight in weights.items()},
    )
