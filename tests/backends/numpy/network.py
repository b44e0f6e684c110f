"""A small CNN of any input size."""

import numpy as np

from anyop.framework import Builder, DType, TensorType
from anyop.ops.activation import Relu
from anyop.ops.convolution import Conv
from anyop.ops.pooling import MaxPool

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def network(middle=None):
    build = Builder()
    y = build.input("x", TensorType(DType.float32, ("n", 3, "h", "w")))
    for inputs, outputs in (3, 32), (32, 32):
        op = Conv(pads_begin=(1,), pads_end=(1,))
        y = build(Relu(), build(op, y, build.constant(normal(outputs, inputs, 3, 3) / inputs)))
        y = middle(build, y) if middle else y
    return build.finish({"y": build(MaxPool(kernel=(2,), strides=(2,)), y)})
