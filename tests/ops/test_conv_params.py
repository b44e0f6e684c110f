from dataclasses import replace

import numpy as np
import pytest

import anyop
from anyop import ops
from anyop.ops import ConvParams, PaddingType
from tests.formats.tflite.cases import CASES
from tests.formats.tflite.models import chain, pack, run_litert


def reference_sums(params, x, weight, left, top, size):
    """The loop that the reference kernels run, which skips what lies outside the image."""
    y = np.zeros((len(x), *size, len(weight)), x.dtype)
    for row, column, down, across in np.ndindex(*size, *weight.shape[1:3]):
        i = row * params.stride_height - top + down * params.dilation_height_factor
        j = column * params.stride_width - left + across * params.dilation_width_factor
        if 0 <= i < x.shape[1] and 0 <= j < x.shape[2]:
            y[:, row, column] += x[:, i, j] @ weight[:, down, across].T
    return y


GEOMETRIES = [
    (ConvParams(padding_type=PaddingType.VALID, stride_width=2), None, (0, 0, (6, 4))),
    (ConvParams(padding_type="same", stride_height=2), None, (0, 0, (4, 9))),
    (
        ConvParams(padding_type=1, dilation_width_factor=3, padding_values=(1, 1)),
        None,
        (1, 1, (8, 9)),
    ),
    (ConvParams(padding_values=(2, 1), dilation_height_factor=2), None, (2, 1, (6, 12))),
    (ConvParams(padding_values=(1, 0), stride_height=2), (5, 9), (1, 0, (5, 9))),
]


@pytest.mark.parametrize(("params", "output_size", "geometry"), GEOMETRIES)
def test_float(params, output_size, geometry):
    rng = np.random.default_rng(0)
    x, weight, bias = (
        rng.integers(-3, 4, shape).astype(np.float32) for shape in [(2, 8, 9, 3), (4, 3, 2, 3), 4]
    )
    params = replace(params, float_activation_min=-5, float_activation_max=6)
    got = ops.conv_with_params(params, x, weight, bias, output_size=output_size)
    want = np.clip(reference_sums(params, x, weight, *geometry) + bias, -5, 6)
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("weights_scale", [0.004, [0.004, 0.001, 0.02, 0.003]])
@pytest.mark.parametrize(("params", "output_size", "geometry"), GEOMETRIES)
def test_quantised(params, output_size, geometry, weights_scale):
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(0, 256, shape) for shape in [(2, 8, 9, 3), (4, 3, 2, 3)])
    bias = rng.integers(-999, 999, 4, np.int32)
    multiplier, shift = ops.multiplier_and_shift(0.05, weights_scale, 0.1)
    params = replace(
        params,
        input_offset=-120,
        weights_offset=-131,
        output_offset=101,
        output_multiplier=multiplier,
        output_shift=shift,
        quantized_activation_min=40,
        quantized_activation_max=200,
        is_replaced_weights=True,
    )
    got = ops.conv_with_params(params, np.uint8(x), np.uint8(weight), bias, output_size=output_size)
    sums = reference_sums(params, x - 120, weight - 131, *geometry) + bias
    high, right = (sums * multiplier + 2**30) >> 31, -np.array(shift)
    want = np.clip(((high + (1 << right - 1) - (high < 0)) >> right) + 101, 40, 200)
    np.testing.assert_array_equal(got, np.uint8(want), strict=True)


@pytest.mark.parametrize("backend", ["portable", "numpy", "jax"])
@pytest.mark.parametrize("name", ["same", "int32_bias"])
def test_int16_gives_the_bits_of_litert(name, backend):
    operator = CASES[f"CONV_2D-{name}-int16"](0)
    (x, weight, bias), (y,) = operator.inputs, operator.outputs
    multiplier, shift = ops.multiplier_and_shift(x.scale, weight.scale, y.scale)
    params = ConvParams(padding_type="same", output_multiplier=multiplier, output_shift=shift)
    got = ops.conv_with_params(params, x.data, weight.data, bias.data, backend=backend)
    (want,) = run_litert(pack(chain(operator)[0]), [x.data])
    np.testing.assert_array_equal(got, want, strict=True)


def test_int16_with_an_offset():
    rng = np.random.default_rng(0)
    x, weight = rng.integers(-9999, 9999, (1, 8, 9, 3)), rng.integers(-127, 128, (4, 3, 2, 3))
    params = ConvParams(padding_type="same", input_offset=777, output_offset=5, output_shift=-7)
    got = ops.conv_with_params(params, np.int16(x), np.int8(weight))
    sums = reference_sums(params, x + 777, weight, 0, 1, (8, 9))
    np.testing.assert_array_equal(got, np.int16(((sums + 128) >> 8) + 5), strict=True)


@pytest.mark.parametrize(
    ("scale", "want"),
    [(0.25, (2**30, -1)), (0.1, (1717986918, -3)), (1 - 2**-40, (2**30, 1)), (2**-33, (0, 0))],
)
def test_multiplier_and_shift(scale, want):
    assert ops.multiplier_and_shift(scale) == want


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"padding_type": 3}, {}, "NONE, SAME or VALID"),
        ({"stride_width": 0}, {}, "stride_width must be at least 1"),
        ({"padding_values": (1,)}, {}, r"\(width, height\)"),
        ({"padding_type": "same", "padding_values": (0, 0)}, {}, r"by \(1, 1\) here"),
        ({"input_offset": 3}, {}, "input_offset=3 means a zero point of -3"),
        ({"output_shift": (0, 0)}, {}, "one for each of 1 channels"),
        ({}, {"output_size": (1, 1)}, r"an output of \(3, 3\)"),
        ({}, {"rounding": "fp32"}, "takes a real scale"),
    ],
)
def test_refusals(fields, options, message):
    x, weight = np.zeros((1, 5, 5, 2), np.uint8), np.zeros((1, 3, 3, 2), np.uint8)
    with pytest.raises(anyop.AnyopError, match=message):
        ops.conv_with_params(ConvParams(**fields), x, weight, **options)
