"""The graphs that the lowerings like best."""

from __future__ import annotations

from ..framework import Preferences
from ..ops.blocked import BlockMatMul
from ..ops.convolution import Convolution
from ..ops.integer import IntegerMatMul
from ..ops.linear import MatMul
from ..ops.normalization import LayerNorm, RMSNorm, Softmax
from ..ops.pooling import Pool
from ..ops.resampling import Resample

_PRODUCTS = Convolution, MatMul, IntegerMatMul, BlockMatMul

PREFERENCES = Preferences(
    channels_last=True,
    fuses=True,
    anchors=(*_PRODUCTS, Pool, Resample, Softmax, LayerNorm, RMSNorm),
    _composites=(BlockMatMul, RMSNorm),
)
