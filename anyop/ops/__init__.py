"""Neural-network ops as plain functions on the arrays of any array API library.

A result has the library and device of the inputs, unless a backend is named. The modules of this
package hold the op classes, one family each.

Every function also takes `backend`, the name of the backend to run on. The examples assume `import
numpy as np` and `from anyop import ops`.
"""

from . import accumulation, blocked, structure  # noqa: F401  (registers their ops)
from .activation import clip, gelu, hard_sigmoid, hard_swish, relu, sigmoid
from .attention import attention
from .conv_params import ConvParams, PaddingType, conv_with_params, multiplier_and_shift
from .convolution import conv, conv_transpose
from .elementwise import add, cast, divide, erf, multiply, subtract
from .indexing import concat, pad
from .integer import integer_conv, integer_matmul, requantize
from .linear import matmul
from .normalization import batch_norm, group_norm, layer_norm, rms_norm, softmax
from .pooling import avg_pool, max_pool, min_pool
from .quantization import dequantize, dynamic_quantize, fake_quantize, quantize
from .reduction import reduce_max, reduce_mean, reduce_sum
from .resampling import resample
from .resampling.descriptor import MemoryDesc, ResamplingDesc
from .shape import reshape, transpose
from .training.activation_functions import (
    abs_backward,
    clip_backward,
    elu_backward,
    gelu_backward,
    hard_sigmoid_backward,
    hard_swish_backward,
    log_softmax_backward,
    mish_backward,
    prelu_backward,
    relu_backward,
    sigmoid_backward,
    softmax_backward,
    softplus_backward,
    sqrt_backward,
    tanh_backward,
)
from .training.layer_functions import (
    avg_pool_backward,
    batch_norm_backward,
    batch_norm_training,
    conv_backward_data,
    conv_backward_weights,
    conv_transpose_backward_data,
    conv_transpose_backward_weights,
    dropout,
    layer_norm_backward,
    layer_norm_training,
    max_pool_backward,
    resample_backward,
)
from .warping import grid_sample

__all__ = [
    "ConvParams",
    "MemoryDesc",
    "PaddingType",
    "ResamplingDesc",
    "abs_backward",
    "add",
    "attention",
    "avg_pool",
    "avg_pool_backward",
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_training",
    "cast",
    "clip",
    "clip_backward",
    "concat",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "conv_transpose_backward_data",
    "conv_transpose_backward_weights",
    "conv_with_params",
    "dequantize",
    "divide",
    "dropout",
    "dynamic_quantize",
    "elu_backward",
    "erf",
    "fake_quantize",
    "gelu",
    "gelu_backward",
    "grid_sample",
    "group_norm",
    "hard_sigmoid",
    "hard_sigmoid_backward",
    "hard_swish",
    "hard_swish_backward",
    "integer_conv",
    "integer_matmul",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_training",
    "log_softmax_backward",
    "matmul",
    "max_pool",
    "max_pool_backward",
    "min_pool",
    "mish_backward",
    "multiplier_and_shift",
    "multiply",
    "pad",
    "prelu_backward",
    "quantize",
    "reduce_max",
    "reduce_mean",
    "reduce_sum",
    "relu",
    "relu_backward",
    "requantize",
    "resample",
    "resample_backward",
    "reshape",
    "rms_norm",
    "sigmoid",
    "sigmoid_backward",
    "softmax",
    "softmax_backward",
    "softplus_backward",
    "sqrt_backward",
    "subtract",
    "tanh_backward",
    "transpose",
]
