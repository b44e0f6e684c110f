"""Neural-network ops as plain functions on the arrays of any array API library.

A result has the library and device of the inputs, unless a backend is named. The modules of this
package hold the op classes, one family each.
"""

from . import structure  # noqa: F401  (registers the ops that have no plain function)
from .activation import clip, gelu, hard_sigmoid, hard_swish, relu, sigmoid
from .conv_params import ConvParams, PaddingType, conv_with_params, multiplier_and_shift
from .convolution import conv, conv_transpose
from .elementwise import add, cast, divide, erf, multiply, subtract
from .indexing import concat, pad
from .integer import integer_conv, integer_matmul, requantize
from .linear import matmul
from .normalization import batch_norm, layer_norm, softmax
from .pooling import avg_pool, max_pool
from .quantization import dequantize, dynamic_quantize, quantize
from .reduction import reduce_max, reduce_mean, reduce_sum
from .resampling import resample
from .shape import reshape, transpose

__all__ = [
    "ConvParams",
    "PaddingType",
    "add",
    "avg_pool",
    "batch_norm",
    "cast",
    "clip",
    "concat",
    "conv",
    "conv_transpose",
    "conv_with_params",
    "dequantize",
    "divide",
    "dynamic_quantize",
    "erf",
    "gelu",
    "hard_sigmoid",
    "hard_swish",
    "integer_conv",
    "integer_matmul",
    "layer_norm",
    "matmul",
    "max_pool",
    "multiplier_and_shift",
    "multiply",
    "pad",
    "quantize",
    "reduce_max",
    "reduce_mean",
    "reduce_sum",
    "relu",
    "requantize",
    "resample",
    "reshape",
    "sigmoid",
    "softmax",
    "subtract",
    "transpose",
]
