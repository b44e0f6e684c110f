"""Quantised arithmetic at its extremes: steps moved to int32, flipped signs and integer filters."""

import numpy as np
import pytest

import anyop
from anyop.backends.numpy.native.target import runnable
from anyop.backends.numpy.whole_numbers import in_integers
from anyop.codegen.tracing import Link, OpChain, trace
from anyop.codegen.views import View
from anyop.framework import Builder, DType, TensorType
from anyop.ops.elementwise import Add
from anyop.ops.integer import IntegerConv, Requantize
from anyop.ops.quantization import Dequantize, Quantize

each_target = pytest.mark.parametrize("target", [target.name for target in runnable()])
each_dtype = pytest.mark.parametrize("dtype", [DType.uint8, DType.int8])


def residual_functions(multiplier, scale):
    """The functions that requantise sums, add other codes to them, and quantise the result."""
    links = (
        Link(Requantize(dtype=DType.uint8), (0, 1, None, 3), DType.uint8),
        Link(Dequantize(), (5, 2, 3), DType.float32),
        Link(Dequantize(), (4, 2, 3), DType.float32),
        Link(Add(), (6, 7), DType.float32),
        Link(Quantize(dtype=DType.uint8), (8, 2, 3), DType.uint8),
    )
    constants = np.float32(multiplier), np.float32(scale), np.uint8(7)
    operands = [*(View.of(np.asarray(each)) for each in constants), View.new((9,), DType.uint8)]
    formula = trace((OpChain(links, 4),), (DType.int32, *(each.dtype for each in operands)))
    return [line.function for line in in_integers(formula, operands)]


def test_bounded_values_are_rounded_to_integers_with_no_test_for_nan():
    functions = residual_functions(multiplier=0.01, scale=0.1)
    assert functions.count("round_to_int32") == 2
    assert not {"round", "isnan", "where"} & set(functions)


def test_values_that_could_overflow_or_be_nan_stay_in_floats():
    assert residual_functions(multiplier=2.0, scale=0.1).count("round") == 1
    assert "isnan" in residual_functions(multiplier=0.01, scale=0.0)


@each_target
@each_dtype
@pytest.mark.parametrize("multiplier", [0.5, 0.003, 0.9999, 1.0, -0.25, 3e30, np.nan])
@pytest.mark.parametrize("scale", [0.5, 1e-9, 0.0, np.inf])
def test_a_residual_sum_keeps_its_bits(target, dtype, multiplier, scale, monkeypatch):
    monkeypatch.setenv("ANYOP_TARGET", target)
    ends = [-(2**31), 2**31 - 1, 2**24 + 1, -(2**24) - 1]
    sums = np.int32([*ends, *range(-600, 600)])
    codes = np.resize(np.arange(256).astype(dtype.numpy), sums.shape)
    build = Builder()
    x, other = (
        build.input(n, TensorType(d, sums.shape)) for n, d in [("x", DType.int32), ("other", dtype)]
    )
    zp, step = build.constant(np.asarray(7, dtype.numpy)), build.constant(np.float32(0.25))
    own = build(Requantize(dtype=dtype), x, build.constant(np.float32(multiplier)), None, zp)
    real = build(Add(), build(Dequantize(), own, step, zp), build(Dequantize(), other, step, zp))
    y = build(Quantize(dtype=dtype), real, build.constant(np.float32(scale)), zp)
    graph = build.finish({"y": y})
    got, want = (anyop.compile(graph, name)(sums, codes)["y"] for name in ("numpy", "portable"))
    np.testing.assert_array_equal(got, want)


def exact_sums(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.int64), weight.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight.astype(np.int64))


@each_target
@each_dtype
@pytest.mark.parametrize(("channels", "taps"), [(70, 1), (96, 3), (128, 3), (2048, 3)])
def test_extreme_codes_and_weights_are_summed_exactly(target, dtype, channels, taps, monkeypatch):
    """With 96 channels the sums just fit the larger filter, and with 2,048 not even the smaller."""
    monkeypatch.setenv("ANYOP_TARGET", target)
    rng, (low, high) = np.random.default_rng(0), dtype.limits
    x = np.repeat(rng.choice([low, high], (3, 1, 18, 18)), channels, 1).astype(dtype.numpy)
    x[0], x[1] = low, high
    weight = np.repeat(rng.choice(np.int8([-128, 127]), (32, 1, taps, taps)), channels, 1)
    weight[0], weight[1] = -128, 127
    build = Builder()
    y = build(IntegerConv(), build.input("x", TensorType(dtype, x.shape)), build.constant(weight))
    got = anyop.compile(build.finish({"y": y}), "numpy")(x)["y"]
    np.testing.assert_array_equal(got, exact_sums(x, weight))


@each_target
@each_dtype
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("large", [(-128,) * 8, (127,) * 8, (64,) * 8, (33,) * 8, (127, -128) * 4])
def test_a_few_large_weights_among_small_ones_are_summed_exactly(
    target, dtype, rows, large, monkeypatch
):
    """They would overflow an int16 sum of two products, or one of four."""
    monkeypatch.setenv("ANYOP_TARGET", target)
    rng = np.random.default_rng(0)
    x = rng.choice(dtype.limits, (1, 512, rows + 1, 2)).astype(dtype.numpy)
    x[:, :, :2] = dtype.limits[1]
    weight = rng.integers(-20, 21, (50, 512, 2, 2), np.int8)
    weight[0, :8, 0, 0] = weight[17, 4:12, 1, 0] = weight[49, -8:, 1, 1] = large
    build = Builder()
    op, source = IntegerConv(data_format="NXC"), x.transpose(0, 2, 3, 1)
    y = build(op, build.input("x", TensorType(dtype, source.shape)), build.constant(weight))
    got = anyop.compile(build.finish({"y": y}), "numpy")(source)["y"]
    np.testing.assert_array_equal(got.transpose(0, 3, 1, 2), exact_sums(x, weight))
