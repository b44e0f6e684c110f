"""Convolutions, dense layers, pools and resizing."""

from functools import partial

import numpy as np

from tests.formats.tflite.cases.draw import (
    FLOAT,
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    SIGNED,
    VALID,
    Draw,
    case,
    like,
)
from tests.formats.tflite.models import Tensor, constant, fed, options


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
    fed_same=window(SAME, (2, 3)) | {"sizes": (7, 15), "is_fed": True},
    fed_valid=window(VALID, (2, 3)) | {"sizes": (10, 16), "is_fed": True},
)
def transpose_conv(draw, sizes, ties=False, is_fed=False, **fields):
    x, weight, bias, y = draw.layer((2, 4, 5, 3), (6, 3, 2, 3), ties=ties)
    return (
        [constant([2, *sizes, 6], is_fed=is_fed), weight, x, bias],
        y,
        options("TransposeConv", **fields),
    )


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


@case("TRANSPOSE_CONV", FLOAT, int8_weights={}, int8_weights_per_tensor={"per_channel": False})
def hybrid_transpose_conv(draw, per_channel=True):
    (x, weight, bias), y = weights_only(draw, (2, 3, 3, 4), (6, 2, 2, 4), per_channel=per_channel)
    return [constant([2, 3, 3, 6]), weight, x, bias], y, options("TransposeConv", **window())


@case("BATCH_MATMUL", FLOAT, int8_weights={}, int8_weights_centred={"centres": True})
def hybrid_batch_matmul(draw, centres=False):
    (x, weight, _), y = weights_only(draw, (2, 3, 12), (12, 7), per_channel=False)
    return [x, weight], y, options("BatchMatMul", asymmetricQuantizeInputs=centres)


def blockwise(draw, rows, columns, size):
    """4-bit weights with a float16 scale for each `size` of them in a row."""
    scales = constant(draw.rng.uniform(0.02, 0.2, (rows, columns // size)), "float16")
    packed = draw.rng.integers(0, 256, rows * columns // 2).astype(np.uint8)
    return Tensor("int4", (rows, columns), data=packed, blocks=(scales, size))


@case("FULLY_CONNECTED", FLOAT, blockwise={}, blockwise_relu={"fusedActivationFunction": RELU})
def blockwise_fully_connected(draw, **fields):
    inputs = [draw.x(3, 96), blockwise(draw, 8, 96, 32), draw.x(8, is_fed=False)]
    return inputs, draw.y(), options("FullyConnected", **fields)


@case("EMBEDDING_LOOKUP", FLOAT, blockwise={})
def blockwise_embedding_lookup(draw):
    return [fed([4, 0, 4]), blockwise(draw, 5, 64, 32)], draw.y()


@case("BATCH_MATMUL", SIGNED, plain={}, adjoint={"adjoint": True}, ties={"ties": True})
def batch_matmul(draw, adjoint=False, ties=False):
    shapes = ((2, 3, 6, 5), (3, 4, 6)) if adjoint else ((2, 3, 5, 6), (3, 6, 4))
    a, b, _, y = draw.layer(*shapes, per_channel=False, ties=ties)
    b.is_fed, b.zp = True, 0 if draw.is_wide else 1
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
BOTH = {"alignCorners": True, "halfPixelCenters": True}
case(
    "RESIZE_NEAREST_NEIGHBOR",
    **RESIZES,
    both_flags={"sizes": (27, 4)} | BOTH,
    both_flags_down={"sizes": (1, 6), "is_fed": True} | BOTH,
)(partial(resize, kind="ResizeNearestNeighbor"))
