"""One-op models. A case takes a `Draw` and gives an operator; each is tried in several dtypes."""

import zlib
from functools import partial

import numpy as np

from tests.formats.tflite.models import Operator, Tensor, constant

FLOAT, CODES = ("float32",), ("int8", "uint8")
ALL, SIGNED, NUMBERS = (*FLOAT, *CODES), (*FLOAT, "int8"), (*FLOAT, "int32")
WIDE = ("int16",)
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)

CASES = {}


def case(op_type, dtypes=ALL, **variants):
    """Enter a case once, or once for each of `variants`, a dict of its keyword arguments."""

    def enter(make):
        for variant, arguments in (variants or {"plain": {}}).items():
            for dtype in dtypes:
                CASES[f"{op_type}-{variant}-{dtype}"] = partial(
                    _make, op_type, make, arguments, dtype=dtype
                )
        return make

    return enter


def _make(op_type, make, arguments, seed, dtype):
    draw = Draw(dtype, [seed, zlib.crc32(op_type.encode())])
    inputs, outputs, *rest = make(draw, **arguments)
    return Operator(op_type, inputs, outputs if isinstance(outputs, list) else [outputs], *rest)


class Draw:
    """Makes random tensors of one dtype."""

    def __init__(self, dtype, seed):
        self.dtype = dtype
        self.is_codes = dtype in CODES + WIDE
        self.is_wide = dtype in WIDE
        self.rng = np.random.default_rng(seed)

    def scale(self, about=0.03):
        """int16 codes span the same real values as 8-bit ones."""
        return np.float32(about * self.rng.uniform(0.7, 1.4) / (256 if self.is_wide else 1))

    def zp(self, step=None):
        """A zero point that is `step` above the lowest code. That of int16 codes is always 0."""
        if self.is_wide:
            return 0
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
        if self.is_wide:
            codes = self.rng.integers(0 if positive else -32768, 32768, shape).ravel()
        scale, zp = (
            (like.scale, like.zp) if like else (self.scale(about), self.zp(0 if positive else None))
        )
        codes = self.rng.permutation(codes).reshape(shape)
        return constant(codes, self.dtype, is_fed=is_fed, scale=scale, zp=zp)

    def y(self, scale=None, step=None):
        """`scale` is one for 8-bit codes."""
        if not self.is_codes:
            return Tensor(self.dtype)
        scale = scale and scale / (256 if self.is_wide else 1)
        return Tensor(self.dtype, scale=np.float32(scale or self.scale()), zp=self.zp(step))

    def tying(self, *inputs, ratio=1.5):
        """A result whose scale puts many values within a float32 rounding error of a tie.

        Only such values tell the roundings apart, and a float32 scale from a float64 one.
        """
        ratio /= 256 if self.is_wide else 1
        return self.y(
            self.is_codes and np.prod([float(np.ravel(x.scale)[0]) for x in inputs]) / ratio
        )

    def layer(
        self, shape, weight_shape, axis=0, *, per_channel=True, ties=False, weight_dtype=None
    ):
        """An input, a weight, a bias and a result. With `ties` the sums stay small."""
        x, channels = self.x(*shape), weight_shape[axis]
        if not self.is_codes:
            weight = constant(self.rng.normal(0, 0.2, weight_shape), self.dtype)
            return x, weight, self.x(channels, is_fed=False), self.y()
        weights = Draw(weight_dtype or "int8", self.rng) if self.is_wide else self
        weight = weights.x(*weight_shape, is_fed=False)
        if weight.dtype == "int8":
            weight.data, weight.zp = np.maximum(weight.data, -127), 0
        if weight.dtype == "int8" and per_channel:
            factors = 1 if ties else self.rng.uniform(0.5, 1.5, channels)
            weight.scale, weight.axis = np.float32(weight.scale * np.ones(channels) * factors), axis
        if ties:
            for tensor in x, weight:
                tensor.data[...] = self.rng.integers(-3, 4, tensor.shape) + tensor.zp
        values = self.rng.integers(-20, 20, channels) * (1 if ties else 300)
        bias_dtype = "int64" if self.is_wide else "int32"
        bias = constant(values, bias_dtype, scale=np.float32(x.scale * weight.scale))
        ratio = 1.5 if ties else 0.007 / np.sqrt(weight.data.size / channels)
        ratio /= 256 if weight.dtype == "int16" and not ties else 1
        return x, weight, bias, self.tying(x, weight, ratio=ratio)


def like(x):
    return Tensor(x.dtype, scale=x.scale, zp=x.zp)
